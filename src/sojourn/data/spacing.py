"""The step at which a series was recorded."""

from typing import TYPE_CHECKING

import numpy as np

from sojourn.arrays import Array
from sojourn.data.clock import DAY, HOUR, MINUTE, MONDAY, SECOND, Step, holidays_in

if TYPE_CHECKING:
    from sojourn.data.stamps import Stamps

_SIXTIETHS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
_ROUND = np.array(
    [count * 1000 for count in (1, 2, 5, 10, 50, 100, 200, 250, 500)]
    + [count * unit for unit in (SECOND, MINUTE) for count in _SIXTIETHS]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)]
    + [count * DAY for count in (1, 2, 3, 4, 5, 6, 7, 14)]
)
_SAMPLE = 20_000
_STRAYS = 0.02  # the share of gaps that may be off the grid
_MANY_HOLIDAYS, _FEW_DAYS = 0.15, 15  # as a share of the working days, and as a count


def typical_gaps(moves: Array) -> Array:
    """A sorted sample of the gaps between distinct stamps."""
    if len(moves) > _SAMPLE:
        sample = moves[np.random.default_rng(0).integers(len(moves), size=_SAMPLE)]
        moves = sample if np.count_nonzero(sample) > _SAMPLE / 10 else moves
    return np.sort(moves[moves > 0])


def infer_step(stamps: "Stamps", moves: Array) -> Step | None:
    """The step of sorted stamps, or None if they keep to none. `moves` are zero between sequences."""
    gaps = typical_gaps(moves)
    if not len(gaps):
        return None
    if not stamps.dated:
        whole = gaps[len(gaps) // 2] <= 5 and not (gaps % 1).any()
        size = _common_divisor(gaps if gaps[0] == 1 else moves) if whole else _spacing(gaps)
        return None if size is None else Step(_round_number(size), "number")
    if gaps[0] > 25 * DAY and (months := _months(stamps.wall, moves, gaps)):
        return Step(months, "month")
    size = _spacing(gaps)
    if size is None:
        return None
    size = _round_duration(size)
    if size == DAY and _on_workdays(stamps.wall, moves):
        return Step.parse("1B" if _often_absent(stamps.wall, moves) else "1C")
    return Step(size, "microsecond")


def _common_divisor(gaps: Array) -> float:
    return float(np.gcd.reduce(np.minimum(gaps, 2**53).astype(np.int64)))


def _spacing(gaps: Array) -> float | None:
    """The longest distance of which nearly all short gaps are close to a multiple."""
    median = gaps[(len(gaps) - 1) // 2]
    short = gaps[gaps <= 8.5 * float(median)]
    for share in (0.5, 0.25, 0.1, _STRAYS / 2):
        guess = gaps[int(share * (len(gaps) - 1))]
        if guess < median / 20:
            break
        size = _mean_near(short, guess, 0.3)
        multiples = np.maximum(np.rint(short / size), 1)
        if np.mean(np.abs(short / size - multiples) > 0.2) <= _STRAYS:
            return size
    size = _mean_near(short, median, 0.4)  # stamps that scatter widely, or a few extra readings
    scattered = np.mean(np.abs(gaps / size - 1) < 0.4) > 0.7
    divisor = 0 if (short % 1).any() else _common_divisor(short)
    if divisor >= median / 4 and not (scattered and len(gaps) >= 20):
        return divisor
    return size if scattered else None


def _mean_near(gaps: Array, guess: float, within: float) -> float:
    return float(gaps[np.abs(gaps / guess - 1) < within].mean())


def _round_duration(size: float) -> int:
    nearest = _ROUND[np.abs(size / _ROUND - 1).argmin()]
    if abs(size / nearest - 1) <= 0.025:
        return int(nearest)
    for unit in (DAY, HOUR, MINUTE, SECOND):
        if round(size / unit) <= 120 and abs(round(size / unit) * unit / size - 1) <= 0.004:
            return round(size / unit) * unit
    return max(1, round(size))


def _round_number(size: float) -> float:
    if size == round(size):
        return float(size)
    if abs((rounded := float(f"{size:.0e}")) / size - 1) <= 0.01:
        return rounded
    if 1e-3 < size < 1 and abs(round(1 / size) * size - 1) <= 1e-3:  # hours or years, with few decimals
        return 1 / round(1 / size)
    return float(f"{size:.12g}")


def _months(wall: Array, moves: Array, gaps: Array) -> int:
    """The months in a step, if the stamps keep their place in the month; else 0."""
    dates = (wall // DAY).view("M8[D]")
    months = dates.astype("M8[M]")
    apart = np.diff(months.view(np.int64))[moves > 0]
    since = np.diff((dates - months).view(np.int64))[moves > 0]
    until = np.diff((months + 1 - dates).view(np.int64))[moves > 0]
    slip = np.minimum(np.abs(since), np.abs(until))
    fixed = not (np.rint(gaps / DAY) % np.rint(gaps[0] / DAY)).any()  # such as every 28 or 30 days
    if not apart.all() or slip.max() > 5 or (fixed and slip.any() and len(gaps) > 1):
        return 0
    return int(np.gcd.reduce(apart))


def _often_absent(wall: Array, moves: Array) -> bool:
    """Whether more working days are absent than any calendar has holidays, so that they are missing steps."""
    dates = (wall // DAY).view("M8[D]")
    apart = np.busday_count(dates[:-1], dates[1:])[moves > 0]
    absent = holidays_in(apart).sum()
    return bool(absent > max(_MANY_HOLIDAYS * (absent + np.count_nonzero(apart)), _FEW_DAYS))


def _on_workdays(wall: Array, moves: Array) -> bool:
    weekday = (wall // DAY - MONDAY.astype(np.int64)) % 7
    weekends = (weekday[:-1] == 4) & (weekday[1:] == 0) & (moves > 0) & (moves < 4 * DAY)
    return bool(weekday.max() < 5 and np.count_nonzero(weekends) >= 2)
