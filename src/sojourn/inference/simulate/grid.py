"""The grid that a simulation fills: sequences, times and covariates, and the frame that it becomes."""

import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.errors import SojournError, whole_number
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.factors import Cyclic
from sojourn.formulas.syntax import column_name
from sojourn.inference.simulate.overflow import checked_readings
from sojourn.inference.simulate.simulation import draw
from sojourn.inference.states.decoding import labelled_path
from sojourn.model.likelihood.problem import SEQUENCE_MARK
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.derived import total_hint
from sojourn.model.spec.groups import new_labels
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.rows import Rows
from sojourn.timegrid.steps import Request, Steps
from sojourn.timegrid.times.clock import MOST_HOLIDAYS, Step, times_after, to_stamps, wall_seconds
from sojourn.timegrid.times.dates import joined, parse_dates

MAX_STEPS = 100_000_000  # each column then takes 800 MB
_DEFAULT_START = "2001-01-01"  # a Monday, and the start of a month and of a year


def simulation_grid(
    spec: Spec, length: int, sequences: int = 1, covariates: Any = None, start: Any = None
) -> Steps:
    """Steps without responses. Covariates have a row a step, of one sequence or of all, or are single values."""
    length, sequences = whole_number("length", length), whole_number("sequences", sequences)
    total = whole_number("length times sequences", length * sequences, most=MAX_STEPS)
    if spec.latent_classes and length > 1:
        raise SojournError(
            f"A latent class model has one row a sequence. For {length} rows, use simulate(1, sequences={length})."
        )
    table = as_columns(covariates, spec)
    if start is not None and spec.time is None:
        raise SojournError("start= is the first time stamp, but this model has no time column.")
    if start is None and spec.time in table and np.ndim(table[spec.time]):
        start = pd.Series(table[spec.time]).iloc[0]
    columns = {
        name: _covariate(spec, name, table, length, total)
        for name in spec.covariates
        if name not in (*spec.sequence, *spec.groups)
    }
    for name in (*spec.sequence, *spec.groups):
        if name in table:
            columns[name] = pd.Categorical(_covariate(spec, name, table, length, total))
        else:
            owners = np.arange(sequences).repeat(length)
            columns[name] = pd.Categorical.from_codes(
                owners, new_labels(spec, name, sequences), validate=False
            )
    if spec.covariates:
        given = pd.DataFrame(columns, copy=False)
        given.attrs = getattr(covariates, "attrs", {})
        columns |= arrange(given, Request(spec.covariates)).columns
    ends = np.arange(1, sequences + 1) * length
    if spec.time is None:
        return Steps(columns, ends, pd.RangeIndex(total))
    step = 1 if spec.step is None else spec.step
    time = _times(spec, start, length, table)[np.tile(np.arange(length), sequences)]
    return Steps(columns, ends, pd.RangeIndex(total), time=time, step=step, timezone=spec.timezone)


def as_columns(covariates: Any, spec: Spec | None = None) -> dict[Any, Any]:
    """A frame's times may be its index. Dates are joined to the model's times of day."""
    table = _named(covariates, spec.time if spec else None)
    if spec and {spec.time, spec.time_of_day} <= table.keys():
        dates, times = pd.Series(table[spec.time]), pd.Series(table.pop(spec.time_of_day))
        if (whole := joined(dates, times)) is not None:
            stamps = parse_dates(str(spec.time), whole, Rows(pd.RangeIndex(len(whole))))
            table[spec.time] = to_stamps(
                stamps.ticks, stamps.zone if stamps.offsets is None else datetime.UTC
            )
    return table


def _named(covariates: Any, time: str | None) -> dict[Any, Any]:
    if covariates is None or isinstance(covariates, Mapping):
        return dict(covariates or {})
    if not hasattr(covariates, "columns"):
        raise SojournError("covariates must be a frame, or a dict of columns by name.")
    index = getattr(covariates, "index", None)
    times = {time: index.get_level_values(time)} if time and index is not None and time in index.names else {}
    return times | {name: covariates[name] for name in covariates.columns}


def cycle_of(spec: Spec, name: str, scope: Scope | None) -> tuple[float, float] | None:
    """A column's advance in a step and where it wraps, if only cycles read it and it moves evenly."""
    users = [factor for factor in spec.factors.values() if name in dict(factor.reads)]
    cycles = [factor for factor in users if isinstance(factor, Cyclic) and column_name(factor.operand)]
    if not cycles or len(cycles) < len(users):
        return None
    longest = max(cycles, key=lambda factor: factor.length)
    together = all(math.isclose(math.remainder(longest.length, f.length), 0, abs_tol=1e-9) for f in cycles)
    advance = longest.advance(scope)
    return None if advance is None else (advance, longest.length if together else math.inf)


def _covariate(spec: Spec, name: str, table: dict[Any, Any], length: int, total: int) -> Any:
    if name not in table:
        if (cycle := cycle_of(spec, name, None)) is None:
            raise SojournError(
                f"The model needs the covariate {name!r} at every step. Pass it in covariates=."
                + total_hint(spec, [name])
            )
        return np.tile(np.arange(length) * cycle[0] % cycle[1], total // length)
    values = pd.Series([table[name]] if np.ndim(table[name]) == 0 else table[name]).array
    if len(values) not in (1, length, total):
        expected = f"{length:,}" + (f", or {total:,} for all sequences" if total > length else "")
        raise SojournError(
            f"The covariate {name!r} has {len(values):,} rows, but the steps number {expected}."
        )
    return values[np.arange(total) % len(values)]


def _fitted_start(spec: Spec) -> Any:
    """Where the fitted data began, if a trend in time was fitted to them."""
    trends = [f for f in spec.factors.values() if column_name(f.operand) == spec.time and "range" in f.facts]
    if not trends:
        return None
    first = trends[0].facts["range"][0]
    return pd.Timestamp(first, unit="s") if spec.has_stamps else first


def with_holidays(spec: Spec, step: Any, table: Mapping[Any, Any], before: Any = ()) -> Any:
    """The step, with any holidays that the table's dates leave out, among themselves or after those `before`."""
    if not Step.parse(step).skips_holidays or spec.time not in table or not np.ndim(table[spec.time]):
        return step
    given = arrange({spec.time: table[spec.time]}, Request({}, (), spec.time, step, spec.timezone)).time
    seconds = np.concatenate([wall_seconds(pd.DatetimeIndex(days)) for days in (given, before)])
    working = np.unique(seconds // 86_400).astype(np.int64).view("M8[D]")
    absent = np.busday_count(working[:-1], working[1:]) - 1
    holidays = [
        np.busday_offset(day, k + 1)
        for day, n in zip(working, absent, strict=False)
        if n <= MOST_HOLIDAYS
        for k in range(n)
    ]
    return Step.parse(pd.offsets.CustomBusinessDay(holidays=holidays)).setting


def _times(spec: Spec, start: Any, length: int, table: Mapping[Any, Any]) -> Any:
    start = _fitted_start(spec) if start is None else start
    if not spec.has_stamps and isinstance(start, int | float | np.number | None):
        return float(start or 0) + np.arange(length) * float(spec.step or 1)
    if not isinstance(spec.step, str):
        raise SojournError("To simulate time stamps the model needs their spacing, such as step='5min'.")
    try:
        first = pd.Timestamp(_DEFAULT_START if start is None else start)
        if (grid := Step.parse(spec.step)).unit == "workday":
            day = np.datetime64(first.date())
            first += np.busday_offset(day, 0, "forward", busdaycal=grid.calendar) - day
        if spec.timezone:
            first = first.tz_convert(spec.timezone) if first.tz else first.tz_localize(spec.timezone)
        step = with_holidays(spec, spec.step, table)
        return pd.DatetimeIndex(times_after(first, step, length - 1)).insert(0, first)
    except (ValueError, KeyError, OverflowError) as error:
        raise SojournError(
            f"Cannot lay out {length:,} steps of {Step.parse(spec.step)} from start={start!r}: {error}"
        ) from error


def simulate_frame(model: Parameterised, steps: Steps, rng: np.random.Generator) -> pd.DataFrame:
    """A frame that the model can fit as it is, with the true states."""
    spec = model.spec
    path, drawn = draw(model, steps, rng, checked=True)
    columns: dict[str, Any] = {
        name: np.asarray(steps.columns[name]) for name in (*spec.sequence, *spec.groups)
    }
    taken = {*steps.columns, *spec.responses, spec.time}
    marked = _unused("sequence", taken) if len(steps.ends) > 1 and not spec.sequence else None
    if marked:
        columns[marked] = steps.owners
    if spec.time is not None:
        columns[spec.time] = whole_if_possible(steps.time)
    columns |= {name: steps.columns[name] for name in spec.covariates if name not in columns}
    for family in spec.margins:
        columns[family.column] = family.recorded(drawn[family.column])
        if family.response.level:
            columns[family.column] = checked_readings(family.response, columns[family.column], steps)
        if family.kind == "count" and np.isfinite(columns[family.column]).all():
            columns[family.column] = columns[family.column].astype(np.int64)
    if spec.known_states:
        # A state that shows no column, such as death, could be seen in no other way.
        unseen = [
            k for k in range(spec.states) if all(k in spec.silent.get(f.column, ()) for f in spec.emissions)
        ]
        columns[spec.known_states] = (
            np.asarray(pd.Categorical.from_codes(np.where(np.isin(path, unseen), path, -1), spec.labels))
            if unseen
            else np.full(len(steps), np.nan)
        )
    columns[_unused("state", taken)] = labelled_path(path, spec.names)
    frame = pd.DataFrame(columns, copy=False)
    if marked:
        frame.attrs[SEQUENCE_MARK] = marked
    return frame


def whole_if_possible(time: Any) -> Any:
    """Step numbers and years are written without a decimal point."""
    return time.astype(np.int64) if time.dtype.kind == "f" and (time == time.astype(np.int64)).all() else time


def _unused(name: str, taken: set[Any]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
