"""Drives the recursions over a problem: blocks of steps in turn, and pieces of the data on threads.

A piece that starts or stops inside a sequence takes a run-up from a guess. The guess is then checked against
the neighbour's result, and the sequence is redone whole unless they agree to rounding.
"""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.recursions.forward_backward import FILTERED, NOTHING, PREDICTED, backward, forward
from sojourn.kernels.recursions.log_space import log_backward, log_forward
from sojourn.kernels.recursions.viterbi import best_scores, trace_back
from sojourn.kernels.simd.state_vectors import padded
from sojourn.kernels.threads import in_parallel
from sojourn.model.chains.markov.matrices import Dynamics
from sojourn.model.likelihood.emission_likelihoods import EmissionLikelihoods
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.chunks import OVERLAP, Chunk, case_blocks, cut, whole
from sojourn.model.spec.layout import Tensors

SMOOTHED, COUNTS = 3, 4
__all__ = ["COUNTS", "FILTERED", "NOTHING", "PREDICTED", "SMOOTHED", "Pass", "best_path", "run_pass"]


@dataclass(frozen=True)
class Pass:
    """The result of `run_pass`."""

    log_likelihoods: Array  # by sequence, without the Jacobian; -inf for impossible data
    probabilities: Array  # (histories, steps), of the kind asked for
    slopes: Array  # for COUNTS, the derivative in each entry of each matrix
    dynamics: Dynamics
    needed_logs: bool = False  # if so, a probability that is 0 here may still matter later


def run_pass(problem: Problem, tensors: Tensors, keep: int) -> Pass:
    """Forward, and backward if `keep` is SMOOTHED or COUNTS."""
    dynamics = problem.dynamics(tensors)
    scaled = _ScaledPass(problem, EmissionLikelihoods(problem, tensors), dynamics, keep)
    # Each piece holds slopes of its own. And filtered values must not move at all when rows are added.
    too_large = keep == COUNTS and dynamics.padded.size > 1e6
    pieces = whole(problem.ends) if too_large else cut(problem.ends, inside=keep not in (FILTERED, PREDICTED))
    result = scaled.run(pieces)
    if result is None and any(piece.continues for piece in pieces):
        result = scaled.run(cut(problem.ends, inside=False))
    return result or _run_in_logs(problem, tensors, dynamics, keep, scaled.kept)


def _agree(guess: Array, result: Array) -> bool:
    """In proportion: over a long piece, rounding moves the sum of the smoothed probabilities by more than this."""
    return bool((np.abs(guess * (result.sum() / guess.sum()) - result) <= 1e-13 * result).all())


class _ScaledPass:
    def __init__(
        self, problem: Problem, evidence: EmissionLikelihoods, dynamics: Dynamics, keep: int
    ) -> None:
        self.evidence, self.dynamics, self.keep = evidence, dynamics, keep
        self.states, self.size = problem.histories, (0,) * problem.histories
        self.kept = np.empty((self.states, len(problem.steps) if keep else 0))
        self.remainders = np.empty(len(problem.ends))

    def run(self, pieces: list[Chunk]) -> Pass | None:
        """None if a guess was wrong, or if a probability was too small for a float."""
        try:
            scales, guesses, results = zip(*in_parallel(self._forward, pieces), strict=True)
        except FloatingPointError:
            return None
        if not all(_agree(guesses[k], results[k - 1]) for k, piece in enumerate(pieces) if piece.continues):
            return None
        slopes: tuple[Array, ...] = (self.dynamics.padded[:0],)
        if self.keep >= SMOOTHED:
            ahead = [
                self.kept[:, piece.stop : piece.stop + OVERLAP * piece.goes_on].copy() for piece in pieces
            ]
            slopes = tuple(in_parallel(lambda job: self._backward(*job), zip(pieces, ahead, strict=True)))
            for piece, guess in zip(pieces, ahead, strict=True):
                if piece.goes_on and not _agree(guess[:, 0], self.kept[:, piece.stop]):
                    return None
        summed = sum(slopes[1:], slopes[0])[..., : self.states]
        return Pass(sum(scales, np.log(self.remainders)), self.kept, summed, self.dynamics)

    def _forward(self, piece: Chunk) -> tuple[Array, Array, Array]:
        """The sequences' log scales, and the filtered probabilities just before the piece and at its end."""
        scales, carried = np.zeros(len(self.remainders)), np.zeros((self.states, 1))
        if piece.continues:
            carried += 1 / self.states
            self._filter(piece.start - OVERLAP, piece.start, carried, scales.copy(), NOTHING)
        guess = carried.copy()
        keep = FILTERED if self.keep >= SMOOTHED else self.keep
        self._filter(piece.start, piece.stop, carried, scales, keep)
        return scales, guess, carried

    def _filter(self, start: int, stop: int, carried: Array, scales: Array, keep: int) -> None:
        chain = (self.dynamics.padded, self.dynamics.which, self.dynamics.initial)
        for block in self.evidence.blocks(start, stop):
            if not forward(self.size, *block, *chain, carried, scales, self.remainders, keep, self.kept):
                raise FloatingPointError

    def _backward(self, piece: Chunk, ahead: Array) -> Array:
        """The piece's slopes. `ahead`, the filtered probabilities of its run-up, is smoothed in place."""
        chain, which = (self.dynamics.padded, self.dynamics.transposes), self.dynamics.which
        no_slopes = self.dynamics.padded[:0]
        slopes = padded(np.zeros(self.dynamics.matrices.shape)) if self.keep == COUNTS else no_slopes
        if piece.goes_on:
            backward(self.size, ahead, 0, np.array([OVERLAP]), *chain, which[piece.stop :], no_slopes)
            across = np.column_stack([self.kept[:, piece.stop - 1], ahead[:, 0]])
            backward(self.size, across, 0, np.array([2]), *chain, which[piece.stop - 1 :], slopes)
            self.kept[:, piece.stop - 1] = across[:, 0]
        backward(self.size, self.kept, piece.start, piece.ends, *chain, which, slopes)
        return slopes


def _run_in_logs(problem: Problem, tensors: Tensors, dynamics: Dynamics, keep: int, series: Array) -> Pass:
    ends, which, densities = problem.ends, dynamics.which, problem.densities(tensors)
    series = series if keep else np.empty((len(series), ends[-1]))
    for steps in case_blocks(ends[-1], len(series)):
        series[:, steps] = densities(steps)
    counts = np.zeros(dynamics.matrices.shape)
    if np.isnan(dynamics.initial).any() or not series.max() < np.inf:
        return Pass(np.full(len(ends), -np.inf), series * np.nan, counts, dynamics)
    predicted = np.empty_like(series)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        log_matrices = np.log(dynamics.matrices)
        log_likelihoods = log_forward(series, ends, log_matrices, which, np.log(dynamics.initial), predicted)
        if keep >= SMOOTHED:
            log_backward(series, ends, log_matrices, which, predicted, counts)
        slopes = np.where(dynamics.matrices > 1e-300, counts / dynamics.matrices, 0)
        kept = predicted if keep == PREDICTED else series
        np.exp(kept, out=kept)
        kept /= kept.sum(axis=0)  # logs far from zero have lost some digits
    return Pass(log_likelihoods, kept, slopes, dynamics, needed_logs=True)


def best_path(problem: Problem, tensors: Tensors) -> Array | None:
    """The Viterbi state of each step; None if a sequence is impossible."""
    dynamics, ends, histories = problem.dynamics(tensors), problem.ends, problem.histories
    evidence, moves = EmissionLikelihoods(problem, tensors, for_viterbi=True), dynamics.best_moves
    size = (0,) * histories
    scores, path = np.empty((histories, ends[-1])), np.empty(ends[-1], np.int64)

    def score(start: int, stop: int, carried: Array, kept: Array) -> Array:
        for block in evidence.blocks(start, stop):
            best_scores(size, *block, moves.matrices, dynamics.which, moves.initial, carried, kept)
        return carried.copy()

    def run(piece: Chunk) -> tuple[Array, Array]:
        """The scores just before the piece and at its end."""
        carried = np.zeros((histories, 1))
        guess = score(piece.start - OVERLAP * piece.continues, piece.start, carried, scores[:0])
        return guess, score(piece.start, piece.stop, carried, scores)

    def trace(piece: Chunk) -> bool:
        return trace_back(size, scores, piece.start, piece.ends, moves.transposes, dynamics.which, path)

    pieces, of_sequences = cut(ends, inside=True), cut(ends, inside=False)
    guesses, results = zip(*in_parallel(run, pieces), strict=True)
    if any(p.continues and not _rank_alike(guesses[k], results[k - 1]) for k, p in enumerate(pieces)):
        in_parallel(run, of_sequences)
    if not all(in_parallel(trace, of_sequences)):
        return None
    return path if histories == problem.spec.states else path % problem.spec.states


def _rank_alike(guess: Array, result: Array) -> bool:
    """Whether two sets of scores differ by a constant."""
    guess, result = (scores - max(scores.max(), -1e300) for scores in (guess, result))
    return np.allclose(guess, result, 0, 1e-9)
