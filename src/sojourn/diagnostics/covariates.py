"""What a model's parameters depend on, and the values at which to show that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.factors import Cyclic, Factor, Spline
from sojourn.formulas.syntax import column_name
from sojourn.formulas.terms import Role
from sojourn.inference.at_covariates import design_rows, model_cycle
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.times.clock import to_stamps

DAY = 86_400.0  # seconds
_POINTS = 145  # every ten minutes of a day
_MOST_IN_CYCLE = 400  # steps, which takes in the days of a year


@dataclass(frozen=True)
class Covariate:
    """A column that formulas read, and the keys of the parameters that change with it."""

    name: str
    keys: tuple[str, ...]
    factors: tuple[Factor, ...]
    stamped: bool
    label: str  # what its values are: the column, or a response's differences

    @property
    def cycles(self) -> list[Cyclic]:
        return [item for item in self.factors if isinstance(item, Cyclic) and column_name(item.operand)]

    @property
    def period(self) -> float | None:
        """The longest period, in seconds for time stamps, if the column acts through cycles alone."""
        return max(item.length for item in self.cycles) if len(self.cycles) == len(self.factors) else None


def intercept_rows(block: Block, scope: Scope) -> Array:
    """The design, with an autoregression's lags at zero so that its parameter is the intercept."""
    rows = design_rows(block, scope)
    for term in block.design.terms:
        if term.role is Role.LAG:
            rows[term.columns] = 0
    return rows


def own_factors(layout: Layout, block: Block) -> list[Factor]:
    """Those of its formula. An autoregression's lags do not count, nor a column of data such as a count of trials."""
    if block.key in layout.ranges and layout.ranges[block.key].source:
        return []
    terms = [term for term in block.design.terms if term.role is not Role.LAG]
    return [block.design.factors[text] for term in terms for text in term.term]


def covariates(model: Parameterised, *of: str) -> dict[str, Covariate]:
    """By name, those of the transitions first; only those that move the parameters `of`, if any are named."""
    found: dict[str, tuple[dict[str, None], dict[str, Factor]]] = {}
    for block in model.layout.blocks.values():
        for factor in own_factors(model.layout, block):
            for name, _ in factor.reads:
                keys, factors = found.setdefault(name, ({}, {}))
                keys[block.key], factors[factor.text] = None, factor
    labels = {family.column: family.response.label for family in model.spec.margins}
    stamped = model.spec.time if model.spec.has_stamps else None
    return {
        name: Covariate(name, tuple(keys), tuple(factors.values()), name == stamped, labels.get(name, name))
        for name, (keys, factors) in found.items()
        if not of or keys.keys() & of
    }


def choose_covariate(model: Parameterised, name: str | None, *keys: str) -> Covariate:
    """The one so named, or else the only one; with `keys`, among those that these parameters depend on."""
    if not (choices := covariates(model, *keys)):
        raise SojournError(
            f"{f'Nothing in {keys[0]!r}' if keys else 'No parameter'} of this model depends on a covariate "
            "or a cycle. Give it a formula, such as Transitions('x')."
        )
    if name is None and len(choices) > 1:
        raise SojournError(f"Name the covariate. The choices are: {', '.join(choices)}.")
    if name is not None and name not in choices:
        raise unknown("covariate", name, choices)
    return choices[name or next(iter(choices))]


def usual_values(model: Parameterised, covariate: Covariate, steps: Steps | None) -> pd.Index:
    """One turn of a cycle, the levels, or an even grid over the range of the data."""
    if covariate.period is not None:
        phases = np.linspace(0, covariate.period, _points_in_cycle(model, covariate))
        return pd.to_timedelta(phases, "s") if covariate.stamped else pd.Index(phases.round(9))
    for factor in covariate.factors:
        if factor.levels and _is_bare(factor):
            return pd.Index(factor.levels, dtype=object)
    low, high = _range(model.spec, covariate, steps)
    grid = np.linspace(low, high, _POINTS * (10 if covariate.cycles else 1))
    return to_stamps((grid * 1e6).round().astype(np.int64)) if covariate.stamped else pd.Index(grid)


def _points_in_cycle(model: Parameterised, covariate: Covariate) -> int:
    cycle = model_cycle(model)
    if cycle is not None and cycle.column == covariate.name and 12 <= cycle.length <= _MOST_IN_CYCLE:
        return cycle.length + 1
    turns = (covariate.period or 1) / min(item.length for item in covariate.cycles)
    return (_POINTS - 1) * min(round(turns), 7) + 1


def _is_bare(factor: Factor) -> bool:
    """Whether its input is its column's value, at whatever lag."""
    node: Any = factor.operand
    while getattr(getattr(node, "func", None), "id", None) == "lag":
        node = node.args[0]
    return column_name(node) is not None


def _range(spec: Spec, covariate: Covariate, steps: Steps | None) -> tuple[float, float]:
    bare = [item for item in covariate.factors if _is_bare(item) and "range" in item.facts]
    if steps is not None:
        values = np.asarray(spec.scope(steps).columns[covariate.name], float)
        # A spline is not defined beyond its own range.
        ranges = [(np.nanmin(values), np.nanmax(values))]
        ranges += [item.facts["range"] for item in bare if isinstance(item, Spline)]
    elif not (ranges := [item.facts["range"] for item in bare]):
        raise SojournError(f"Without data the range of {covariate.name!r} is unknown. Pass values=.")
    return max(low for low, _ in ranges), min(high for _, high in ranges)
