"""A column's histogram, beside each state's part in it or beside simulated data.

All heights are shares of the observations in one bin, so counts, labels, densities and point masses compare.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.inspection import Inspection, Series
from sojourn.diagnostics.replicates import comparable_replicates
from sojourn.inference.forecast.predictive import ExactPredictive
from sojourn.model.emissions.emission import Emission
from sojourn.model.spec.layout import Tensors

_MOST_BINS = 50  # as many as a small panel can show
_POINTS_A_BIN = 4  # so that a density looks smooth
_CASES = 2000  # over which a state's distribution is averaged, where its parameters vary
_REPLICATES = 20  # enough for a band of 90%


@dataclass(frozen=True)
class Histogram:
    """Bins of equal width on the scale that the family models."""

    series: Series
    edges: Array
    shares: Array

    def recorded(self, values: Array) -> Array:
        return self.series.family.response.inverse(values)


def histogram(series: Series) -> Histogram:
    y = series.modelled[~np.isnan(series.modelled)]
    edges = _edges(series, y)
    return Histogram(series, edges, _bin_shares(y, edges))


def _bin_shares(y: Array, edges: Array) -> Array:
    return np.histogram(y, len(edges) - 1, (edges[0], edges[-1]))[0] / len(y)


def _edges(series: Series, y: Array) -> Array:
    if series.levels:
        return np.arange(len(series.levels) + 1) - 0.5
    count = int(np.clip(1.5 * math.sqrt(len(y)), 8, _MOST_BINS))
    if series.family.kind == "angle":
        return np.linspace(-np.pi, np.pi, min(count, 24) + 1)
    # An outlier must not squeeze all else into one bin.
    first, last = np.quantile(y, [0.005, 0.995])
    inside = y[np.abs(y - (first + last) / 2) <= ((last - first) or np.inf)]
    low, span = inside.min(), np.ptp(inside) or abs(inside[0]) or 1
    unit = 1.0 if series.family.discrete else _resolution(inside, span)
    if not unit:
        return np.linspace(low - 1e-9 * span, low + span + 1e-9 * span, count + 1)
    # Rounded values fill bins evenly only if each bin holds as many possible ones.
    width = unit * math.ceil((span / unit + 1) / count)
    return low - unit / 2 + width * np.arange(math.floor((span + unit / 2) / width) + 2)


def _resolution(y: Array, span: float) -> float:
    """The unit to which the values are rounded, if it is coarse enough to show; else 0."""
    gaps = np.diff(np.unique(y[:: len(y) // 20_000 + 1]))
    if not len(gaps) or gaps.min() < span / 1000:
        return 0.0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.allclose(multiples, multiples.round(), atol=1e-3) else 0.0


def state_curves(inspection: Inspection, bins: Histogram) -> tuple[Array, Array]:
    """Centres on the modelled scale, and (states, centres): each state's expected share in a bin there.

    Where parameters follow lags or covariates, a state's distribution is averaged over the steps that it holds.
    """
    family = bins.series.family
    emission = next(item for item in inspection.problem.emissions if family in item.family.margins)
    position = emission.family.margins.index(family)
    fine = 1 if family.discrete else _POINTS_A_BIN
    grid = np.linspace(bins.edges[0], bins.edges[-1], (len(bins.edges) - 1) * fine + 1)
    weights = emission.by_case(inspection.weights * emission.columns[position].scored)
    is_constant = all(predictor.is_constant for predictor in emission.predictors.values())
    order = None if is_constant else np.argsort(np.atleast_2d(emission.y)[position])
    below = np.zeros((len(weights), len(grid)))
    for state, share in enumerate(weights.sum(axis=1) / max(weights.sum(), 1e-300)):
        if share > 0:
            cases = np.zeros(1, int) if order is None else _systematic_sample(weights[state], order)
            values = _values_at(emission, inspection.model.tensors, state, cases)
            parts = np.full((len(cases), len(grid)), share / len(cases))
            mixture = ExactPredictive(family, parts, emission.family.margin_values(position, values))
            below[state] = mixture.below(np.floor(grid) if family.discrete else grid)
    if bins.series.levels:
        below[:, 0] = 0  # no label comes before the first
    return (grid[fine:] + grid[:-fine]) / 2, np.maximum(below[:, fine:] - below[:, :-fine], 0)


def _systematic_sample(weights: Array, order: Array) -> Array:
    """Cases at even steps of the cumulative weight, in rising order of their numbers."""
    total = weights[order].cumsum()
    return np.sort(order[total.searchsorted((np.arange(_CASES) + 0.5) / _CASES * total[-1])])


def _values_at(emission: Emission, tensors: Tensors, state: int, cases: Array) -> dict[str, Array]:
    """One state's parameters, with the cases as the components of a mixture."""
    parts = []
    for block in emission.case_blocks():
        if len(inside := cases[(cases >= block.start) & (cases < block.stop)] - block.start):
            values = emission.values(tensors, block).items()
            parts.append({name: v[state, ..., inside % v.shape[-1], None] for name, v in values})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def simulated_histograms(
    inspection: Inspection, rng: np.random.Generator
) -> Iterator[tuple[Histogram, Array]]:
    """For each column its histogram, and (data sets, bins) for data simulated at the same steps."""
    models = inspection.simulators(_REPLICATES)
    for family, observed, simulated, _ in comparable_replicates(models, inspection.problem, rng)[1]:
        bins = histogram(Series(family, observed))
        yield bins, np.array([_bin_shares(values, bins.edges) for values in simulated])
