"""First guesses: which values belong together, and what parameters suit them. Points are (dimensions, cases)."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import Link

_POINTS = 50  # quantiles that stand in for a state's values
_MOST_TRIALS = 1000  # combinations, whose number grows exponentially with the parameters


def _nearest(points: Array, centres: Array) -> Array:
    return ((centres**2).sum(axis=0) - 2 * points.T @ centres).argmin(axis=1)


def cluster(points: Array, sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Each point's group, by k-means on a sample, seeded by k-means++ (Arthur and Vassilvitskii, 2007)."""
    centres, distances = np.empty((len(points), count), points.dtype), np.ones(sample.shape[1])
    for k in range(count):
        chosen = np.cumsum(distances).searchsorted(rng.random() * distances.sum())
        centres[:, k] = sample[:, min(chosen, len(distances) - 1)]
        fresh = ((sample - centres[:, k : k + 1]) ** 2).sum(axis=0)
        distances = np.minimum(distances, fresh) if k else fresh
    for _ in range(3):
        members = (_nearest(sample, centres)[:, None] == np.arange(count)).astype(points.dtype)
        centres = (sample @ members + 1e-3 * centres) / (members.sum(axis=0) + 1e-3)
    return _nearest(points, centres)


def guess_components(y: Array, weights: Array, components: int) -> Array:
    """Each state's weights shared out, (states, components, cases)."""
    # Seeded by the guess at the states, so that starts vary as their guesses do, and repeat when they do.
    rng = np.random.default_rng(np.abs(weights.sum(axis=1)).view(np.uint64))
    points = np.atleast_2d(y)
    centres, sds = np.nanmean(points, 1)[:, None], np.nanstd(points, 1)[:, None]
    points = np.nan_to_num((points - centres) / (sds + 1e-300))
    split = np.empty((len(weights), components, weights.shape[1]))
    for state, row in enumerate(weights):
        members = np.minimum(row.cumsum().searchsorted(rng.random(300) * row.sum()), len(row) - 1)
        guess = cluster if rng.random() < 0.5 else _slices
        chosen = guess(points, points[:, members], components, rng) == np.arange(components)[:, None]
        split[state] = row * (0.98 * chosen + 0.02 / components)
    return split


def _slices(points: Array, sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Groups of random sizes along a long chord of the sample, or by the distance from its middle."""
    chords = (sample[:, :1] - sample[:, 1:9]).T
    direction = chords[(chords**2).sum(axis=1).argmax()]
    feature, known = (np.einsum("i,it->t", direction, each) for each in (points, sample))
    if rng.random() < 0.4:
        feature, known = np.abs(feature - np.median(known)), np.abs(known - np.median(known))
    shares = rng.dirichlet(np.full(count, 5.0)).cumsum()[:-1].clip(0, 1)
    return np.quantile(known, shares).searchsorted(feature)


def guess_parameters(
    log_density: Callable[..., Array], links: Mapping[str, Link], y: Array, weights: Array
) -> dict[str, Array]:
    """For each row of weights, the likeliest combination of the data's own sizes, such as their mean and sd."""
    order, best = np.argsort(y), []
    for row in weights:
        sums = row[order].cumsum()
        points = y[order[sums.searchsorted((np.arange(_POINTS) + 0.5) / _POINTS * sums[-1])]]
        with np.errstate(all="ignore"):
            mean, sd, logs = points.mean(), points.std(), np.log(points)
            sizes = np.array(
                [1, 0.5, mean, sd, 1 / mean, 1 / sd, sd**2, (mean / sd) ** 2, logs.mean(), logs.std()]
            )
            choices = [sizes[link.allows(sizes) & (link.inside(sizes) == sizes)] for link in links.values()]
            count = int(_MOST_TRIALS ** (1 / len(links)) + 1e-9)
            trials = np.array(list(itertools.product(*(values[: max(count, 2)] for values in choices))))
            totals = log_density(points, **dict(zip(links, trials.T[..., None], strict=True))).sum(axis=1)
        best.append(trials[np.where(np.isfinite(totals), totals, -np.inf).argmax()])
    return dict(zip(links, np.transpose(best), strict=True))
