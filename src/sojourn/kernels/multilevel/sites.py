"""The log-density of one site, and the curvature that scales proposals."""

import math
from typing import Any, NamedTuple

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined

SOFTMAX, POISSON, NORMAL, STATIONARY, PENALTY = range(5)
_FEW = 0.3  # added to a count, which leaves an unseen outcome a finite scale


class SparseRows(NamedTuple):
    """A sparse matrix by rows."""

    bounds: Array
    places: Array
    weights: Array


class Sites(NamedTuple):
    design: SparseRows  # link values are this times the values, plus the offsets
    offsets: Array
    kinds: Array
    bounds: Array  # site i has the slots from bounds[i] to bounds[i + 1]
    log_densities: Array
    links: Array  # this and the next four are by slot
    naturals: Array
    statistics: Array
    curvatures: Array  # minus the second derivative in the link value, estimated from the statistics alone
    rows: Array  # the first slot of its softmax
    reciprocals: Array  # at that first slot, 1 over the sum of the curvatures; else 0
    matrix: Array  # (states + 1, states), to work in


@bare_inlined
def _log_softmax(links: Array, naturals: Array, first: int, end: int) -> None:
    top = first
    for slot in range(first + 1, end):
        top = slot if links[slot] > links[top] else top
    total = 1.0
    for slot in range(first, end):
        if slot != top:
            total += math.exp(links[slot] - links[top])
    normaliser = links[top] + math.log(total)
    for slot in range(first, end):
        naturals[slot] = links[slot] - normaliser


@bare_inlined
def _log_stationary(states: Any, naturals: Array, first: int, matrix: Array) -> None:
    """By the elimination of Grassmann, Taksar and Heyman (1985), which never subtracts.

    For 3 states this takes 46 ns, in every move of a transition. Through the lanes of `kernels/gibbs/updates.py` it
    took 77 ns, and `model/chains/stationary.py`, which no kernel can call, takes 4,600 ns.
    """
    m = len(states)
    for i in range(m):
        for j in range(m):
            matrix[i, j] = math.exp(naturals[first + i * m + j]) if i != j else 0.0
    for last in range(m - 1, 0, -1):
        leaving = 0.0
        for j in range(last):
            leaving += matrix[last, j]
        for i in range(last):
            matrix[i, last] /= leaving
            for j in range(last):
                matrix[i, j] += matrix[i, last] * matrix[last, j]
    matrix[m, 0] = total = 1.0
    for j in range(1, m):
        matrix[m, j] = 0.0
        for i in range(j):
            matrix[m, j] += matrix[m, i] * matrix[i, j]
        total += matrix[m, j]
    for j in range(m):
        naturals[first + m * m + j] = math.log(matrix[m, j] / total)


@bare_helper
def site_log_density(
    states: Any,
    kind: int,
    first: int,
    end: int,
    links: Array,
    naturals: Array,
    statistics: Array,
    matrix: Array,
) -> float:
    """Also sets the site's natural parameters."""
    m = len(states)
    if kind == POISSON:
        naturals[first], naturals[first + 1] = links[first], -math.exp(links[first])
    elif kind == NORMAL:
        mean, precision = links[first], math.exp(-2 * links[first + 1])
        naturals[first] = -0.5 * mean * mean * precision - links[first + 1]
        naturals[first + 1], naturals[first + 2] = mean * precision, -0.5 * precision
    elif kind == PENALTY:
        naturals[first] = -0.5 * min(links[first], 0.0) ** 2
    elif kind == SOFTMAX:
        _log_softmax(links, naturals, first, end)
    else:
        for row in range(m):
            _log_softmax(links, naturals, first + row * m, first + row * m + m)
        _log_stationary(states, naturals, first, matrix)
    log_density = 0.0
    for slot in range(first, end):
        if statistics[slot] != 0:
            log_density += statistics[slot] * naturals[slot]
    return log_density


@bare_helper
def refresh(states: Any, sites: Sites) -> None:
    """Set all log-densities and natural parameters from the link values."""
    for site in range(len(sites.kinds)):
        first, end = sites.bounds[site], sites.bounds[site + 1]
        sites.log_densities[site] = site_log_density(
            states, sites.kinds[site], first, end, sites.links, sites.naturals, sites.statistics, sites.matrix
        )


@bare_inlined
def set_curvatures(sites: Sites) -> None:
    """No move changes the statistics, so proposals scaled by them are symmetric and need no tuning."""
    statistics, curvatures = sites.statistics, sites.curvatures
    for site in range(len(sites.kinds)):
        kind, first, end = sites.kinds[site], sites.bounds[site], sites.bounds[site + 1]
        if kind == POISSON:
            curvatures[first] = statistics[first] + _FEW
        elif kind == NORMAL:
            count = statistics[first]
            squares = statistics[first + 2] - statistics[first + 1] ** 2 / max(count, 1.0)
            curvatures[first], curvatures[first + 1] = count * count / (max(squares, 0.0) + 1), 2 * count
        elif kind != PENALTY:  # which is flat but for a few groups
            total = 0.0
            for slot in range(first, end):
                curvatures[slot] = statistics[slot] + _FEW
                total = curvatures[slot] + (total if sites.rows[slot] != slot else 0.0)
                sites.reciprocals[sites.rows[slot]] = 1 / total
