"""Parameters against one covariate, with intervals."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array, in_logs
from sojourn.diagnostics.covariates import Covariate, choose_covariate, intercept_rows, usual_values
from sojourn.diagnostics.inspection import Inspection
from sojourn.diagnostics.summaries.tables import axis_labels
from sojourn.errors import SojournError, interval_level, unknown
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.uncertainty.intervals import Intervals
from sojourn.estimation.uncertainty.scales import Function, Quantity, at_predictor, log_odds
from sojourn.families.links import LOGIT, Link, Softmax, mean_direction, wrapped
from sojourn.formulas.arithmetic import Scope
from sojourn.inference.at_covariates import (
    NEVER_MEET,
    idle_levels,
    predictor_at,
    setting_scope,
    values_at,
    whole_cycle,
)
from sojourn.model.chains.covariates import find_cycle
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block
from sojourn.model.spec.layout import Tensors
from sojourn.timegrid.steps import Steps

STATIONARY = "stationary"
_STATIONARY_COST = 3e4  # the interpreter's part in solving for one distribution


def effects_table(
    inspection: Inspection,
    covariate: str | None = None,
    parameter: str | None = None,
    values: Any = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """As the method `effects` documents it."""
    model, steps, level = inspection.model, inspection.data, interval_level(level)
    if parameter is not None and parameter not in (STATIONARY, *model.layout.blocks):
        raise unknown("parameter", parameter, [STATIONARY, *model.layout.blocks])
    moved = model.layout.chain.blocks if parameter == STATIONARY else filter(None, [parameter])
    chosen = choose_covariate(model, covariate, *moved)
    index = usual_values(model, chosen, steps) if values is None else pd.Index(_listed(values))
    scope = setting_scope(model.spec, _held(model, chosen, steps, at) | {chosen.name: index})
    source = inspection.source
    intervals = Intervals(source.uncertainty, level) if isinstance(source, Estimate) else None

    def band(quantity: Quantity) -> Array:
        """The estimate, and the lower and upper bounds. Given values have no uncertainty, so theirs are NaN."""
        with np.errstate(all="ignore"):
            values = quantity.natural(quantity.function(inspection.stacked_tensors))
        if isinstance(source, Sampled):
            return _from_draws(values, level, quantity.link)
        if intervals is None:
            return np.array([values[0], *np.full((2, *values.shape[1:]), np.nan)])
        return np.array([values[0], *intervals.of(quantity, _grid(index))[:2]])

    parts = []
    for key in [parameter] if parameter else _affected(model, chosen):
        if key == STATIONARY:
            figures = band(_stationary(model, scope, chosen))
        else:
            figures = band(_values(model.layout.blocks[key], scope))
            figures[1:] = np.where(_is_fixed(model.layout.blocks[key]), np.nan, figures[1:])
        table = _labels(model, key, index.rename(chosen.name))
        table[["estimate", "lower", "upper"]] = figures.reshape(3, -1).T
        parts.append(table[np.broadcast_to(_has_value(model, key, scope), figures.shape[1:]).ravel()])
    return pd.concat(parts)


def _from_draws(draws: Array, level: float, link: Link) -> Array:
    """The posterior mean, and the ends of the equal-tailed interval."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    if not link.circular:
        return np.array([draws.mean(axis=0), *np.quantile(draws, tails, axis=0)])
    mean = mean_direction(draws)
    return np.array([mean, *(mean + np.quantile(wrapped(draws - mean), tails, axis=0))])


def _is_fixed(block: Block) -> Array:
    """(rows, components, 1): the entries that no estimated coefficient moves."""
    if block.link.sums_to_one:
        is_pinned = ~np.isnan(block.constraints[block.key]).reshape(*block.index.shape[:2], 1)
        return ~block.free.any(axis=(1, 2), keepdims=True) | (is_pinned & isinstance(block.link, Softmax))
    return ~np.asarray(block.free.any(axis=2 if block.link.unused is None else (1, 2), keepdims=True))


def _has_value(model: Parameterised, key: str, scope: Scope) -> Array:
    """A mask, in which a state that never shows a column has none, nor a level that no move enters."""
    block = model.layout.chain.block if key == STATIONARY else model.layout.blocks[key]
    entered = np.ones(scope.ends[-1], bool)
    for text, idle in idle_levels(block).items():
        if all(name in scope.columns for name, _ in block.design.factors[text].reads):
            entered &= ~idle[block.design.factors[text].inputs(scope).astype(int)]
    if not block.silent:
        return entered
    return entered & ~np.isin(np.arange(model.spec.states), block.silent)[:, None, None]


def _listed(values: Any) -> Any:
    values = [values] if np.ndim(values) == 0 else values
    if np.ndim(values) != 1 or not len(values):
        raise SojournError("values must be a list of the covariate's values.")
    return values


def _affected(model: Parameterised, covariate: Covariate) -> list[str]:
    keys = list(covariate.keys)
    if model.layout.chain.blocks.keys() & keys and _all_states_meet(model):
        keys.insert(1, STATIONARY)
    return keys


def _all_states_meet(model: Parameterised) -> bool:
    return model.layout.chain.has_stationary(model.layout.chain.unrounded(model.tensors))


def _held(model: Parameterised, covariate: Covariate, steps: Steps | None, at: Any) -> dict[str, Any]:
    """The other covariates' values. One that shares a factor with ours, as in I(x * z), must have some value."""
    if not isinstance(at, Mapping | None) or any(np.ndim(value) for value in (at or {}).values()):
        raise SojournError("at= must be a dict with one value for each of the other covariates, by name.")
    held = dict(at or {})
    unknowns = {name for item in covariate.factors for name, _ in item.reads if name not in item.means}
    for name in unknowns - {covariate.name, *held}:
        if steps is None:
            raise SojournError(
                f"The effect of {covariate.name!r} depends on {name!r}. Give its value in at=."
            )
        held[name] = np.nanmean(np.asarray(model.spec.scope(steps).columns[name], float))
    return held


def _grid(index: pd.Index) -> Array | None:
    if index.dtype.kind in "iufmM" and index.is_monotonic_increasing and index.is_unique and len(index) > 1:
        return np.asarray((index - index[0]) / (index[-1] - index[0]), float)
    return None


def _values(block: Block, scope: Scope) -> Quantity:
    def at(rows: Array) -> Quantity:
        shape = (*block.index.shape[:2], rows.shape[1])
        return at_predictor(block, lambda tensors: predictor_at(tensors[block.key], rows), shape)

    rows = intercept_rows(block, scope)
    return replace(at(rows), at_setting=lambda setting: at(rows[:, [setting]]).function)


def _stationary(model: Parameterised, scope: Scope, covariate: Covariate) -> Quantity:
    """Periodically stationary for a cycle; otherwise the long run at each value."""
    if not _all_states_meet(model):
        raise SojournError(NEVER_MEET)
    # The cycle that the transitions go through while all other covariates are held.
    factors = {item.text: item for item in covariate.factors if item.text in model.layout.chain.factors}
    cycle = find_cycle(factors, model.spec.time, model.spec.step, None)
    scope, places = whole_cycle(cycle, scope) if cycle else (scope, np.arange(scope.ends[-1]))
    chain = model.layout.chain
    rows = {key: intercept_rows(block, scope) for key, block in chain.blocks.items()}

    def shares(rows: dict[str, Array], places: Any, tensors: Tensors) -> Array:
        def of(draw: int) -> Array:
            values = {key: values_at(chain.blocks[key], tensors[key][draw], rows[key]) for key in rows}
            return chain.stationary(values, periodic=bool(cycle))[:, places]

        return log_odds(in_logs(np.array([of(draw) for draw in range(len(tensors[chain.block.key]))])))

    def at_setting(setting: int) -> Function:
        if cycle:
            return partial(shares, rows, places[[setting]])
        return partial(shares, {key: own[:, [setting]] for key, own in rows.items()}, [0])

    cost = _STATIONARY_COST + (cycle.length if cycle else 1) * chain.size**2 * (10 + chain.size)
    function = partial(shares, rows, places)
    return Quantity(chain.block, function, LOGIT, is_entry=False, cost=cost, at_setting=at_setting)


def _labels(model: Parameterised, key: str, index: pd.Index) -> pd.DataFrame:
    """A row for each entry of a parameter at each value, with its state and component. A history is one text."""
    axes = [model.spec.labels] if key == STATIONARY else axis_labels(model.layout, key)
    states = 1 if key == STATIONARY else max(model.layout.state_axes(key) - 1, 1)

    def joined(labels: tuple[Any, ...]) -> Any:
        return labels[0] if len(labels) == 1 else ", ".join(map(str, labels)) or None

    entries = [(joined(entry[:states]), joined(entry[states:])) for entry in itertools.product(*axes)]
    rows = np.repeat(np.array(entries, object), len(index), axis=0)
    index = index[np.tile(np.arange(len(index)), len(entries))]
    table = pd.DataFrame(rows, index, ["state", "component"], object)
    table.insert(0, "parameter", key)
    return table
