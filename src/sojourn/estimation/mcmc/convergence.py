"""R-hat and effective sample size, for draws of (chains, draws, ...). NaN for what never varies."""

from typing import Any

import numpy as np

from sojourn.arrays import Array


def r_hat(draws: Array, method: str = "rank") -> Array:
    """One chain is judged by its halves. `method="split"` skips the ranks, and is thirty times as fast."""
    if len(draws) == 1:
        draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1, *draws.shape[2:])
    return _by_entry("rhat", draws, method)


def effective_size(draws: Array) -> Array:
    """In the bulk of the distribution."""
    return _by_entry("ess", draws, "bulk")


def _by_entry(statistic: str, draws: Array, method: str) -> Any:
    from arviz_stats.base import array_stats

    result = np.full(draws.shape[2:], np.nan)
    varies = (draws != draws[:1, :1]).any(axis=(0, 1))
    if varies.any() and draws.shape[1] >= 4:
        entries = np.moveaxis(draws[:, :, varies], -1, 0)
        result[varies] = getattr(array_stats, statistic)(np.ascontiguousarray(entries), method=method)
    return result
