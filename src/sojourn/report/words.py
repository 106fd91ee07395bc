"""Numbers, lengths of time and phases as a reader would say them."""

import math

import pandas as pd

from sojourn.diagnostics.covariates import DAY
from sojourn.diagnostics.summaries.tables import state_noun
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.times.clock import Step, period_length

WEEK, YEAR = 7 * DAY, 365.25 * DAY
_UNITS = {"years": YEAR, "days": DAY, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3}
_SAYS_LITTLE = 1.5  # a unit is used from this many of it


def state_names(spec: Spec) -> list[str]:
    noun = state_noun(spec)
    return [f"{noun} {k}" if str(label) == str(k) else label for k, label in enumerate(spec.labels)]


def amount(value: float, scale: float | None = None) -> str:
    """Rounded to show about a hundredth of `scale`, which is by default the value itself."""
    scale = abs(scale or value)
    if not math.isfinite(value + scale) or not scale:
        return f"{value:g}"
    decimals = 2 - math.floor(math.log10(scale))
    return f"{value:z,.{max(decimals, 0)}f}" if decimals < 9 and abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def time_unit(spec: Spec, steps: float) -> tuple[str, float]:
    """The unit in which to say so many steps, and the length of one step in it."""
    if not spec.has_stamps or spec.step is None:
        return ("steps", 1) if spec.step in (None, 1) else (f"units of {spec.time}", float(spec.step or 1))
    step = Step.parse(spec.step)
    if step.unit == "workday" or (step.unit == "month" and steps * step.size < 24):
        return ("working days" if step.unit == "workday" else "months"), step.size
    seconds = period_length(spec.step)
    name = next(
        (name for name, size in _UNITS.items() if steps * seconds >= _SAYS_LITTLE * size), "milliseconds"
    )
    return name, seconds / _UNITS[name]


def duration(spec: Spec, steps: float) -> str:
    unit, size = time_unit(spec, steps)
    length = steps * size
    return f"{length:,.0f} {unit}" if length >= 9.95 else f"{length:.2g} {unit}"


def one_step(spec: Spec) -> str:
    """Such as "5 minutes" or "one hour"."""
    unit, size = time_unit(spec, _SAYS_LITTLE)
    return f"one {unit.removesuffix('s')}" if size == 1 else f"{size:g} {unit}"


def cycle_name(column: str, period: float, stamped: bool) -> str:
    named = {DAY: "time of day", WEEK: "time of week", YEAR: "time of year"}
    return named.get(period, f"{column} within its cycle") if stamped else column


def phase(value: float, period: float, stamped: bool) -> str:
    """Cycles of time stamps count from 1 January 1970, a Thursday."""
    if not stamped:
        return f"{value:.4g}"
    if period not in (DAY, WEEK, YEAR):
        unit = next((name for name, size in _UNITS.items() if period >= 3 * size), "milliseconds")
        return f"{value / _UNITS[unit]:.3g} {unit}"
    pattern = {DAY: "%H:%M", WEEK: "%a %H:%M", YEAR: "%d %b"}[period]
    return pd.Timestamp(round(value), unit="s").strftime(pattern).removeprefix("0" * (period == YEAR))
