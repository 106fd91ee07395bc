"""The steps after each sequence's end: their times and covariates, joined to the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.inference.simulate.grid import as_columns, cycle_of, whole_if_possible, with_holidays
from sojourn.inference.states.spells import sequence_keys
from sojourn.model.spec.derived import total_hint
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.rows import counted
from sojourn.timegrid.steps import Column, Kind, Request, Steps
from sojourn.timegrid.times.clock import times_after, to_ticks, wall_seconds


@dataclass(frozen=True)
class Horizon:
    steps: Steps  # the data, each sequence followed by its steps ahead, whose responses are missing
    ahead: Array  # (sequences, steps ahead): where those stand
    index: pd.Index  # a label for each of them


def _covariate_lags(layout: Layout) -> dict[str, int]:
    """The covariates that steps after a sequence's first need, each with its shortest lag."""
    lags: dict[str, int] = {}
    for block in layout.blocks.values():
        for factor in () if block is layout.chain.initial else block.design.factors.values():
            for name, lag in factor.reads:
                if name in layout.spec.covariates and name not in layout.spec.sequence:
                    lags[name] = min(lag, lags.get(name, lag))
    return lags


def extend(layout: Layout, steps: Steps, count: int, covariates: Any) -> Horizon:
    """The data with `count` more steps in each sequence."""
    spec, sequences = layout.spec, len(steps.ends)
    keys, times = sequence_keys(spec, steps), _times_ahead(spec, steps, count, covariates)
    ahead = (steps.ends + np.arange(sequences) * count)[:, None] + np.arange(count)
    moved = np.arange(len(steps)) + steps.owners * count
    order = np.argsort(np.concatenate([moved, ahead.ravel()]), kind="stable")
    index = _labels(spec.time, keys, times, count)
    future = _future_columns(spec, steps, _Target(keys, times, count, _covariate_lags(layout)), covariates)
    time = steps.time
    if time is not None:
        time = (time.append(times) if isinstance(time, pd.Index) else np.concatenate([time, times]))[order]
    joined = replace(
        steps,
        columns={name: _joined(values, future[name])[order] for name, values in steps.columns.items()},
        ends=ahead[:, -1] + 1,
        step_of_row=steps.to_rows(moved),
        time=time,
        omitted=np.column_stack([moved[steps.omitted[:, 0]], steps.omitted[:, 1]]),
    )
    _check_terms(spec, joined, ahead)
    return Horizon(joined, ahead, index)


def _check_terms(spec: Spec, steps: Steps, ahead: Array) -> None:
    """So that an unseen level or a value beyond a spline is named by its step ahead."""

    def name_row(step: int) -> str:
        places = np.argwhere(ahead == step)
        return f"step {places[0, 1] + 1} of the forecast" if len(places) else steps.name_row(step)

    if spec.covariates:
        scope = replace(spec.scope(steps), name_row=name_row)
        for factor in spec.factors.values():
            factor.inputs(scope)


def _times_ahead(spec: Spec, steps: Steps, count: int, covariates: Any) -> Any:
    if steps.time is None or steps.step is None:
        return None
    last = steps.time[steps.ends - 1]
    table = covariates[0] if isinstance(covariates, list | tuple) and covariates else covariates
    return times_after(last, with_holidays(spec, steps.step, as_columns(table, spec), last), count)


def _labels(time: str | None, keys: pd.DataFrame, times: Any, count: int) -> pd.Index:
    if times is None:
        times, time = np.tile(np.arange(1, count + 1), len(keys)), "step"
    times = whole_if_possible(times)
    if len(keys) == 1:
        return pd.Index(times, name=time)
    levels = [keys[name].repeat(count) for name in keys]
    return pd.MultiIndex.from_arrays([*levels, times], names=[*keys, time])


def _joined(past: Column, future: Column) -> Column:
    if isinstance(past, pd.Categorical):
        # Labels may be held as text on one side and as objects on the other.
        both = map(pd.Categorical, (past, future))
        parts = (part.rename_categories(part.categories.astype(object)) for part in both)
        return union_categoricals(list(parts), ignore_order=True)
    return np.concatenate([past, future])


@dataclass(frozen=True)
class _Target:
    """The steps for which covariates are wanted."""

    keys: pd.DataFrame
    times: Any
    count: int
    lags: dict[str, int]


def _future_columns(spec: Spec, steps: Steps, target: _Target, covariates: Any) -> dict[str, Column]:
    count, lags = target.count, target.lags
    given = _given_columns(spec, steps, target, covariates)
    columns = {}
    for name, past in steps.columns.items():
        last = past[steps.ends - 1].repeat(count)
        if name in given:
            columns[name] = given[name]
        elif name in lags and (cycle := cycle_of(spec, name, spec.scope(steps))):
            columns[name] = _continued(np.asarray(past, float), steps, count, *cycle)
        elif name in (*spec.responses, spec.known_states, *lags):
            columns[name] = _picked(last, np.full(len(last), -1))
        else:
            columns[name] = last
    wanted = {
        name: pd.isna(columns[name]).reshape(-1, count)[:, : max(count - lags[name], 0)] for name in lags
    }
    if absent := [name for name in lags if name not in given and wanted[name].any()]:
        raise SojournError(
            f"The forecast needs the future values of {' and '.join(map(repr, absent))}. Pass them in covariates= "
            f"(--covariates): a row for each step ahead, or one value for all.{total_hint(spec, absent)}"
        )
    for name, missing in wanted.items():
        for sequence, step in np.argwhere(missing)[:1]:
            when = "" if target.times is None else f" ({target.times[sequence * count + step]})"
            raise SojournError(
                f"covariates has no value of {name!r} for step {step + 1}{when} of the forecast."
            )
    return columns


def _picked(values: Column, rows: Array) -> Column:
    """Row -1 is a missing value."""
    return pd.api.extensions.take(values, rows, allow_fill=True)


def _continued(past: Array, steps: Steps, count: int, advance: float, period: float) -> Array:
    """A cycle's column, on from its last value in each sequence."""
    last = np.maximum.accumulate(np.where(np.isnan(past), -1, np.arange(len(past))))[steps.ends - 1]
    origins = np.where(last >= steps.starts, past[last] + (steps.ends - 1 - last) * advance, np.nan)
    return np.fmod(origins[:, None] + np.arange(1, count + 1) * advance, period).ravel()


def _given_columns(spec: Spec, steps: Steps, target: _Target, covariates: Any) -> dict[str, Column]:
    """The user's covariates, matched by sequence and time where they have those columns, and else in order."""
    lags, is_list = target.lags, isinstance(covariates, list | tuple) and len(covariates) > 0
    tables = [as_columns(table, spec) for table in (covariates if is_list else [covariates])]
    for name in tables[0] if isinstance(covariates, Mapping) else ():
        if name not in (*steps.columns, spec.time, *target.keys):
            raise unknown("covariate", name, lags)
    kinds: dict[str, Kind] = {
        name: "label" if isinstance(steps.columns[name], pd.Categorical) else "number"
        for name in lags
        if name in tables[0]
    }
    if not kinds:
        return {}
    keyed = tuple(name for name in target.keys if name in tables[0])
    request = Request(kinds, sequence=keyed)
    if spec.time in tables[0] and target.times is not None:
        request = replace(request, time=spec.time, step=steps.step, timezone=steps.timezone)
    given = arrange([_broadcast(table, request) for table in tables], request)
    spans = _spans(given, target, keyed)
    rows = np.concatenate([_rows_of(given, span, target, k) for k, span in enumerate(spans)])
    return {name: _picked(given.columns[name], rows) for name in kinds}


def _broadcast(table: dict[Any, Any], request: Request) -> dict[Any, Any]:
    table = {
        name: table[name] for name in (*request.columns, *request.sequence, request.time) if name in table
    }
    length = max((len(values) for values in table.values() if np.ndim(values)), default=1)
    return {name: values if np.ndim(values) else [values] * length for name, values in table.items()}


def _spans(given: Steps, target: _Target, keyed: tuple[str, ...]) -> list[range]:
    """The steps of the covariates that belong to each sequence of the data."""
    spans, sequences = list(map(range, given.starts, given.ends)), len(target.keys)
    if keyed:
        labels = zip(*(map(str, given.columns[name][given.starts]) for name in keyed), strict=True)
        found = dict(zip(labels, spans, strict=True))
        wanted = list(zip(*(map(str, target.keys[name]) for name in keyed), strict=True))
        for key in (key for key in wanted if key not in found):
            raise SojournError(f"covariates has no rows for {', '.join(keyed)} {', '.join(key)}.")
        return [found[key] for key in wanted]
    if len(spans) == 1 and given.time is None and len(given) == sequences * target.count:
        return [range(start, start + target.count) for start in range(0, len(given), target.count)]
    if len(spans) not in (1, sequences):
        raise SojournError(
            f"covariates lists {len(spans)} tables, but the data have {counted(sequences, 'sequence')}."
        )
    return spans * (sequences // len(spans))


def _rows_of(given: Steps, span: range, target: _Target, sequence: int) -> Array:
    count, lags = target.count, target.lags
    if given.time is not None:
        have, want = given.time[span.start : span.stop], target.times[sequence * count :][:count]
        zoned = all(getattr(times, "tz", None) for times in (have, want))
        have, want = ((to_ticks(t) if zoned else wall_seconds(t).round(6)) for t in (have, want))
        places = np.minimum(have.searchsorted(want), len(have) - 1)
        return np.where(have[places] == want, places + span.start, -1)
    if len(span) == 1:
        return np.full(count, span.start)
    if not count - min(lags[name] for name in given.columns if name in lags) <= len(span) <= count:
        raise SojournError(
            f"covariates has {len(span):,} rows, but the forecast has {counted(count, 'step')}. Give a row for each "
            "step ahead, and none for the past."
        )
    return np.append(np.array(span), np.full(count - len(span), -1))
