"""Keeping chains off tied values. A state that shrinks onto them never leaves, and only its prior sets its sd."""

import math
from collections.abc import Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.conjugate.batch import GibbsChain
from sojourn.estimation.mcmc.conjugate.pilot_runs import resume
from sojourn.estimation.mcmc.conjugate.sampler import GibbsSampler
from sojourn.estimation.mcmc.driver import Schedule
from sojourn.estimation.mle.degeneracy import Degeneracy

_TRIES = 4  # for each chunk, on average; chains that need more are mostly on a spike


class GuardedSampler:
    """Gibbs chains of one posterior, given that they stay off spikes.

    A chunk that ends on a spike is dropped. So is the one before it, in which the slide may have begun.
    """

    chunk_size = 20  # a check costs a pass over the data, and a longer chunk loses more when it is dropped

    def __init__(self, starts: Sequence[GibbsChain], schedule: Schedule, rng: np.random.Generator) -> None:
        self._starts, self._burn_in, self._rng = starts, schedule.burn_in, rng
        self._needed = self._chunks_before(schedule.draws)
        self._tries_left = _TRIES * self._needed + 50
        self._chunks: list[list[Array]] = [[] for _ in starts]

    def _chunks_before(self, sweep: int) -> int:
        """With one more, as the last may yet be dropped."""
        return math.ceil((self._burn_in + sweep) / self.chunk_size) + 1

    def advance(self, sweeps: range) -> None:
        while min(map(len, self._chunks)) < self._chunks_before(sweeps.stop):
            if not self._tries_left:
                raise refusal(self._spike)
            self._tries_left -= 1
            self._extend([number for number, own in enumerate(self._chunks) if len(own) < self._needed])
        self._sound = [own[:-1] for own in self._chunks]

    def _extend(self, going: list[int]) -> None:
        posterior = self._starts[0].posterior
        tables = [self._chunks[n][-1][-1] if self._chunks[n] else self._starts[n].parameters for n in going]
        sampler = GibbsSampler(resume(posterior, tables, self._rng), self.chunk_size, 0)
        sampler.advance(range(self.chunk_size))
        for number, draws in zip(going, sampler.draws, strict=True):
            if spike := posterior.spike(draws[-1]):
                self._spike = spike
                del self._chunks[number][-1:]
            else:
                self._chunks[number].append(draws)

    def draws(self, count: int) -> list[Array]:
        return [np.concatenate(own)[self._burn_in :][:count] for own in self._sound]


def refusal(spike: Degeneracy) -> SojournError:
    return SojournError(
        f"The chains find no sound posterior: again and again a state {spike.cause}. Use fewer states, or mark "
        "such values as missing or as censored (censored_below=, censored_above=)."
    )
