"""A Markov chain of order k, as a chain of order 1 on the last k states.

An expanded state is a number in base `states`, whose last digit is the present state.
"""

from functools import cached_property

import numpy as np

from sojourn.arrays import Array
from sojourn.model.chains.markov.first_order import MarkovChain
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods
from sojourn.model.recursions.operator import TransitionOperator


class HigherOrderChain(MarkovChain):
    @cached_property
    def state_of(self) -> Array:
        return np.arange(self.states**self.order) % self.states

    @cached_property
    def successors(self) -> Array:
        return np.arange(self.size)[:, None] * self.states % self.size + np.arange(self.states)

    @cached_property
    def entries(self) -> Array:
        """A sequence begins as if it had long been in its first state."""
        return np.arange(self.states) * sum(self.states**digit for digit in range(self.order))

    def for_viterbi(
        self, emissions: EmissionLikelihoods, operator: TransitionOperator
    ) -> EmissionLikelihoods:
        """A stationary start holds states from before the sequence. They are no part of the path.

        Viterbi's recursion would pick the best of them, so their sum is put in place of that maximum, at the first
        step whose expanded state lies wholly inside the sequence.
        """
        if self.initial is not None:
            return emissions
        starts = np.append(0, emissions.ends[:-1])
        places = np.minimum(starts + self.order, emissions.ends) - 1
        corrections = operator.initial_of(np.arange(len(places)))
        for sequence, (start, place) in enumerate(zip(starts, places, strict=True)):
            total = best = corrections[:, sequence]
            for matrix in operator.matrices_into(np.arange(start + 1, place + 1)):
                total, best = total @ matrix, (best[:, None] * matrix).max(axis=0)
            # In a very short sequence, even the last expanded state reaches back before the start.
            total = np.resize(total.reshape(-1, self.states ** (place - start + 1)).sum(axis=0), len(best))
            corrections[:, sequence] = np.log(np.divide(total, best, out=np.ones(len(best)), where=best > 0))

        def corrected(steps: slice) -> Array:
            block, inside = emissions.log_densities(steps), (places >= steps.start) & (places < steps.stop)
            block[:, places[inside] - steps.start] += corrections[:, inside]
            return block

        return EmissionLikelihoods(corrected, emissions.size, emissions.ends)
