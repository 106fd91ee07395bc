"""First guesses at which values belong together. Points are (dimensions, cases)."""

import numpy as np

from sojourn.arrays import Array


def _nearest(points: Array, centres: Array) -> Array:
    return ((centres**2).sum(axis=0) - 2 * points.T @ centres).argmin(axis=1)


def cluster(points: Array, sample: Array, count: int, rng: np.random.Generator) -> Array:
    """Each point's group, by a few rounds of k-means on a sample, from centres that are drawn far apart."""
    centres, distances = np.empty((len(points), count), points.dtype), np.ones(sample.shape[1])
    for k in range(count):
        centres[:, k] = sample[
            :, min(np.cumsum(distances).searchsorted(rng.random() * distances.sum()), len(distances) - 1)
        ]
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
    points = np.nan_to_num(
        (points - np.nanmean(points, 1)[:, None]) / (np.nanstd(points, 1)[:, None] + 1e-300)
    )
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
    return np.quantile(known, rng.dirichlet(np.full(count, 5.0)).cumsum()[:-1].clip(0, 1)).searchsorted(
        feature
    )
