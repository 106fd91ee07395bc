"""Spans: the runs of steps between two held rows, each of which is sampled and tallied while it is in cache.

A span begins on a word. A folded chain's may run past the last step and on from the first, in the next lane. Any
other chain has one span of all its steps, and holds nothing.
"""

from typing import Any

import numpy as np

from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.gibbs.densities import States
from sojourn.kernels.gibbs.records import Work
from sojourn.kernels.gibbs.weights import const
from sojourn.kernels.simd.lanes import fill, load, store
from sojourn.kernels.simd.vector import select

Span = tuple[int, int]  # its first step, and its length


@bare_inlined
def legs(span: Span, work: Work) -> Any:
    """The span's steps before and after it changes lanes: each leg's first step, its end, and its first row."""
    turn = min(span[1], 32 * len(work.path) - span[0])
    return (span[0], span[0] + turn, 0), (0, span[1] - turn, turn)


@bare_helper
def hold_states(work: Work, step: int) -> None:
    """Set `work.held` from the path just before this step. Until there is a path, it rules nothing out."""
    word, taken = (step // 32 - 1) % len(work.path), fill(np.uint32(0))
    for state in range(len(work.held)):
        taken |= load(work.path, (word, state))
    for state in range(len(work.held)):
        others = (taken ^ load(work.path, (word, state))) >> 31
        is_open = (others & np.uint32(work.is_folded)) == 0
        store(work.held, (state,), select(is_open, const(work.held, 1.0), const(work.held, 0.0)))


@bare_inlined
def read_held(states: States, work: Work, weights: Any) -> None:
    for state in range(len(states)):
        weights[state] = load(work.held, (state,))
