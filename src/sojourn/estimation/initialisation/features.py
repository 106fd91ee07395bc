"""What starts cluster the steps on: the level of a response and the size and sign of its residuals, each also
averaged over its neighbours."""

import numpy as np

from sojourn.arrays import Array
from sojourn.inference.states.residuals import emission_residuals
from sojourn.model.emissions.emission import Emission

WINDOWS = (1, 5, 21)  # steps averaged, as states may last a step, several or dozens
_MOST_LEVELS = 8  # the commonest, which bounds the memory that a column of many levels takes
_MOST_AXES = 16  # principal ones, likewise
_MOST_EXACT = 150  # columns; with more, their covariance costs more than the sweeps
_SWEEPS = 3  # which find any axis that stands out from the noise


def holds_labels(emission: Emission) -> bool:
    return emission.series.ndim == 1 and (emission.family.kind == "label" or emission.family.is_binary)


def features_of(emission: Emission) -> dict[str, Array]:
    """Arrays of (windows, dimensions, steps), by kind."""
    series = emission.series
    if holds_labels(emission):
        counts = np.bincount(series[~np.isnan(series)].astype(int))
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return {"level": _smoothed(np.where(np.isnan(series), np.nan, series == commonest[:, None]))}
    if emission.family.kind == "angle":
        return {"level": _smoothed(np.array([np.cos(series), np.sin(series)]))}
    if emission.family.sums_to_trials:  # roots, as their variance hardly depends on the share
        with np.errstate(invalid="ignore"):
            return {"level": _joint_features(np.sqrt(series / series.sum(axis=0)))["level"]}
    if series.ndim > 1:
        return _joint_features(np.sqrt(series) if emission.family.discrete else series)
    everyone = np.full((emission.states, len(series)), 1 / emission.states)
    with np.errstate(all="ignore"):
        residual = np.clip(emission_residuals(emission, emission.estimate(everyone), everyone, 0.5), -6, 6)
    low, high = np.nanquantile(series, [0.002, 0.998], method="nearest")
    level = np.clip(series, low, high) if low < high else series
    kinds = {"level": _smoothed(level[None]), "size": _smoothed(np.log(np.abs(residual) + 0.05)[None])}
    has_terms = any(block.design.size > 1 for block in emission.blocks)
    return kinds | ({"sign": _smoothed(residual[None])} if has_terms else {})


def _joint_features(series: Array) -> dict[str, Array]:
    """Of several columns: their levels, and their sizes along the principal axes, which show correlations."""
    missing = np.isnan(series)
    counts = np.maximum(series.shape[1] - missing.sum(axis=1, keepdims=True), 1)
    level = np.where(missing, 0, series)
    level -= level.sum(axis=1, keepdims=True) / counts
    level[missing] = 0
    level /= np.maximum(np.sqrt(np.einsum("ct,ct->c", level, level)[:, None] / counts), 1e-300)
    level.clip(-5, 5, out=level)
    leading = _leading_components(level)
    variances, axes = np.linalg.eigh(np.cov(leading))
    principal = (axes / np.sqrt(np.maximum(variances, 1e-12))).T[::-1][:_MOST_AXES] @ leading
    absent = np.where(missing.all(axis=0), np.nan, 0)
    if len(level) > _MOST_AXES:
        level = principal * np.sqrt(variances[::-1][:_MOST_AXES, None].clip(0))
    return {"level": _smoothed(level + absent), "size": _smoothed(np.log(np.abs(principal) + 0.05) + absent)}


def _leading_components(columns: Array) -> Array:
    """Many columns in a few dimensions that hold their leading principal axes, at a cost in proportion to them.

    This is the randomised subspace iteration of Halko, Martinsson and Tropp (2011).
    """
    if len(columns) <= _MOST_EXACT:
        return columns
    components = np.random.default_rng(0).standard_normal((2 * _MOST_AXES, columns.shape[1]))
    for _ in range(_SWEEPS):
        components = np.linalg.qr(columns @ components.T)[0].T @ columns
    return components


def _smoothed(values: Array) -> Array:
    """Moving averages of the values that are present, scaled to a total variance of 1."""
    present = ~np.isnan(values)
    centred = np.where(present, values, 0)
    centred = np.where(present, centred - centred.sum(axis=1, keepdims=True) / max(present[0].sum(), 1), 0)
    sums, counts = (np.pad(np.cumsum(x, axis=1, dtype=float), ((0, 0), (1, 0))) for x in (centred, present))
    steps, averages = np.arange(values.shape[1]), []
    for window in WINDOWS:
        low, high = np.maximum(steps - window // 2, 0), np.minimum(steps + window // 2 + 1, len(steps))
        average = (sums[:, high] - sums[:, low]) / np.maximum(counts[:, high] - counts[:, low], 1)
        averages.append(average / (np.sqrt(average.var(axis=1).sum()) or 1))
    return np.array(averages, np.float32)
