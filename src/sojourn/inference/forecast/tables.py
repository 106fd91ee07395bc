"""A forecast's distributions as tables on the recorded scale."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Family
from sojourn.inference.forecast.forecasting import MAX_CELLS, ForecastDistribution
from sojourn.inference.forecast.predictive import Predictive, on_own_scale, recorded_quantile


def _by_row(
    forecast: ForecastDistribution,
    family: Family,
    figures: Callable[[Predictive, int], list[Array]],
    count: int,
) -> Array:
    """(rows, `count` figures), from a function of a distribution and its number of steps; NaN without one."""
    table = np.full((len(forecast.shown), count), np.nan)
    for rows, part in forecast.predictive(family):
        table[rows - forecast.shown.start] = np.column_stack(figures(part, len(rows)))
    return table


def _check_probability(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise SojournError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")


def _levels(family: Family) -> list[Any]:
    return list(family.levels or ())


def _as_recorded(family: Family, table: Array, index: pd.Index, columns: Iterable[Any]) -> pd.DataFrame:
    if family.kind == "label":
        return pd.DataFrame(dict(zip(columns, map(family.recorded, table.T), strict=True)), index)
    is_whole = family.discrete and not np.isnan(table).any()
    return pd.DataFrame(table.astype(np.int64) if is_whole else table, index, list(columns))


def _figures(
    forecast: ForecastDistribution, family: Family, probabilities: list[float], with_mean: bool
) -> Array:
    def figures(predictive: Predictive, steps: int) -> list[Array]:
        centres = np.angle(predictive.mean()) if family.kind == "angle" else None
        means = [predictive.mean() if centres is None else centres] if with_mean else []
        return [*(recorded_quantile(predictive, p, steps, centres) for p in probabilities), *means]

    return _by_row(forecast, family, figures, len(probabilities) + with_mean)


def quantiles(forecast: ForecastDistribution, family: Family, wanted: list[float]) -> pd.DataFrame:
    for probability in wanted or [np.nan]:
        _check_probability("A probability", probability)
    return _as_recorded(family, _figures(forecast, family, wanted, False), forecast.index, wanted)


def summary(forecast: ForecastDistribution, family: Family, level: Any) -> pd.DataFrame:
    _check_probability("level", level)
    is_label = family.kind == "label"
    table = _figures(forecast, family, [0.5, (1 - level) / 2, (1 + level) / 2], not is_label)
    frame = _as_recorded(family, table[:, :3], forecast.index, ["median", "lower", "upper"])
    if is_label:
        masses = probabilities(forecast, family, None).to_numpy()
        if not any(isinstance(label, str) for label in _levels(family)):
            frame.insert(0, "mean", masses @ np.array(_levels(family), float))
        mode = np.where(np.isnan(masses[:, 0]), np.nan, masses.argmax(axis=1))
        frame = frame.assign(mode=family.recorded(mode), probability=masses.max(axis=1))
    else:
        frame.insert(0, "mean", table[:, 3])
    if silence := forecast.silence(family):
        frame["present"] = forecast.state_probabilities()[forecast.shown] @ silence.shows
    return frame


def probabilities(
    forecast: ForecastDistribution, family: Family, values: Iterable[Any] | None
) -> pd.DataFrame:
    if not family.discrete:
        raise SojournError(
            f"{family.column!r} is continuous, so no single value has a probability. Use summary(), quantiles() "
            "or probability_above()."
        )
    if values is None:
        values = _levels(family) if family.kind == "label" else _likely_counts(forecast, family)
    labels = list(values) if isinstance(values, Iterable) else [values]
    if not labels:
        raise SojournError("values is empty. List some, or leave it out for all that could well occur.")
    points = np.array([_point(family, label) for label in labels])
    possible = family.in_support(points) & (points == points.clip(*family.limits)) & np.isfinite(points)

    def masses(part: Predictive, steps: int) -> list[Array]:
        pairs = zip(points, possible, strict=True)
        return [part.mass(np.full(steps, y)) if is_possible else np.zeros(steps) for y, is_possible in pairs]

    return pd.DataFrame(_by_row(forecast, family, masses, len(labels)), forecast.index, labels)


def _point(family: Family, value: Any) -> float:
    """A label's position, or else the number itself."""
    if family.kind == "label":
        if value not in _levels(family):
            raise unknown(f"level of {family.column!r} called", value, _levels(family))
        return float(_levels(family).index(value))
    if not isinstance(value, Real | np.bool_) or np.isnan(float(value)):
        raise SojournError(f"The value must be a number, not {value!r}.")
    return float(value)


def _likely_counts(forecast: ForecastDistribution, family: Family) -> list[int]:
    """From 0, unless that is far below them, to where under 1e-12 is left."""
    ends = _figures(forecast, family, [1e-12, 1 - 1e-12], False)
    if not len(ends := ends[~np.isnan(ends[:, 0])]):
        return [0]
    counts = range(0 if ends.min() < 1000 else int(ends.min()), int(ends.max()) + 1)
    if len(counts) > min(200_000, MAX_CELLS // len(ends)):
        raise SojournError(
            f"{family.column!r} could be anything from {counts[0]:,} to {counts[-1]:,}. List the counts that you "
            "want in values=, or use quantiles()."
        )
    return list(counts)


def probability_above(forecast: ForecastDistribution, family: Family, value: Any) -> pd.Series:
    y = _on_model_scale(family, _point(family, value))

    def beyond(part: Predictive, steps: int) -> list[Array]:
        if family.response.increasing:
            return [part.above(np.full(steps, y))]
        return [part.below(np.full(steps, np.nextafter(y, -np.inf)))]  # without a point mass at y itself

    above = _by_row(forecast, family, beyond, 1)[:, 0].clip(0, 1)
    return pd.Series(above, forecast.index, name=family.column)


def _on_model_scale(family: Family, value: float) -> float:
    """Beyond the range of the transform, it is infinite."""
    if family.discrete:
        return float(np.floor(value))
    try:
        return float(family.response.transform(np.array([value]))[0])
    except SojournError:
        is_high = value > on_own_scale(family, np.array([1e-3]))[0]
        return np.inf if is_high == family.response.increasing else -np.inf


def paths(forecast: ForecastDistribution, family: Family) -> pd.DataFrame:
    sequences = range(len(forecast.horizon.ahead))
    if len(forecast.ahead) * forecast.draws > MAX_CELLS:
        raise SojournError(f"The paths would hold over {MAX_CELLS:,} values. Forecast with fewer draws=.")
    y = np.concatenate(
        [forecast.paths(sequence).y[family.column][-forecast.count :] for sequence in sequences]
    )
    if family.kind == "label":
        return pd.DataFrame(
            np.array([*_levels(family), None], object)[np.fmax(y, -1).astype(int)], forecast.horizon.index
        )
    return _as_recorded(family, on_own_scale(family, y), forecast.horizon.index, range(forecast.draws))
