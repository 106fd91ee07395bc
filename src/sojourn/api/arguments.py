"""Arguments that many public methods share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, whole_number
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.tables.frames import Concatenated

Lengths = Sequence[int] | Array | None
Decoding = Literal["viterbi", "local"]
Terms = Literal["step", "sequence"]
Criterion = Literal["aic", "bic", "icl"]


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise SojournError(
            f"seed must be a whole number that is not negative, or None, not {seed!r}."
        ) from error


def with_lengths(data: Any, lengths: Any, *specs: Spec) -> Any:
    """The data, as sequences of these lengths if there are any."""
    if lengths is None:
        return data
    if data is None:
        raise SojournError("lengths= divides the data into sequences, so pass the data too.")
    for name in (name for spec in specs for name in spec.sequence):
        raise SojournError(f"The model tells sequences apart by the column {name!r}, so leave lengths= out.")
    return Concatenated(data, checked_lengths(lengths))


def checked_lengths(lengths: Any) -> Array:
    """The rows of each sequence, as int64."""
    counts: Any = lengths if np.iterable(lengths) and not isinstance(lengths, set | Mapping) else []
    counts = counts if isinstance(counts, np.ndarray) else list(counts)
    if not len(counts):
        raise SojournError(
            f"lengths must list the rows of each sequence, as [100, 250], not {lengths!r:.60}."
        )
    # Thousands of sequences take longer to check one by one than to score.
    if isinstance(counts, list) and set(map(type, counts)) == {int}:
        counts = np.array(counts)
    is_whole = isinstance(counts, np.ndarray) and counts.dtype.kind in "iu" and counts.ndim == 1
    for count in (counts.min().item(), counts.max().item()) if is_whole else counts:
        whole_number("Each of lengths", count, most=2**40)
    return np.array(counts, np.int64)
