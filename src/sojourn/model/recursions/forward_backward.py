"""The forward-backward algorithm, with scaling (Baum et al., 1970; Rabiner, 1989).

Threads share the steps in chunks. A chunk that starts or stops inside a sequence runs through an overlap from a
guess. The guess is then checked against the neighbour's result, and the sequence is redone whole unless they agree
to rounding. If a reachable state becomes too unlikely for a float, everything is redone in logs.

The loops are in `kernels/recursions/forward_backward.py`, and those in logs in `kernels/recursions/log_space.py`.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.recursions.forward_backward import FILTERED, NOTHING, PREDICTED, ForwardOutput
from sojourn.kernels.threads import in_parallel
from sojourn.model.recursions.chunks import OVERLAP, Chunk, cut, whole
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods
from sojourn.model.recursions.operator import TransitionOperator

# What to keep: NOTHING but the likelihood, probabilities of one kind, or smoothed ones and the adjoint.
SMOOTHED, COUNTS = 3, 4
__all__ = [
    "COUNTS",
    "FILTERED",
    "NOTHING",
    "PREDICTED",
    "SMOOTHED",
    "Pass",
    "forward_backward",
    "log_filter",
    "scaled_only",
]

_MOST_ADJOINT = 1e6  # numbers; each chunk holds an adjoint of its own
_AGREEMENT = 1e-13  # relative; a few hundred roundings


@dataclass(frozen=True)
class Pass:
    """The result of one forward or forward-backward pass."""

    log_likelihoods: Array  # by sequence; -inf for impossible data
    probabilities: Array  # (expanded states, steps), of the kind asked for
    operator: TransitionOperator
    adjoint: Array | None = None  # for COUNTS; a move's probability times its adjoint is its expected count
    needed_logs: bool = False  # if so, a probability that is 0 here may still matter later


def forward_backward(
    operator: TransitionOperator, emissions: EmissionLikelihoods, keep: int, frequencies: Array | None = None
) -> Pass:
    """Forward, and backward if `keep` is SMOOTHED or COUNTS.

    `frequencies` say how many times each sequence counts, in its log-likelihood and in all that is smoothed.
    """
    scaled, ends = _ScaledPass(operator, emissions, keep, frequencies), emissions.ends
    # Filtered values must not move at all when rows are added, so they are never guessed.
    chunks = cut(ends, inside=keep not in (FILTERED, PREDICTED) and frequencies is None)
    if len(chunks) > 1 and keep == COUNTS and operator.new_adjoint().size > _MOST_ADJOINT:
        chunks = whole(ends)
    result = scaled.run(chunks)
    if result is None and any(chunk.continues for chunk in chunks):
        result = scaled.run(cut(ends, inside=False))
    return result or _in_logs(operator, emissions, keep, frequencies, scaled.kept)


def scaled_only(
    operator: TransitionOperator, emissions: EmissionLikelihoods, keep: int, frequencies: Array | None
) -> Pass:
    """Never in logs, so that one odd sequence costs the others nothing. It is for ranking starts.

    A path that becomes too unlikely for a float is lost. A sequence that fails has a likelihood that is not finite.
    """
    result = _ScaledPass(operator, emissions, keep, frequencies, may_underflow=True).run(
        whole(emissions.ends)
    )
    assert result is not None
    return result


def log_filter(operator: TransitionOperator, emissions: EmissionLikelihoods) -> Array:
    """Log filtered probabilities, which keep a state that is too unlikely for a float. NaN once data are impossible."""
    series = emissions.in_logs()
    operator.log_forward(series, emissions.ends, np.empty_like(series))
    return series


def _agree(guess: Array, result: Array) -> bool:
    """In proportion: over a long chunk, rounding moves the sum of the smoothed probabilities by more than this."""
    return bool((np.abs(guess * (result.sum() / guess.sum()) - result) <= _AGREEMENT * result).all())


class _ScaledPass:
    def __init__(
        self,
        operator: TransitionOperator,
        emissions: EmissionLikelihoods,
        keep: int,
        frequencies: Array | None,
        may_underflow: bool = False,
    ) -> None:
        self.operator, self.emissions, self.keep = operator, emissions, keep
        self.frequencies, self.may_underflow = frequencies, may_underflow
        self.kept = np.empty((emissions.size, emissions.ends[-1] if keep else 0))
        self.remainders = np.empty(len(emissions.ends))

    def run(self, chunks: list[Chunk]) -> Pass | None:
        """None if a guess was wrong, or if a probability was too small for a float."""
        try:
            scales, guesses, results = zip(*in_parallel(self._forward, chunks), strict=True)
        except FloatingPointError:
            return None
        if not all(_agree(guesses[k], results[k - 1]) for k, chunk in enumerate(chunks) if chunk.continues):
            return None
        adjoint, log_likelihoods = None, sum(scales, np.log(self.remainders))
        if self.frequencies is not None:
            log_likelihoods *= self.frequencies
        if self.keep >= SMOOTHED:
            if self.frequencies is not None:  # the backward recursion is linear in each sequence's last step
                self.kept[:, self.emissions.ends - 1] *= self.frequencies
            ahead = [
                self.kept[:, chunk.stop : chunk.stop + OVERLAP * chunk.goes_on].copy() for chunk in chunks
            ]
            adjoints = in_parallel(lambda job: self._backward(*job), zip(chunks, ahead, strict=True))
            for chunk, guess in zip(chunks, ahead, strict=True):
                if chunk.goes_on and not _agree(guess[:, 0], self.kept[:, chunk.stop]):
                    return None
            adjoint = functools.reduce(np.add, adjoints) if self.keep == COUNTS else None
        return Pass(log_likelihoods, self.kept, self.operator, adjoint)

    def _forward(self, chunk: Chunk) -> tuple[Array, Array, Array]:
        """The sequences' log scales, and the filtered probabilities just before the chunk and at its end."""
        scales, carried = np.zeros(len(self.remainders)), np.zeros((len(self.kept), 1))
        if chunk.continues:
            carried += 1 / len(carried)
            self._filter(chunk.start - OVERLAP, chunk.start, carried, scales.copy(), NOTHING)
        guess = carried.copy()
        keep = FILTERED if self.keep >= SMOOTHED else self.keep
        self._filter(chunk.start, chunk.stop, carried, scales, keep)
        return scales, guess, carried

    def _filter(self, start: int, stop: int, carried: Array, scales: Array, keep: int) -> None:
        out = ForwardOutput(carried, scales, self.remainders, keep, self.kept)
        for block in self.emissions.blocks(start, stop):
            if not self.operator.forward(block, out) and not self.may_underflow:
                raise FloatingPointError

    def _backward(self, chunk: Chunk, ahead: Array) -> Any:
        """The chunk's adjoint. `ahead`, the filtered probabilities of its overlap, is smoothed in place."""
        operator = self.operator
        adjoint = operator.new_adjoint() if self.keep == COUNTS else None
        if chunk.goes_on:
            operator.backward(ahead, 0, np.array([OVERLAP]), None, chunk.stop)
            across = np.column_stack([self.kept[:, chunk.stop - 1], ahead[:, 0]])
            operator.backward(across, 0, np.array([2]), adjoint, chunk.stop - 1)
            self.kept[:, chunk.stop - 1] = across[:, 0]
        operator.backward(self.kept, chunk.start, chunk.ends, adjoint)
        return adjoint


def _in_logs(
    operator: TransitionOperator,
    emissions: EmissionLikelihoods,
    keep: int,
    frequencies: Array | None,
    buffer: Array,
) -> Pass:
    ends, series = emissions.ends, emissions.in_logs(buffer if keep else None)
    if np.isnan(operator.initial).any() or not series.max() < np.inf:
        return Pass(np.full(len(ends), -np.inf), series * np.nan, operator, operator.new_adjoint())
    predicted = np.empty_like(series)
    with np.errstate(all="ignore"):
        log_likelihoods = operator.log_forward(series, ends, predicted)
        if frequencies is not None:
            log_likelihoods *= frequencies
            series[:, ends - 1] += np.log(frequencies)
        adjoint = operator.log_backward(series, ends, predicted) if keep >= SMOOTHED else None
        kept = predicted if keep == PREDICTED else series
        np.exp(kept, out=kept)
        kept /= kept.sum(axis=0)  # logs far from zero have lost some digits
        if frequencies is not None and keep >= SMOOTHED:
            kept *= frequencies.repeat(np.diff(ends, prepend=0))
    return Pass(log_likelihoods, kept, operator, adjoint, needed_logs=True)
