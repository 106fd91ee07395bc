"""Drives the recursions over a problem: blocks of steps in turn, and pieces of the data on threads.

A piece that starts or stops inside a sequence takes a run-up from a guess. The guess is then checked against
the neighbour's result, and the sequence is redone whole unless they agree to rounding.
"""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.families.links import in_logs
from sojourn.kernels.forward_backward import FILTERED, NOTHING, PREDICTED, backward, forward
from sojourn.kernels.log_space import log_backward, log_forward
from sojourn.kernels.scaling import column_peaks, exponentiate
from sojourn.kernels.state_vectors import padded
from sojourn.kernels.threads import in_parallel
from sojourn.kernels.viterbi import best_scores, trace_back
from sojourn.model.chain import Dynamics
from sojourn.model.emission import Densities
from sojourn.model.layout import Tensors
from sojourn.model.lead_in import with_lead_in
from sojourn.model.pieces import RUN_UP, Piece, case_blocks, cut, whole
from sojourn.model.problem import Problem

SMOOTHED, COUNTS = 3, 4
__all__ = ["COUNTS", "FILTERED", "NOTHING", "PREDICTED", "SMOOTHED", "Pass", "best_path", "run_pass"]


@dataclass(frozen=True)
class Pass:
    """The result of `run_pass`."""

    log_likelihoods: Array  # by sequence, without the Jacobian; -inf for impossible data
    probabilities: Array  # (histories, steps), of the kind asked for
    slopes: Array  # for COUNTS, the derivative in each entry of each matrix
    dynamics: Dynamics


def run_pass(problem: Problem, tensors: Tensors, keep: int, dynamics: Dynamics | None = None) -> Pass:
    """Forward, and backward if `keep` is SMOOTHED or COUNTS."""
    dynamics = dynamics or problem.chain.dynamics(tensors)
    scaled = _ScaledPass(problem, problem.densities(tensors), dynamics, keep)
    # Each piece holds slopes of its own. And filtered values must not move at all when rows are added.
    too_large = keep == COUNTS and scaled.matrices.size > 1e6
    pieces = whole(problem.ends) if too_large else cut(problem.ends, inside=keep not in (FILTERED, PREDICTED))
    result = scaled.run(pieces)
    if result is None and any(piece.continues for piece in pieces):
        result = scaled.run(cut(problem.ends, inside=False))
    return result or _run_in_logs(problem, scaled.densities, dynamics, keep, scaled.kept)


def _agree(guess: Array, result: Array) -> bool:
    return bool((np.abs(guess - result) <= 1e-13 * result).all())


class _ScaledPass:
    def __init__(self, problem: Problem, densities: Densities, dynamics: Dynamics, keep: int) -> None:
        self.densities, self.dynamics, self.keep = densities, dynamics, keep
        self.ends, self.which, self.states = problem.ends, problem.chain.which, problem.chain.histories
        self.size, self.matrices = (0,) * self.states, padded(dynamics.matrices)
        self.transposes = padded(dynamics.matrices.transpose(0, 2, 1)) if keep >= SMOOTHED else None
        self.kept = np.empty((self.states, self.ends[-1] if keep else 0))

    def run(self, pieces: list[Piece]) -> Pass | None:
        """None if a guess was wrong, or if a probability was too small for a float."""
        try:
            totals, guesses, results = zip(*in_parallel(self._forward, pieces), strict=True)
        except FloatingPointError:
            return None
        if not all(_agree(guesses[k], results[k - 1]) for k, piece in enumerate(pieces) if piece.continues):
            return None
        slopes: tuple[Array, ...] = (self.matrices[:0],)
        if self.keep >= SMOOTHED:
            ahead = [
                self.kept[:, piece.stop : piece.stop + RUN_UP * piece.goes_on].copy() for piece in pieces
            ]
            slopes = tuple(in_parallel(lambda job: self._backward(*job), zip(pieces, ahead, strict=True)))
            for piece, guess in zip(pieces, ahead, strict=True):
                if piece.goes_on and not _agree(guess[:, 0], self.kept[:, piece.stop]):
                    return None
        summed = sum(slopes[1:], slopes[0])[..., : self.states]
        return Pass(sum(totals[1:], totals[0]), self.kept, summed, self.dynamics)

    def _forward(self, piece: Piece) -> tuple[Array, Array, Array]:
        """The log-likelihoods, and the filtered probabilities just before the piece and at its end."""
        totals, carried = np.zeros(len(self.ends)), np.full((self.states, 1), 1 / self.states)
        if piece.continues:
            self._filter(piece.start - RUN_UP, piece.start, carried, totals.copy(), NOTHING)
        guess = carried.copy()
        keep = FILTERED if self.keep >= SMOOTHED else self.keep
        self._filter(piece.start, piece.stop, carried, totals, keep)
        return totals, guess, carried

    def _filter(self, start: int, stop: int, carried: Array, totals: Array, keep: int) -> None:
        for steps in case_blocks(stop, self.states, start):
            block = self.densities(steps)
            peaks = column_peaks(block)
            exponentiate(block, peaks)
            place = (steps.start, self.ends.searchsorted(steps.start, "right"), self.ends)
            chain = (self.matrices, self.which, self.dynamics.initial)
            if not forward(self.size, block, peaks, *place, *chain, carried, totals, keep, self.kept):
                raise FloatingPointError

    def _backward(self, piece: Piece, ahead: Array) -> Array:
        """The piece's slopes. `ahead`, the filtered probabilities of its run-up, is smoothed in place."""
        no_slopes = self.matrices[:0]
        slopes = padded(np.zeros(self.dynamics.matrices.shape)) if self.keep == COUNTS else no_slopes
        chain = (self.matrices, self.transposes)
        if piece.goes_on:
            backward(self.size, ahead, 0, np.array([RUN_UP]), *chain, self.which[piece.stop :], no_slopes)
            across = np.column_stack([self.kept[:, piece.stop - 1], ahead[:, 0]])
            backward(self.size, across, 0, np.array([2]), *chain, self.which[piece.stop - 1 :], slopes)
            self.kept[:, piece.stop - 1] = across[:, 0]
        backward(self.size, self.kept, piece.start, piece.ends, *chain, self.which, slopes)
        return slopes


def _run_in_logs(
    problem: Problem, densities: Densities, dynamics: Dynamics, keep: int, series: Array
) -> Pass:
    ends, which = problem.ends, problem.chain.which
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
    return Pass(log_likelihoods, kept, slopes, dynamics)


def best_path(problem: Problem, tensors: Tensors) -> Array:
    """The Viterbi state of each step; -1 throughout a sequence that is impossible."""
    chain, ends, densities = problem.chain, problem.ends, problem.densities(tensors)
    dynamics = chain.dynamics(tensors)
    densities = with_lead_in(problem, dynamics, densities)
    size, log_matrices = (0,) * chain.histories, padded(chain.best_path_matrices(dynamics))
    log_initial = in_logs(dynamics.initial)
    scores, path = np.empty((chain.histories, ends[-1])), np.empty(ends[-1], np.int64)

    def score(start: int, stop: int, carried: Array, kept: Array) -> Array:
        """The last step's scores, relative to the best."""
        for steps in case_blocks(stop, chain.histories, start):
            block = densities(steps)
            place = (steps.start, ends.searchsorted(steps.start, "right"), ends, log_matrices, chain.which)
            best_scores(size, block, column_peaks(block), *place, log_initial, carried, kept)
        return carried - max(carried.max(), -1e300)

    def run(piece: Piece) -> tuple[Array, Array]:
        carried = np.zeros((chain.histories, 1))
        guess = score(piece.start - RUN_UP * piece.continues, piece.start, carried, scores[:0])
        return guess, score(piece.start, piece.stop, carried, scores)

    def trace(piece: Piece) -> None:
        trace_back(size, scores, piece.start, piece.ends, log_matrices, chain.which, path)

    pieces, of_sequences = cut(ends, inside=True), cut(ends, inside=False)
    guesses, results = zip(*in_parallel(run, pieces), strict=True)
    if any(
        p.continues and not np.allclose(guesses[k], results[k - 1], 0, 1e-9) for k, p in enumerate(pieces)
    ):
        in_parallel(run, of_sequences)
    in_parallel(trace, of_sequences)
    return path if chain.histories == chain.states else np.where(path < 0, path, path % chain.states)
