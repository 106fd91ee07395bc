"""The log-likelihood with its exact gradient, and EM's update, from one forward-backward pass."""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.model.chains.markov.matrices import by_state
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.information import Information
from sojourn.model.recursions.forward_backward import COUNTS, run_pass
from sojourn.model.spec.layout import Tensors


class EStep:
    """Expected counts at one set of internal coefficients, and what follows from them.

    Wild coefficients give a log-likelihood of -inf, never an error or a warning.
    """

    def __init__(self, problem: Problem, tensors: Tensors) -> None:
        self.problem, self.tensors = problem, tensors
        with np.errstate(all="ignore"):
            result = run_pass(problem, tensors, COUNTS)
        self.log_likelihoods = result.log_likelihoods  # by sequence, without the Jacobian
        self.log_likelihood = float(self.log_likelihoods.sum())
        self.weights = by_state(result.probabilities, problem.spec.states)  # smoothed, (states, steps)
        first = problem.chain.first_counts(result.dynamics, result.probabilities)
        self._chain_counts = (result.dynamics, result.slopes, first)

    @cached_property
    def gradient(self) -> Array:
        """In the flat vector, by Fisher's identity; a row for each sequence if the problem is per sequence."""
        with np.errstate(all="ignore"):
            gradients = self.problem.chain.gradient(*self._chain_counts)
            for emission in self.problem.emissions:
                gradients |= emission.gradient(self.tensors, self.weights)
        flat = self.problem.layout.pack_gradient(gradients)
        return flat if self.problem.per_sequence else flat[0]

    @property
    def moves(self) -> Array:
        """The expected count of each move, (histories, states)."""
        return self.problem.chain.counts(*self._chain_counts[:2]).sum(axis=-1)

    @property
    def departures(self) -> Array:
        """The expected count of moves from each history, in each distinct case of the covariates."""
        return self.problem.chain.counts(*self._chain_counts[:2]).sum(axis=1)

    def information(self) -> list[Information]:
        with np.errstate(all="ignore"):
            of_emissions = [
                part
                for emission in self.problem.emissions
                for part in emission.information(self.tensors, self.weights)
            ]
            return [*self.problem.chain.information(*self._chain_counts), *of_emissions]

    def update(self, prior: float = 0.0, hold_terms: bool = False, floor: float = 0.0) -> Tensors:
        """The coefficients after one step of EM. `prior` is added to the expected count of each move.

        With `hold_terms`, the chain's update is a cheap one that moves only the intercepts of the transitions.
        `floor` is added to each state's weight at each step, so that one with no value of a column stays finite.
        """
        chain, tensors = self.problem.chain, dict(self.tensors)
        with np.errstate(all="ignore"):
            if hold_terms:
                tensors["transitions"] = chain.rescaled(
                    tensors["transitions"], *self._chain_counts[:2], prior
                )
            else:
                tensors |= chain.update(self.tensors, *self._chain_counts, prior)
            weights = self.weights + floor if floor else self.weights
            for emission in self.problem.emissions:
                tensors |= emission.update(self.tensors, weights)
        return tensors


def evaluate(problem: Problem, coefficients: Array) -> EStep:
    """At a flat vector; or, if the problem is per sequence, at one for each sequence."""
    return EStep(problem, problem.layout.unpack(coefficients))
