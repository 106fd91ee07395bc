"""The textbook's algorithms on arrays, for emissions that are computed elsewhere.

All take `(initial, transitions, log_likelihoods, lengths=None)`, as `forward` describes them, and compute in float64.

Examples
--------
The examples of the functions go on from these lines.

>>> import numpy as np
>>> from sojourn.algorithms import forward, forward_backward, sample_paths, viterbi
>>> initial, transitions = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
>>> log_likelihoods = np.log([[0.9, 0.1], [0.4, 0.6], [0.01, 0.99]])
"""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from sojourn.algorithms import passes
from sojourn.algorithms.arguments import Arguments
from sojourn.api.arguments import Lengths, generator
from sojourn.arrays import Array, Seed
from sojourn.errors import whole_number

__all__ = ["Filtered", "Smoothed", "forward", "forward_backward", "sample_paths", "viterbi"]


class Filtered(NamedTuple):
    """The result of `forward`."""

    log_likelihood: Any
    filtered: Array


class Smoothed(NamedTuple):
    """The result of `forward_backward`."""

    log_likelihood: Any
    smoothed: Array
    transition_counts: Array


def forward(
    initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike, lengths: Lengths = None
) -> Filtered:
    """The forward algorithm: the log-likelihood, and the probabilities of the states given the past.

    Parameters
    ----------
    initial : array_like, (states,) or (sequences, states)
        The probabilities of the first state.
    transitions : array_like, (states, states) or (moves or steps, states, states)
        P(column state at t | row state at t - 1). If they vary, give a matrix for each move, of which a sequence
        has one fewer than steps. Or give one for each step: it leads *into* that step, so a first step's is unused.
    log_likelihoods : array_like, (steps, states) or (sequences, steps, states)
        log p(observation | state), which may be -inf. A missing observation is a row of 0. With an axis of
        sequences, varying `transitions` have it too.
    lengths : list of int, optional
        The number of steps in each sequence, if several follow one another.

    Returns
    -------
    log_likelihood : float or ndarray, (sequences,)
        By sequence if there are `lengths` or an axis of sequences. It is -inf for impossible data.
    filtered : ndarray, shaped as `log_likelihoods`
        P(state at t | observations up to t). It is NaN from an impossible observation to the end of its sequence.

    Examples
    --------
    >>> log_likelihood, filtered = forward(initial, transitions, log_likelihoods)
    >>> round(log_likelihood, 3), filtered[:, 1].round(2)
    (-2.84, array([0.1 , 0.24, 0.97]))
    """
    given = Arguments(initial, transitions, log_likelihoods, lengths)
    totals, filtered = passes.filtered(given)
    return Filtered(totals.item() if given.is_single else totals, given.as_given(filtered))


def forward_backward(
    initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike, lengths: Lengths = None
) -> Smoothed:
    """The forward-backward algorithm, which is the E-step of EM. It refuses impossible data.

    Parameters
    ----------
    initial, transitions, log_likelihoods, lengths
        As for `forward`.

    Returns
    -------
    log_likelihood : float or ndarray, (sequences,)
        As from `forward`.
    smoothed : ndarray, shaped as `log_likelihoods`
        P(state at t | the whole sequence), which is also the log-likelihood's gradient in `log_likelihoods`.
    transition_counts : ndarray, shaped as `transitions`
        The expected number of each move, which is also the gradient in the logs of `transitions`.

    Examples
    --------
    >>> result = forward_backward(initial, transitions, log_likelihoods)
    >>> result.smoothed[:, 1].round(2), result.transition_counts.sum().round()
    (array([0.33, 0.69, 0.97]), np.float64(2.0))
    """
    given = Arguments(initial, transitions, log_likelihoods, lengths)
    totals, smoothed, counts = passes.smoothed(given)
    counts = counts[0] if given.transitions.ndim == 2 else counts.reshape(given.transitions.shape)
    return Smoothed(totals.item() if given.is_single else totals, given.as_given(smoothed), counts)


def viterbi(
    initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike, lengths: Lengths = None
) -> Array:
    """Viterbi's algorithm: the most probable path of states. It refuses impossible data.

    Parameters
    ----------
    initial, transitions, log_likelihoods, lengths
        As for `forward`.

    Returns
    -------
    ndarray of int, (steps,) or (sequences, steps)
        Shaped as `log_likelihoods` without its axis of states. A tie goes to the lower state.

    Examples
    --------
    >>> viterbi(initial, transitions, log_likelihoods)
    array([0, 1, 1])
    """
    given = Arguments(initial, transitions, log_likelihoods, lengths)
    return given.as_given(passes.best_path(given))


def sample_paths(
    initial: ArrayLike,
    transitions: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: Lengths = None,
    *,
    count: int = 1,
    seed: Seed = None,
) -> Array:
    """Forward filtering and backward sampling: paths drawn given the data. It refuses impossible data.

    Parameters
    ----------
    initial, transitions, log_likelihoods, lengths
        As for `forward`.
    count : int
        How many paths to draw.
    seed : int, Generator or None
        For the random numbers. In a loop pass one Generator, as making it takes longer than a short path.

    Returns
    -------
    ndarray of int, (count, steps) or (count, sequences, steps)
        Independent draws from P(path | observations).

    Examples
    --------
    >>> sample_paths(initial, transitions, log_likelihoods, count=10_000, seed=0).mean(axis=0).round(1)
    array([0.3, 0.7, 1. ])
    """
    given, count = Arguments(initial, transitions, log_likelihoods, lengths), whole_number("count", count)
    return passes.sampled_paths(given, count, generator(seed)).reshape(count, *given.shape[:-1])
