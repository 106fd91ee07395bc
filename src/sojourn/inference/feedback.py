"""How a model's formulas read its own responses."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.model.block import Block
from sojourn.model.layout import Layout

Reads = set[tuple[str, int]]  # response columns, with their lags


class Feedback:
    """What must be drawn before what. An additive autoregression needs no turns, as it is added afterwards."""

    def __init__(self, layout: Layout) -> None:
        self.layout, spec = layout, layout.spec
        self.margin_of = dict(zip(spec.responses, spec.margins, strict=True))
        self.family_of = {margin.column: family for family in spec.emissions for margin in family.margins}
        reads = {
            text: {r for r in factor.reads if r[0] in self.margin_of} for text, factor in spec.factors.items()
        }
        self.reads: dict[str, Reads] = {text: read for text, read in reads.items() if read}  # by factor
        self.sources = {name for read in self.reads.values() for name, _ in read}
        self.reach = max((lag for text in self.reads for _, lag in spec.factors[text].reads), default=0)
        self.steering = self._read_by([layout.blocks["transitions"]], False)
        self._driving = {
            family.column: self._read_by(layout.of_family(family).values(), family.is_additive)
            for family in spec.emissions
        }

    def _read_by(self, blocks: Iterable[Block], but_ar: bool) -> Reads:
        terms = [term for block in blocks for term in block.design.terms if not (but_ar and term.source == 1)]
        return {read for term in terms for text in term.term for read in self.reads.get(text, ())}

    def is_driven(self, family: Family) -> bool:
        return bool(self._driving[family.column])

    def has_own_noise(self, family: Family) -> bool:
        """Whether responses at most shift the family's draws, so that these can be made beforehand."""
        others = list(self.layout.of_family(family).values())[1:]
        return not self.is_driven(family) or (family.is_additive and not self._read_by(others, False))

    def first_block(self, family: Family) -> Block:
        return self.layout.blocks[f"{family.column}.{family.parameters[0].name}"]

    def ar_texts(self, family: Family) -> list[str]:
        """The factors of a family's own autoregression, nearest lag first."""
        return [term.name for term in self.first_block(family).design.terms if term.source == 1]

    def plan(self) -> tuple[list[Family], bool]:
        """The order in which to draw the families, and whether steps depend on the draws before them."""
        for name in (name for name, lag in self.steering if lag == 0):
            raise SojournError(
                f"The move into a step reads {name!r} of that same step, which the move itself decides, so the "
                f"model cannot be run forward. Write lag({name}) instead."
            )
        if (order := self._sorted(self.reach)) is not None:
            return order, bool(self.steering)
        if (order := self._sorted(0)) is None:
            raise SojournError(
                "Some responses read themselves or each other at the same step, so the model cannot be run "
                "forward. Put lag() round one of them."
            )
        return order, True

    def _sorted(self, most_lag: int) -> list[Family] | None:
        families = {family.column: family for family in self.layout.spec.emissions}
        # Sorted, so that a seed gives the same draws in every process.
        needs = {
            key: sorted(self.family_of[name].column for name, lag in reads if lag <= most_lag)
            for key, reads in self._driving.items()
        }
        try:
            return [families[key] for key in TopologicalSorter(needs).static_order()]
        except CycleError:
            return None
