"""What is asked of the planner: targets, and the one thing that may vary to meet them."""

import math
from dataclasses import dataclass, field
from typing import Any

from scipy import special

from sojourn.errors import SojournError, unknown, whole_number
from sojourn.inference.simulate.grid import MAX_STEPS
from sojourn.model.parameterised import Parameterised
from sojourn.study.distinctiveness import distinctiveness_range, with_distinctiveness
from sojourn.study.planning.targets import Target
from sojourn.study.scenario import Conditions, Scenario

_MOST_STEPS = 100_000  # in all, unless the user sets another limit
_SOLVABLE = ("length", "sequences", "distinctiveness")


@dataclass(frozen=True)
class SearchAxis:
    """Its position is the log of a size, or the logit of the distinctiveness."""

    name: str
    lowest: float
    highest: float

    @property
    def is_size(self) -> bool:
        return self.name != "distinctiveness"

    def position(self, value: float) -> float:
        return math.log(value) if self.is_size else float(special.logit(value))

    def value(self, position: float) -> float:
        """Rounded up to three digits, and kept within the limits."""
        if position <= self.position(self.lowest):
            return self.lowest  # unrounded, or a search that walks down to it would never arrive
        position = min(position, self.position(self.highest))
        if not self.is_size:
            return min(math.ceil(1000 * special.expit(position) - 1e-6) / 1000, self.highest)
        unit = 10 ** max(int(position / math.log(10)) - 2, 0)
        return min(math.ceil(math.exp(position) / unit - 1e-6) * unit, self.highest)


@dataclass(frozen=True, eq=False)
class Question:
    truth: Parameterised
    conditions: Conditions
    targets: tuple[Target, ...]
    axis: SearchAxis
    length: int  # not read if it is solved for; likewise `sequences`
    sequences: int
    replications: int | None  # about how many to spend
    _scenarios: dict[float, Scenario] = field(default_factory=dict)

    def sizes(self, value: Any) -> dict[str, Any]:
        return {"length": self.length, "sequences": self.sequences, self.axis.name: value}

    def steps(self, value: float) -> int:
        return self.sizes(value)["length"] * self.sizes(value)["sequences"]

    def scenario(self, value: float) -> Scenario:
        """Its name keeps its seeds apart from those of a study that checks the plan."""
        if value not in self._scenarios:
            truth = self.truth if self.axis.is_size else with_distinctiveness(self.truth, value)
            length, sequences, *_ = self.sizes(value).values()
            self._scenarios[value] = Scenario(f"plan at {value}", truth, length, sequences, self.conditions)
        return self._scenarios[value]


def make_axis(
    truth: Parameterised, missing: float, solve: Any, length: Any, sequences: Any, limits: dict[str, Any]
) -> SearchAxis:
    """From `plan`'s arguments. `limits` holds the user's caps on length and sequences, or None."""
    solve = solve or ("length" if length is None else "sequences")
    if solve not in _SOLVABLE:
        raise unknown("quantity to solve for called", solve, _SOLVABLE)
    sizes = {"length": length, "sequences": sequences}
    if sizes.get(solve) is not None:
        raise SojournError(
            f"The plan solves for the {solve}, so leave {solve} out, or set solve to something else."
        )
    if solve != "length" and length is None:
        raise SojournError(f"To solve for the {solve}, give the length of each sequence.")
    if truth.spec.groups and solve != "sequences" and sequences is None:
        raise SojournError(
            "A model with random effects needs several subjects: give the number of sequences."
        )
    given = [whole_number(name, size) for name, size in sizes.items() if size is not None]
    fixed = whole_number("length times sequences", math.prod(given), most=MAX_STEPS)
    if solve == "distinctiveness":
        return _distinctiveness_axis(truth)
    usual = max(_MOST_STEPS // fixed, 1000 if solve == "length" else 200)
    limit = usual if limits[solve] is None else limits[solve]
    highest = whole_number(f"max_{solve}", limit, most=MAX_STEPS // fixed)
    # Fewer than five observations a parameter are no design at all.
    fewest = math.ceil(5 * truth.layout.size / (1 - missing) / fixed)
    lowest = max(fewest, 3 if solve == "length" or truth.spec.groups else 1)
    return SearchAxis(solve, min(lowest, highest), highest)


def _distinctiveness_axis(truth: Parameterised) -> SearchAxis:
    least, most = distinctiveness_range(truth)
    lowest, highest = max(math.ceil(100 * least + 0.1), 2) / 100, min(math.floor(100 * most - 0.1), 99) / 100
    if lowest >= highest:
        raise SojournError(
            "These states' emissions are identical or fixed, so there is no direction in which to move them apart. "
            "Start from emissions that differ."
        )
    return SearchAxis("distinctiveness", lowest, highest)
