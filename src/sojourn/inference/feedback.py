"""How a model's formulas read its own responses."""

from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from sojourn.families.base import Family
from sojourn.formulas.terms import Role
from sojourn.inference.silence import silences
from sojourn.model.parameters.block import Block
from sojourn.model.spec.layout import Layout


class Feedback:
    """What must be drawn before what. An additive autoregression needs no turns, as it is added afterwards."""

    def __init__(self, layout: Layout) -> None:
        self.layout, spec = layout, layout.spec
        self.margin_of = dict(zip(spec.responses, spec.margins, strict=True))
        self.family_of = {margin.column: family for family in spec.emissions for margin in family.margins}
        reads = {text: self.margin_of.keys() & dict(factor.reads) for text, factor in spec.factors.items()}
        self.reads = {text: read for text, read in reads.items() if read}  # the responses, by factor
        self.sources = {name for read in self.reads.values() for name in read}
        self.reach = max((lag for text in self.reads for _, lag in spec.factors[text].reads), default=0)
        self.silences = silences(spec)
        self.steering = self._read_by(layout.chain.blocks.values(), False)
        self._driving = {
            family.column: self._read_by(layout.of_family(family).values(), family.is_additive)
            for family in spec.emissions
        }

    def _read_by(self, blocks: Iterable[Block], but_ar: bool) -> set[str]:
        terms = [
            term for block in blocks for term in block.design.terms if not (but_ar and term.role is Role.LAG)
        ]
        return {read for term in terms for text in term.term for read in self.reads.get(text, ())}

    @property
    def drivers(self) -> set[str]:
        """The responses that something reads other than their own additive autoregression."""
        return self.steering.union(*self._driving.values())

    @cached_property
    def lags_of(self) -> dict[str, set[tuple[str, int]]]:
        """By emission, the responses that it reads, each with its lag."""
        return {
            family.column: {
                (name, lag)
                for block in self.layout.of_family(family).values()
                for factor in block.design.factors.values()
                for name, lag in factor.reads
                if name in self.family_of
            }
            for family in self.layout.spec.emissions
        }

    def conditions(self, family: Family) -> set[str]:
        """The emissions whose value at the same step the family reads, itself or through others."""
        sources = [self.family_of[name] for name, lag in self.lags_of[family.column] if not lag]
        return {source.column for source in sources}.union(*map(self.conditions, sources))

    def is_driven(self, family: Family) -> bool:
        return bool(self._driving[family.column])

    def has_own_noise(self, family: Family) -> bool:
        """Whether responses at most shift the family's draws, so that these can be made beforehand."""
        others = list(self.layout.of_family(family).values())[1:]
        is_shifted = family.is_additive and family.uncensored.is_location_family
        return not self.is_driven(family) or (is_shifted and not self._read_by(others, False))

    def first_block(self, family: Family) -> Block:
        return self.layout.blocks[f"{family.column}.{family.parameters[0].name}"]

    def ar_texts(self, family: Family) -> list[str]:
        """The factors of a family's own autoregression, nearest lag first."""
        return [term.name for term in self.first_block(family).design.terms if term.role is Role.LAG]

    def plan(self) -> tuple[list[Family], bool]:
        """The order in which to draw the families, and whether steps depend on the draws before them."""
        families = {family.column: family for family in self.layout.spec.emissions}
        # Sorted, so that a seed gives the same draws in every process.
        needs = {
            key: sorted(self.family_of[name].column for name in read) for key, read in self._driving.items()
        }
        try:
            return [families[key] for key in TopologicalSorter(needs).static_order()], bool(self.steering)
        except CycleError:
            return list(families.values()), True
