"""The step at which a series was recorded."""

from fractions import Fraction

import numpy as np

from sojourn.arrays import Array
from sojourn.timegrid.times.clock import DAY, HOUR, MINUTE, MONDAY, SECOND, Step, holidays_in
from sojourn.timegrid.times.stamps import Stamps

# The steps that loggers are set to.
_ROUND = np.array(
    [count * 1000 for count in (1, 2, 4, 5, 10, 20, 25, 40, 50, 100, 200, 250, 500)]
    + [count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)]
    + [count * DAY for count in (1, 2, 3, 4, 5, 6, 7, 14)]
)
ON_SCHEDULE = 0.3  # of a step, by which a gap may miss it
_SAMPLE = 20_000  # gaps, which settle any share to within 1%
_GRAIN = 10_000  # ticks: stamps are rounded to hundredths of a second at the coarsest
_FAST = 0.9 * SECOND  # a shorter step is that of a sampling rate
# More than any calendar has, as a share of the working days and as a count.
_MANY_HOLIDAYS, _FEW_DAYS = 0.15, 15


def typical_gaps(moves: Array) -> Array:
    """A sorted sample of the gaps between distinct stamps."""
    if len(moves) > _SAMPLE:
        sample = moves[np.random.default_rng(0).integers(len(moves), size=_SAMPLE)]
        moves = sample if np.count_nonzero(sample) > _SAMPLE / 10 else moves
    return np.sort(moves[moves > 0])


def infer_step(stamps: Stamps) -> Step | None:
    """The step of sorted stamps, or None if they keep to none."""
    if not len(gaps := typical_gaps(moves := stamps.moves)):
        return None
    dated, median = stamps.dated, gaps[(len(gaps) - 1) // 2]
    if not dated and median <= 5 and not (gaps % 1).any():  # step numbers, which have no scatter
        return Step(1 if gaps[0] == 1 else _common_divisor(moves, dated), "number")
    if dated and gaps[0] > 25 * DAY and (months := _months(stamps.wall, moves, gaps)):
        return Step(months, "month")
    size = _rounded_rate(moves, gaps, median, dated) or _spacing(moves[:2000].cumsum(), gaps, median, dated)
    workdays = _workdays(stamps.wall, moves) if dated and size == DAY else None
    return workdays or (Step.of(size, dated) if size else None)


def step_of_changes(stamps: Stamps) -> Step | None:
    """The common divisor of a log's gaps, unless the usual gap is a thousand of it: that is the stamps' precision."""
    moves, regular = stamps.moves, infer_step(stamps)
    if regular and keeps_schedule(np.count_nonzero(regular.is_about(moves, ON_SCHEDULE)), len(moves)):
        return regular
    size = _common_divisor(moves, stamps.dated)
    return Step.of(size, stamps.dated) if size and np.median(moves[moves > 0]) <= 1000 * size else None


def keeps_schedule(single: int | np.integer, gaps: int) -> bool:
    """Whether a log with so many gaps of one step has a row at most steps, so that its stamps only scatter."""
    return bool(gaps > 20 and single > 0.8 * gaps)


def _common_divisor(gaps: Array, dated: bool) -> float:
    if dated or not (gaps % 1).any():
        return float(np.gcd.reduce(np.minimum(gaps, 2**62).astype(np.int64)))
    return _common_divisor(np.rint(gaps * 1e5), False) / 1e5  # further decimals are those of floating point


def _rounded_rate(moves: Array, gaps: Array, median: float, dated: bool) -> float | None:
    """The step of evenly spaced times that were rounded, as 256 Hz gives gaps of 3 and 4 ms.

    Most gaps are then of one step, and take two or three values that differ by the `grain` of the stamps. That is
    at most half a step. Bounds such as 0.51 and 1.001 leave room for floating point.
    """
    single = gaps[np.abs(gaps / median - 1) < 0.55]
    if np.ptp(single) > 0.51 * median:  # at 512 Hz, a gap of 3 ms spans an absent reading
        single = max(single[single <= median], single[single >= median], key=len)
    coarsest = 1.01 if not dated else _GRAIN if median < _FAST else 0
    if not 0 < (grain := np.ptp(single)) <= min(coarsest, 0.51 * median):
        return None
    if len(single) < max(20, len(gaps) / 2) or len(set((single / median).round(3))) > 3:
        return None
    is_single = (moves >= single[0]) & (moves <= single[-1])
    size, error = _mean_step(moves, is_single, grain)
    if _add_up(moves[is_single] - size, np.cumsum(~is_single)[is_single], grain, error):
        return None
    second = SECOND if dated else 1
    rates = [Fraction(second / size).limit_denominator(10**digits) for digits in range(7)]
    simple = [_simplest(size, dated)[0], *(float(second / rate) for rate in rates if rate)]
    return next((item for item in simple if abs(item - size) <= error + 1e-12 * size), size)


def _mean_step(moves: Array, is_single: Array, grain: float) -> tuple[float, float]:
    """Over the moves whose steps can be counted, and its error: a grain for each unbroken run of them."""
    rough = moves[is_single].mean()
    counts = np.rint(moves / rough)
    counted = is_single | ((counts >= 2) & (counts <= 5) & (np.abs(moves - counts * rough) < 1.1 * grain))
    steps, breaks = np.maximum(counts, 1)[counted].sum(), np.count_nonzero(np.diff(counted))
    return moves[counted].sum() / steps, 1.001 * grain * np.sqrt(1 + breaks) / steps


def _add_up(slips: Array, runs: Array, grain: float, error: float) -> bool:
    """Whether the errors of gaps do, as under a changing schedule. Those of rounding cancel along each run."""
    is_beyond = np.abs(np.bincount(runs, slips)) > 1.001 * grain + np.bincount(runs) * error
    return is_beyond[runs].mean() > 0.01 or np.ptp(np.cumsum(slips)) > 2.002 * grain * np.sqrt(1 + runs[-1])


def _spacing(elapsed: Array, gaps: Array, median: float, dated: bool) -> float | None:
    """A distance of which most short gaps are whole multiples. A long gap may well change the phase."""
    short = gaps[gaps <= 3.5 * float(median)]
    guesses = [gaps[int(share * (len(gaps) - 1))] for share in (0.5, 0.25, 0.1, 0.01)]
    # A guess holds if this share of the gaps lie within so many steps of its multiples.
    trials = [(guess, 0.98, 0.201) for guess in guesses if guess >= median / 20]  # absent readings
    trials += [(median, 0.98, 0.4)]  # stamps that scatter widely
    trials += [(median / parts, 0.98, 0.1) for parts in (2, 3, 4)]  # several schedules
    trials += [(median, 0.75, 0.35)]  # extra readings, and changes of phase
    for guess, share, within in trials:
        multiples = np.maximum(np.rint(short / guess), 1)
        near = np.abs(short / guess - multiples) < (0.5 if within > ON_SCHEDULE else ON_SCHEDULE)
        mean = short[near].sum(dtype=float) / multiples[near].sum()
        size, is_round = _simplest(mean, dated)
        # Any gaps have a mean. One that nobody would set must fit five times as well, or keep its phase.
        is_likely = is_round or (guess == median and _keep_their_phase(elapsed / mean))
        if not is_round and np.mean(short == guess) > 0.5 and abs(mean / guess - 1) > 0.002:
            size, is_likely = _simplest(float(guess), dated)[0], False  # a few odd gaps have moved the mean
        errors = np.abs(short / size - np.maximum(np.rint(short / size), 1)) * (1 if is_likely else 5)
        if np.mean(errors <= within) >= share and np.mean(errors <= 0.1) >= 0.25:  # chance gives a fifth
            return size
    return None


def _keep_their_phase(times: Array) -> bool:
    """Whether the errors of gaps cancel, as on a grid, or add up, as for arrivals or schedules.

    Times are in steps. On a grid their mean resultant length is high, or else their circular autocorrelation does not
    die away with the lag.
    """
    if len(times) < 8:
        return False
    phases = np.exp(2j * np.pi * times)
    kept = [(phases[lag:] / phases[:-lag]).real.mean() for lag in range(1, min(len(times) // 2, 16))]
    # An error in the mean gap spoils the phase over a long series, but not from a stamp to those soon after.
    return bool(abs(phases.mean()) > 0.6 or np.mean(kept[len(kept) // 4 :]) > max(0.55 * kept[0], 0.2))


def _simplest(size: float, dated: bool) -> tuple[float, bool]:
    """The step that a logger with this mean gap was set to, and whether that is a round one.

    The more steps of a kind there are to choose from, the closer the mean must come: a round step, then a whole rate
    in Hz, then a whole number of some unit.
    """
    second, is_slow = SECOND if dated else 1, dated and size > _FAST
    nearest = _ROUND[np.abs(size / _ROUND - 1).argmin()] if dated else float(f"{size:.0e}")
    if size % 1 == 0 and not is_slow:
        return size, size == nearest
    if abs(size / nearest - 1) <= (0.025 if is_slow else 0.01):
        return nearest, True
    if size < second and abs(round(second / size) * size / second - 1) <= 1e-3:
        return second / round(second / size), False
    for unit in (DAY, HOUR, MINUTE, SECOND) if dated else ():
        if round(size / unit) <= 120 and abs(round(size / unit) * unit / size - 1) <= 0.004:
            return round(size / unit) * unit, False
    return round(size) if dated else float(f"{size:.12g}"), False


def _months(wall: Array, moves: Array, gaps: Array) -> int:
    """The months in a step, if the stamps keep their place in the month to within a long weekend; else 0."""
    dates = (wall // DAY).view("M8[D]")
    months = dates.astype("M8[M]")
    changes = np.diff([item.view(np.int64) for item in (months, dates - months, months + 1 - dates)])
    apart, slip = changes[0, moves > 0], np.abs(changes[1:, moves > 0]).min(axis=0)
    fixed = not (np.rint(gaps / DAY) % np.rint(gaps[0] / DAY)).any()  # such as every 28 or 30 days
    is_monthly = apart.all() and slip.max() <= 5 and not (fixed and slip.any() and len(gaps) > 1)
    return int(np.gcd.reduce(apart)) if is_monthly else 0


def _workdays(wall: Array, moves: Array) -> Step | None:
    """The step of days that pass over weekends. More absences than any calendar has holidays are missing steps."""
    dates = (wall // DAY).view("M8[D]")
    weekday = (dates - MONDAY).view(np.int64) % 7
    weekends = (weekday[:-1] == 4) & (weekday[1:] == 0) & (moves > 0) & (moves < 4 * DAY)
    if weekday.max() > 4 or np.count_nonzero(weekends) < 2:
        return None
    apart = np.busday_count(dates[:-1], dates[1:])[moves > 0]
    absent = holidays_in(apart).sum()
    return Step.parse("1B" if absent > max(_MANY_HOLIDAYS * (absent + len(apart)), _FEW_DAYS) else "1C")
