"""R-hat and effective sample size, for draws of (chains, draws, ...). NaN for what never varies.

Both are as in Vehtari et al. (2021). ArviZ's R-hat takes one entry at a time, too slow for thousands of effects.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from sojourn.arrays import Array

_NUMBERS = 200_000  # in the entries that are taken at once, so that they stay in cache


def r_hat(draws: Array, method: str = "rank") -> Array:
    """One chain is judged by its halves. `method="split"` skips the ranks, and is many times as fast."""
    if len(draws) == 1:
        draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1, *draws.shape[2:])
    statistic = _of_ranks if method == "rank" else _scale_reduction
    return _by_entry(lambda entries: statistic(_halved(entries)), draws)


def effective_size(draws: Array) -> Array:
    """In the bulk of the distribution."""
    from arviz_stats.base import array_stats

    return _by_entry(lambda entries: array_stats.ess(entries, method="bulk"), draws)


def _by_entry(statistic: Callable[[Array], Array], draws: Array) -> Array:
    """`statistic` takes (entries, chains, draws)."""
    result = np.full(draws.shape[2:], np.nan)
    varies = (draws != draws[:1, :1]).any(axis=(0, 1)) & ~np.isnan(draws).all(axis=(0, 1))
    if varies.any() and draws.shape[1] >= 4:
        entries = np.moveaxis(draws[:, :, varies], -1, 0)
        parts = np.array_split(entries, min(entries.size // _NUMBERS + 1, len(entries)))
        result[varies] = np.concatenate([statistic(np.ascontiguousarray(part)) for part in parts])
    return result


def _halved(entries: Array) -> Array:
    half = entries.shape[-1] // 2
    return np.concatenate([entries[..., :half], entries[..., -half:]], axis=1)


def _scale_reduction(entries: Array) -> Array:
    """Gelman and Rubin's (1992) potential scale reduction factor."""
    between, within = entries.mean(axis=2).var(axis=1, ddof=1), entries.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(between / within + 1 - 1 / entries.shape[2])


def _of_ranks(entries: Array) -> Array:
    """The worse of the bulk and the tails."""
    count = entries[0].size
    scores = special.ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))  # by twice the rank from 0
    with np.errstate(invalid="ignore"):
        folded = np.abs(entries - np.median(entries, axis=(1, 2), keepdims=True))
    return np.fmax(*(_scale_reduction(scores[_doubled_ranks(values)]) for values in (entries, folded)))


def _doubled_ranks(entries: Array) -> Array:
    """Within each entry, from 0. Ties, which every rejected proposal leaves, share their mean rank."""
    rows = entries.reshape(len(entries), -1)
    order = (np.argsort(rows) + np.arange(0, rows.size, rows.shape[1])[:, None]).ravel()
    ranked = rows.ravel()[order]
    is_first = np.append(True, ranked[1:] != ranked[:-1])
    is_first[:: rows.shape[1]] = True
    firsts = np.flatnonzero(is_first)
    counts, ranks = np.diff(firsts, append=rows.size), np.empty(rows.size, np.intp)
    ranks[order] = np.repeat(2 * (firsts % rows.shape[1]) + counts - 1, counts)
    return ranks.reshape(entries.shape)
