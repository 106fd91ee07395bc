"""Drives the recursions over a problem: blocks of steps in turn, and stretches of sequences on threads."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.forward_backward import FILTERED, NOTHING, PREDICTED, backward, forward
from sojourn.kernels.log_space import log_backward, log_forward
from sojourn.kernels.scaling import column_peaks, exponentiate
from sojourn.kernels.state_vectors import padded
from sojourn.kernels.threads import in_parallel
from sojourn.kernels.viterbi import best_scores, trace_back
from sojourn.model.chain import Dynamics
from sojourn.model.emission import Densities
from sojourn.model.layout import Tensors
from sojourn.model.predictor import case_blocks
from sojourn.model.problem import Problem

SMOOTHED, COUNTS = 3, 4
__all__ = ["COUNTS", "FILTERED", "NOTHING", "PREDICTED", "SMOOTHED", "Pass", "best_path", "run_pass"]
_STEPS_PER_JOB = 40_000


@dataclass(frozen=True)
class Pass:
    """The result of `run_pass`."""

    log_likelihoods: Array  # by sequence, without the Jacobian; -inf for impossible data
    probabilities: Array  # (histories, steps), of the kind asked for
    slopes: Array  # for COUNTS, the derivative in each entry of each matrix
    dynamics: Dynamics


def _stretches(ends: Array, most: int = 16) -> list[tuple[int, int, int]]:
    """Runs of whole sequences as (first step, first sequence, last + 1).

    They depend on the data alone, so sums run in the same order with any number of threads.
    """
    count = min(most, len(ends), ends[-1] // _STEPS_PER_JOB)
    if count < 2:
        return [(0, 0, len(ends))]
    cuts = [0, *np.unique(np.searchsorted(ends, np.arange(1, count + 1) * ends[-1] // count) + 1).tolist()]
    return [(int(ends[low - 1]) if low else 0, low, high) for low, high in pairwise(cuts)]


def run_pass(problem: Problem, tensors: Tensors, keep: int, dynamics: Dynamics | None = None) -> Pass:
    """Forward, and backward if `keep` is SMOOTHED or COUNTS."""
    dynamics = dynamics or problem.chain.dynamics(tensors)
    densities, ends, which = problem.densities(tensors), problem.ends, problem.chain.which
    states = problem.chain.histories
    size, matrices = (0,) * states, padded(dynamics.matrices)
    transposes = padded(dynamics.matrices.transpose(0, 2, 1)) if keep >= SMOOTHED else matrices
    log_likelihoods = np.zeros(len(ends))
    kept = np.empty((states, ends[-1] if keep else 0))
    forward_keeps = FILTERED if keep >= SMOOTHED else keep

    def run(stretch: tuple[int, int, int]) -> Array | None:
        start, low, high = stretch
        carried = np.zeros((states, 1))
        for steps in case_blocks(ends[high - 1], states, start):
            block = densities(steps)
            peaks = column_peaks(block)
            exponentiate(block, peaks)
            sequence = ends.searchsorted(steps.start, "right")
            place = (steps.start, sequence, ends, matrices, which, dynamics.initial)
            if not forward(size, block, peaks, *place, carried, log_likelihoods, forward_keeps, kept):
                return None
        slopes = padded(np.zeros(dynamics.matrices.shape)) if keep == COUNTS else matrices[:0]
        if keep >= SMOOTHED:
            backward(size, kept, start, ends[low:high], matrices, transposes, which, slopes)
        return slopes[..., :states]

    jobs = _stretches(ends, 16 if matrices.size < 1e6 else 1)  # each job holds slopes of its own
    parts = [part for part in in_parallel(run, jobs) if part is not None]
    if len(parts) < len(jobs):
        return _run_in_logs(problem, densities, dynamics, keep, kept)
    return Pass(log_likelihoods, kept, sum(parts[1:], parts[0]), dynamics)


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
    return Pass(log_likelihoods, np.exp(kept, out=kept), slopes, dynamics)


def best_path(problem: Problem, tensors: Tensors) -> Array:
    """The Viterbi state of each step; -1 throughout a sequence that is impossible."""
    chain, ends, densities = problem.chain, problem.ends, problem.densities(tensors)
    dynamics = chain.dynamics(tensors)
    size, log_matrices = (0,) * chain.histories, padded(chain.best_path_matrices(dynamics))
    with np.errstate(divide="ignore"):
        log_initial = np.log(dynamics.initial)
    scores, path = np.empty((chain.histories, ends[-1])), np.empty(ends[-1], np.int64)

    def run(stretch: tuple[int, int, int]) -> None:
        start, low, high = stretch
        for steps in case_blocks(ends[high - 1], chain.histories, start):
            block = densities(steps)
            place = (steps.start, ends.searchsorted(steps.start, "right"), ends, log_matrices, chain.which)
            best_scores(size, block, column_peaks(block), *place, log_initial, scores)
        trace_back(size, scores, start, ends[low:high], log_matrices, chain.which, path)

    in_parallel(run, _stretches(ends))
    return path if chain.histories == chain.states else np.where(path < 0, path, path % chain.states)
