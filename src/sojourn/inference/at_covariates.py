"""Parameters at chosen values of the covariates, and the stationary distribution."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import Inputs
from sojourn.formulas.factors import Factor
from sojourn.model.chains.covariates import Cycle, find_cycle
from sojourn.model.of_group import of_group
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.predictor import Values
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.times.clock import wall_seconds

NEVER_MEET = "These transitions have no single stationary distribution: some states never meet."


def _setting_column(spec: Spec, name: str, values: Any) -> Any:
    series = pd.Series([values] if np.ndim(values) == 0 else values)
    if series.isna().any():
        raise SojournError(f"at= has a missing value for {name!r}.")
    if series.dtype.kind in "iuf":
        return series.to_numpy(float)
    if name != spec.time:
        return pd.Categorical(series)
    if series.dtype.kind == "m":
        return series.dt.total_seconds().to_numpy()
    try:
        stamps = pd.DatetimeIndex(series if series.dtype.kind == "M" else series.astype(str))
    except ValueError as error:
        raise SojournError(
            f"at= cannot read {name!r} as a time, such as '2024-03-01 08:00': {error}"
        ) from error
    return wall_seconds(stamps.tz_convert(spec.timezone) if stamps.tz and spec.timezone else stamps)


def _common_length(columns: Mapping[str, Any]) -> int:
    count = max(map(len, columns.values()), default=1)
    if any(len(values) not in (1, count) for values in columns.values()):
        raise SojournError("The values in at= must be single, or lists of one length.")
    return count


def setting_scope(spec: Spec, at: Any) -> Scope:
    """The settings in `at` as rows. A bare value stands for the model's only covariate."""
    known = list(dict.fromkeys(name for factor in spec.factors.values() for name, _ in factor.reads))
    if not isinstance(at, Mapping | pd.DataFrame | pd.Series | None):
        if len(known) != 1:
            raise SojournError(f"at= must be a dict of covariate values, by name: {known}.")
        at = {known[0]: at}
    given = {} if at is None else dict(at.items())
    for name in given if isinstance(at, Mapping) else ():
        if name not in (*known, spec.time, *spec.sequence):
            raise unknown("covariate", name, known)
    columns = {name: _setting_column(spec, name, given[name]) for name in known if name in given}
    count = _common_length(columns)
    columns = {name: values[np.arange(count) % len(values)] for name, values in columns.items()}
    return Scope(columns, np.array([count]), lambda _: "at=", spec.time if spec.has_stamps else None, True)


def idle_levels(block: Block) -> dict[str, Array]:
    """By factor, a mask of the levels that have columns of their own, but which no move enters."""
    has_values = np.asarray((block.free | (block.constant != 0)).any(axis=(0, 1)))
    terms = [term for term in block.design.terms if term.full == (True,) and block.state_axes > 1]
    return {
        term.name: ~has_values[term.columns]
        for term in terms
        if block.design.factors[term.name].levels and block.free[..., term.columns].any()
    }


def typical_inputs(block: Block, count: int) -> Inputs:
    firsts = {text: np.full(count, float(idle.argmin())) for text, idle in idle_levels(block).items()}
    return block.design.typical_inputs(count) | firsts


def _completed(factor: Factor, scope: Scope) -> Scope | None:
    """The scope with all the factor's columns; None if the factor is simply typical."""
    absent = {name for name, _ in factor.reads} - scope.columns.keys()
    is_of_format_1 = "typical" in factor.facts and not factor.means
    if absent and (is_of_format_1 or absent == {name for name, _ in factor.reads}):
        return None
    filled = {name: np.full(scope.ends[-1], factor.means.get(name, 0.0)) for name in absent}
    return replace(scope, columns={**scope.columns, **filled})


def design_rows(block: Block, scope: Scope) -> Array:
    """The design for each setting. A covariate left out is typical, and a cycle left out is averaged."""
    design, count = block.design, int(scope.ends[-1])
    scopes = {text: _completed(factor, scope) for text, factor in design.factors.items()}
    inputs = typical_inputs(block, count)
    inputs |= {text: design.factors[text].inputs(own) for text, own in scopes.items() if own is not None}
    rows = np.concatenate([np.ones((1, count)), design.matrix(inputs, count)])
    for term in design.terms:
        if any(scopes[text] is None and design.factors[text].period for text in term.term):
            rows[term.columns] = 0
    return rows


def predictor_at(tensor: Array, rows: Array) -> Array:
    """A block's linear predictor, (..., rows, components, settings), for the result of `design_rows`."""
    return tensor[..., :1] + tensor[..., 1:] @ rows[1:]


def values_at(block: Block, tensor: Array, rows: Array) -> Array:
    """Its natural values."""
    return block.link.inverse(predictor_at(tensor, rows))


def _chain_values(model: Parameterised, scope: Scope) -> Values:
    blocks = model.layout.chain.blocks
    return {
        key: values_at(block, model.tensors[key], design_rows(block, scope)) for key, block in blocks.items()
    }


def _by_group(model: Parameterised, at: Any) -> list[tuple[Parameterised, dict[str, Any]]]:
    """If `at` names groups: for each setting, its group's own model and the rest of the setting."""
    if not model.spec.groups or at is None:
        return []
    if not isinstance(at, Mapping | pd.DataFrame | pd.Series):
        at = {} if model.spec.factors else {model.spec.groups[0]: at}
    columns = {name: np.atleast_1d(np.asarray(values, object)) for name, values in at.items()}
    if not (groups := [name for name in model.spec.groups if name in columns]):
        return []
    if isinstance(at, pd.DataFrame | pd.Series):
        columns = {
            n: v for n, v in columns.items() if n in (*groups, *model.spec.request.columns, model.spec.time)
        }
    count = _common_length(columns)
    rows = [{name: values[k % len(values)] for name, values in columns.items()} for k in range(count)]
    own = model.spec.covariates.keys() | {model.spec.time} | (columns.keys() - {*model.spec.request.columns})
    return [
        (of_group(model, {name: row[name] for name in groups}), {n: row[n] for n in row if n in own})
        for row in rows
    ]


def transition_matrix(model: Parameterised, at: Any) -> Array:
    """One matrix, or a stack of them if `at` holds several settings."""
    if several := _by_group(model, at):
        matrices = np.array([transition_matrix(own, rest) for own, rest in several])
    else:
        matrices = model.layout.chain.transition_matrix(_chain_values(model, setting_scope(model.spec, at)))
    return matrices[0] if len(matrices) == 1 else matrices


def model_cycle(model: Parameterised) -> Cycle | None:
    """The cycle of purely periodic transitions."""
    return find_cycle(model.layout.chain.factors, model.spec.time, model.spec.step, None)


def whole_cycle(cycle: Cycle, scope: Scope) -> tuple[Scope, Array]:
    """A setting for each step of the cycle, and the steps at which those of `scope` lie; all, if it has no phase."""
    phases = np.arange(cycle.length) * cycle.advance
    given = np.asarray(scope.columns.get(cycle.column, phases), float)
    held = {name: values[np.zeros(cycle.length, int)] for name, values in scope.columns.items()}
    whole = replace(scope, columns=held | {cycle.column: phases}, ends=np.array([cycle.length]))
    return whole, np.round(given / cycle.advance).astype(int) % cycle.length


def stationary(model: Parameterised, at: Any = None) -> pd.DataFrame:
    """A row for each step of the cycle, or else for each setting in `at`."""
    if several := _by_group(model, at):
        frames = [stationary(own, rest) for own, rest in several]
        return pd.concat(frames, ignore_index=model_cycle(model) is None)
    scope, cycle = setting_scope(model.spec, at), model_cycle(model)
    scope, places = whole_cycle(cycle, scope) if cycle else (scope, np.arange(scope.ends[-1]))
    shares = model.layout.chain.stationary(_chain_values(model, scope), periodic=bool(cycle))
    if np.isnan(shares).any():
        raise SojournError(NEVER_MEET)
    index = None
    if cycle:
        phases, stamped = places * cycle.advance, cycle.column == scope.stamped
        index = (pd.to_timedelta(phases, "s") if stamped else pd.Index(phases.round(9))).rename(cycle.column)
    return pd.DataFrame(shares.T[places], index, model.spec.labels)
