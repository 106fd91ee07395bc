"""The readings of a meter or a price, whose differences are modelled, on a coarser grid."""

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.timegrid.steps import Column
from sojourn.timegrid.times.stamps import Stamps


def last_readings(
    name: str, column: Column, rising: bool, groups: Array, stamps: Stamps, left: Array | None
) -> Array:
    """The last value in each run of rows in one step. `left` is the time from each row to the end of its bin.

    Where the readings stop early in a step, it has none, as its difference would span another length of time.
    """
    values = np.asarray(column)
    present = np.flatnonzero(~np.isnan(values))
    follows = (np.diff(groups[present]) <= 1) & (np.diff(stamps.owners[present]) == 0)
    for k in np.flatnonzero(follows & (np.diff(values[present]) < 0) & rising)[:1]:
        raise SojournError(
            f"{name!r} falls from {values[present[k]]:.10g} to {values[present[k + 1]]:.10g} in "
            f"{stamps.rows.name(present[k + 1])}, but its family takes no negative difference. If the meter was "
            "reset, mark all readings of that step as missing."
        )
    last = present[np.diff(groups[present], append=-1) != 0]
    if left is not None and follows.any():
        # Nearly the longest wait, so that a weekend is a usual one.
        last = last[left[last] <= 1.5 * np.quantile(np.diff(stamps.ticks[present])[follows], 0.9)]
    result = np.full(groups[-1] + 1, np.nan)
    result[groups[last]] = values[last]
    return result[np.unique(groups)]
