"""The E-step and the M-step of the Baum-Welch (EM) algorithm (Baum et al., 1970).

The E-step is one forward-backward pass. By Fisher's identity its expected counts also give the exact gradient of
the log-likelihood, so the optimiser, standard errors, Laplace's approximation and Hamiltonian steps all start here.
"""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.block import Tensors
from sojourn.model.parameters.information import Information
from sojourn.model.recursions.forward_backward import COUNTS, forward_backward, scaled_only


class EStep:
    """Expected counts at one set of internal coefficients, and what follows from them.

    Extreme coefficients, which an optimiser may try, give a log-likelihood of -inf, never an error or a warning.
    A transformed response such as log(y) is scored on that scale. Adding `Problem.log_jacobian`, which no parameter
    changes, gives the log-likelihood of y as recorded.
    """

    def __init__(self, problem: Problem, tensors: Tensors) -> None:
        self.problem, self.tensors = problem, tensors
        with np.errstate(all="ignore"):
            at = problem.chain_at(tensors)
            run_pass = forward_backward if problem.runs == 1 else scaled_only
            result = run_pass(at.operator, problem.emission_likelihoods(tensors), COUNTS, problem.frequencies)
        self.log_likelihoods = result.log_likelihoods  # by sequence
        self.log_likelihood = float(self.log_likelihoods.sum())
        smoothed = problem.layout.chain.to_states(result.probabilities)
        self.weights = smoothed.reshape(-1, len(problem.steps))  # (states, steps)
        self.chain = problem.chain.expected_moves(at, result)

    @property
    def by_run(self) -> Array:
        """The log-likelihood of each run of a stack."""
        return self.log_likelihoods.reshape(self.problem.runs, -1).sum(axis=1)

    @cached_property
    def gradient(self) -> Array:
        """In the flat vector; a row for each sequence if the problem is per sequence."""
        with np.errstate(all="ignore"):
            gradients = self.chain.gradient()
            for emission in self.problem.emissions:
                gradients |= emission.gradient(self.tensors, self.weights)
        flat = self.problem.layout.pack_gradient(gradients)
        return flat if self.problem.per_sequence else flat[0]

    @property
    def moves(self) -> Array:
        """The expected count of each move, (from, to)."""
        return self.problem.layout.chain.between_states(self.chain.counts.sum(axis=-1))

    def information(self) -> list[Information]:
        """That of the complete data, in which the states are known."""
        with np.errstate(all="ignore"):
            parts = self.chain.information()
            for emission in self.problem.emissions:
                parts += emission.information(self.tensors, self.weights)
        return parts

    def update(self, prior: float = 0.0, hold_terms: bool = False, floor: float = 0.0) -> Tensors:
        """The coefficients after the M-step. `prior` is added to the expected count of each move.

        With `hold_terms`, the chain takes a cheap step that moves only its intercepts. `floor` is added to each
        state's weight at each step, so that one with no value of a column stays finite.
        """
        with np.errstate(all="ignore"):
            tensors = self.tensors | self.chain.m_step(self.tensors, prior, hold_terms)
            weights = self.weights + floor if floor else self.weights
            for emission in self.problem.emissions:
                tensors |= emission.update(self.tensors, weights)
        return tensors


def evaluate(problem: Problem, coefficients: Array) -> EStep:
    """At a flat vector; or, if the problem is per sequence, at one for each sequence."""
    return EStep(problem, problem.layout.unpack(coefficients))
