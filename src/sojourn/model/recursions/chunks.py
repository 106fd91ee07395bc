"""Where to cut the steps: into chunks that threads share, and into blocks that stay in cache."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.threads import in_parallel

Result = TypeVar("Result")
OVERLAP = 600  # steps in which a recursion usually forgets where it began, to the last digit
_LEAST_STEPS = 32_000  # in a chunk, so that its overlap and its thread cost a few percent
_MOST_CHUNKS = 16  # enough to balance the cores of one machine
_LEAST_BLOCKS = 8  # fewer do not repay the start of threads
_MOST_UNSUMMED = 2_000_000  # numbers that blocks may hold before they are added up


class Chunk(NamedTuple):
    start: int
    stop: int
    ends: Array  # of its sequences; the last is `stop` even if that sequence goes on
    continues: bool  # whether it starts inside a sequence
    goes_on: bool  # whether it stops inside one


def whole(ends: Array) -> list[Chunk]:
    return [Chunk(0, int(ends[-1]), ends, False, False)]


def cut(ends: Array, inside: bool) -> list[Chunk]:
    """Chunks of about equal size: of whole sequences or, if `inside`, also of parts of long ones.

    They depend on the data alone, so sums run in the same order with any number of threads.
    """
    total = int(ends[-1])
    if total < 2 * _LEAST_STEPS:
        return whole(ends)
    count = min(1 << (total // _LEAST_STEPS).bit_length() - 1, _MOST_CHUNKS)
    is_inside = {0: False, total: False}
    for place in range(total // count, total - count, total // count):
        after = int(ends.searchsorted(place))
        either_side = int(ends[after]), int(ends[after - 1]) if after else 0
        nearest = min(either_side, key=lambda end: abs(end - place))
        keep = inside and abs(nearest - place) > OVERLAP
        is_inside[place if keep else nearest] = keep
    chunks = []
    for start, stop in pairwise(sorted(is_inside)):
        within = ends[ends.searchsorted(start, "right") : ends.searchsorted(stop)]
        chunks.append(Chunk(start, stop, np.append(within, stop), is_inside[start], is_inside[stop]))
    return chunks


def sum_chunks(terms: Callable[[Array], Sequence[Array]], bounds: Array) -> Sequence[Array]:
    """`terms(bounds)`, which are sums over each group of steps. Threads share a lone group that is long."""
    if len(bounds) > 2 or bounds[1] < 2 * _LEAST_STEPS:
        return terms(bounds)
    parts = in_parallel(lambda chunk: terms(np.array(chunk[:2])), cut(bounds[1:], inside=True))
    return [np.sum(same, axis=0) for same in zip(*parts, strict=True)]


def case_blocks(count: int, height: int, start: int = 0) -> list[slice]:
    """Slices from `start` to `count`, short enough for arrays of this height to stay in cache."""
    # Not a power of two: rows that far apart would compete for the same cache lines.
    length = max(50_000 // height, 500) // 16 * 16 + 8
    return [slice(low, min(low + length, count)) for low in range(start, count, length)]


def each_block(function: Callable[[slice], Result], blocks: list[slice]) -> list[Result]:
    """The results in order, on threads if the blocks are many. Floating-point errors pass in silence."""
    quiet = np.errstate(all="ignore")(function)
    return list(map(quiet, blocks)) if len(blocks) < _LEAST_BLOCKS else in_parallel(quiet, blocks)


def sum_blocks(terms: Callable[[slice], list[Array]], blocks: list[slice], sums: list[Array]) -> list[Array]:
    """Add each block's terms to `sums`, in an order that does not depend on the threads."""
    at_once = max(_MOST_UNSUMMED // sum(total.size for total in sums), 1)
    for start in range(0, len(blocks), at_once):
        for parts in each_block(terms, blocks[start : start + at_once]):
            for total, part in zip(sums, parts, strict=True):
                total += part
    return sums
