"""The Viterbi algorithm: the most probable path of states (Viterbi, 1967).

Its loops are in `kernels/recursions/viterbi.py`. Threads share the steps in chunks with an overlap, as in the
forward-backward algorithm.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.threads import in_parallel
from sojourn.model.recursions.chunks import OVERLAP, Chunk, cut
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods
from sojourn.model.recursions.operator import TransitionOperator


def viterbi(operator: TransitionOperator, emissions: EmissionLikelihoods) -> Array | None:
    """The expanded state of each step; None if a sequence is impossible."""
    ends = emissions.ends
    scores, path = np.empty((operator.size, ends[-1])), np.empty(ends[-1], np.int64)

    def score(start: int, stop: int, carried: Array, kept: Array) -> Array:
        for block in emissions.blocks(start, stop, in_logs=True):
            operator.best_scores(block, carried, kept)
        return carried.copy()

    def run(chunk: Chunk) -> tuple[Array, Array]:
        """The scores just before the chunk and at its end."""
        carried = np.zeros((operator.size, 1))
        guess = score(chunk.start - OVERLAP * chunk.continues, chunk.start, carried, scores[:0])
        return guess, score(chunk.start, chunk.stop, carried, scores)

    chunks, of_sequences = cut(ends, inside=True), cut(ends, inside=False)
    guesses, results = zip(*in_parallel(run, chunks), strict=True)
    if any(c.continues and not _rank_alike(guesses[k], results[k - 1]) for k, c in enumerate(chunks)):
        in_parallel(run, of_sequences)
    traced = in_parallel(
        lambda chunk: operator.trace_back(scores, chunk.start, chunk.ends, path), of_sequences
    )
    return path if all(traced) else None


def _rank_alike(guess: Array, result: Array) -> bool:
    """Whether two sets of scores differ by a constant."""
    guess, result = (scores - max(scores.max(), -1e300) for scores in (guess, result))
    return np.allclose(guess, result, 0, 1e-9)
