"""What the families of counts have in common."""

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family


class Counts(Family, listed=False):
    kind = "count"
    support = "a whole number that is not negative"

    def in_support(self, y: Array) -> Array:
        return (y >= 0) & (y == np.floor(y))


def times_log(count: Array, value: Array) -> Array:
    """count · log(value), and 0 for a count of 0."""
    logs = np.log(value)
    return count * logs if logs.min(initial=0) > -np.inf else np.where(count > 0, count * logs, 0 * value)
