"""What is kept of each replication."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np

from sojourn.arrays import Array


@dataclass(frozen=True, eq=False)
class Records:
    """A row a replication of one scenario. A failed fit has a message, and NaN for its numbers."""

    replication: Array
    values: Array  # (replications, 3, entries): the estimate and its interval, matched to the truth
    converged: Array
    accuracy: Array  # the share of steps decoded rightly
    failure: Array  # text

    @classmethod
    def blank(cls, replications: Iterable[int], entries: int) -> "Records":
        numbers = np.fromiter(replications, np.int64)
        count = len(numbers)
        values, failure = np.full((count, 3, entries), np.nan), np.full(count, "", object)
        return cls(numbers, values, np.zeros(count, bool), np.full(count, np.nan), failure)

    @classmethod
    def joined(cls, parts: Iterable["Records"]) -> "Records":
        """In order of replication, each once."""
        parts = list(parts)
        whole = cls(*(np.concatenate([getattr(part, item.name) for part in parts]) for item in fields(cls)))
        return whole.take(np.unique(whole.replication, return_index=True)[1])

    def take(self, rows: Array) -> "Records":
        return Records(*(getattr(self, item.name)[rows] for item in fields(self)))

    @property
    def failed(self) -> Array:
        return self.failure != ""

    def __len__(self) -> int:
        return len(self.replication)
