"""Hamiltonian Monte Carlo, with all chains in step so that one pass over the data serves them all.

Burn-in fits the metric and each chain's step. In round coordinates a quarter turn, pi / 2, gives an independent
draw, so trajectories are that long on average. Their length is random, which rules out resonance.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.hmc.metric import Metric
from sojourn.estimation.mcmc.posterior.joint import Joint
from sojourn.estimation.mcmc.posterior.labels import round_their_mean

_ACCEPTANCE = 0.8
_LENGTH = math.pi / 2
_MOST_STEPS = 32  # in an average trajectory
_DIVERGENT = 1000.0  # a change in energy
_FINE_SHARE, _FINE = 0.1, 0.25  # some trajectories take much shorter steps, to pass narrow places
_REFITS = 0.15, 0.3, 0.5, 0.8  # the shares of burn-in between which the metric is fitted
_LEAST_TO_REFIT = 60  # draws of all chains


class Hamiltonian:
    """`rngs` has a stream for each chain; `clock` sets the lengths of the trajectories."""

    name = "Hamiltonian"

    def __init__(
        self,
        joint: Joint,
        metric: Metric,
        starts: Array,
        rngs: Sequence[np.random.Generator],
        clock: np.random.Generator,
    ) -> None:
        self.joint, self.metric, self.rngs, self.clock = joint, metric, rngs, clock
        self.positions, (self.heights, self.gradients) = starts, joint.at(starts)
        self.steps = np.full(len(starts), joint.size**-0.25)
        self.divergences = 0

    def run(self, burn_in: int, draws: int) -> Iterator[Array]:
        """Values, (iterations, chains, size), in turn for all iterations."""
        yield from self._tune(burn_in)
        self.divergences = 0
        for _ in range(draws):
            self._move()
            yield self.joint.values(self.positions)[None]

    def _tune(self, burn_in: int) -> Iterator[Array]:
        ends = [round(share * burn_in) for share in _REFITS]
        for stage, count in enumerate(np.diff([0, *ends, burn_in])):
            trail, logs = [self.positions], [np.log(self.steps)]
            for iteration in range(count):
                self.steps = self.steps * np.exp((self._move() - _ACCEPTANCE) * 3 / (iteration + 5) ** 0.75)
                trail.append(self.positions)
                logs.append(np.log(self.steps))
                yield self.joint.values(self.positions)[None]
            # A chain that lingered in a wide place would be left with too long a step for the others.
            self.steps = np.exp(np.mean(logs[count // 2 :], axis=0))
            self.steps = np.minimum(self.steps, np.median(self.steps))
            if 0 < stage < len(_REFITS) and count >= 10 and count * len(self.rngs) >= _LEAST_TO_REFIT:
                self.metric = self.metric.refitted(self._without_turns(np.array(trail)))

    def _without_turns(self, trail: Array) -> Array:
        """A vague angle wanders round and round, which must not pass for a wide posterior."""
        for block in self.joint.problem.layout.blocks.values():
            places = block.index[..., 0][block.free[..., 0] & block.link.circular]
            trail[..., places] = round_their_mean(trail[..., places])
        return trail

    def _move(self) -> Array:
        """One trajectory for each chain. Returns their chances of acceptance."""
        average = min(_LENGTH / np.median(self.steps), _MOST_STEPS)
        count = max(round(average * self.clock.uniform(0.4, 1.6)), 1)
        jitter = _FINE if self.clock.random() < _FINE_SHARE else self.clock.uniform(0.8, 1.2)
        momenta = np.array([rng.standard_normal(self.joint.size) for rng in self.rngs])
        with np.errstate(all="ignore"):
            positions, heights, gradients, gains = self._leapfrog(momenta, jitter * self.steps, count)
        self.divergences += int((gains == -np.inf).sum())
        taken = gains > [-rng.standard_exponential() for rng in self.rngs]
        if (fallen := taken & self.joint.on_spike(positions)).any():
            taken &= ~fallen | self.joint.on_spike(self.positions)  # a chain that began on one may move
        self.positions = np.where(taken[:, None], positions, self.positions)
        self.heights = np.where(taken, heights, self.heights)
        self.gradients = np.where(taken[:, None], gradients, self.gradients)
        return np.exp(np.minimum(gains, 0))

    def _leapfrog(self, momenta: Array, steps: Array, count: int) -> tuple[Array, ...]:
        """A trajectory diverges if its energy spans too wide a range, a test that reads the same backwards."""
        steps, travelled = steps[:, None], np.zeros(momenta.shape)
        first = lowest = highest = self.heights - (momenta**2).sum(axis=1) / 2
        force, sound = self.metric.pull(self.gradients), np.ones(len(steps), bool)
        for _ in range(count):
            momenta = momenta + steps / 2 * force
            travelled = np.where(sound[:, None], travelled + steps * momenta, 0)
            positions = self.positions + self.metric.stretch(travelled)
            heights, gradients = self.joint.at(positions)
            force = self.metric.pull(gradients)
            momenta = momenta + steps / 2 * force
            last = heights - (momenta**2).sum(axis=1) / 2
            lowest, highest = np.minimum(lowest, last), np.maximum(highest, last)
            sound = highest - lowest < _DIVERGENT
            if not sound.any():
                break
        return positions, heights, gradients, np.where(sound, last - first, -np.inf)
