"""Hamiltonian Monte Carlo (Duane et al., 1987; Neal, 2011).

All chains move in step, so that one pass over the data serves them all. Burn-in adapts the metric in windows, and each
chain's step size by stochastic approximation (Robbins and Monro, 1951). In whitened coordinates a quarter turn gives
an independent draw, so trajectories are that long on average. Their length is random, which rules out resonance.
"""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.hmc.metric import Metric
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.posterior.labels import round_their_mean

_ACCEPTANCE = 0.8  # Stan's target
_LENGTH = math.pi / 2  # a quarter turn
_MOST_STEPS = 32  # in an average trajectory, which bounds the cost of a draw under a poor metric
_DIVERGENT = 1000.0  # a change in energy; Stan's threshold
_FINE_SHARE, _FINE = 0.1, 0.25  # some trajectories take much shorter steps, to pass narrow places
_REFITS = 0.15, 0.3, 0.5, 0.8  # shares of burn-in; the windows between grow as the metric gets better
_LEAST_TO_REFIT = 60  # draws of all chains; fewer say less than the curvature at the mode


class HamiltonianSampler:
    """`starts` holds each chain's position."""

    name = "Hamiltonian"
    chunk_size = 1

    def __init__(
        self, joint: JointPosterior, metric: Metric, starts: Array, burn_in: int, rng: np.random.Generator
    ) -> None:
        self.joint, self.metric, self.rng = joint, metric, rng
        self.positions, (self.log_densities, self.gradients) = starts, joint.at(starts)
        self.step_sizes = np.full(len(starts), joint.size**-0.25)
        self.divergences = 0  # since burn-in
        self._window_ends = [round(share * burn_in) - burn_in for share in (*_REFITS, 1)]
        self._window = [(starts, np.log(self.step_sizes))]

    def advance(self, sweeps: range) -> Array:
        """The values after one trajectory, (chains, 1, size)."""
        log_ratios = self._transition()
        if sweeps.start < 0:
            self._adapt(np.exp(np.minimum(log_ratios, 0)), sweeps.stop)
        else:
            self.divergences += int((log_ratios == -np.inf).sum())
        return self.joint.values(self.positions)[:, None]

    def _adapt(self, acceptance: Array, done: int) -> None:
        count = len(self._window)
        self.step_sizes = self.step_sizes * np.exp((acceptance - _ACCEPTANCE) * 3 / (count + 4) ** 0.75)
        self._window.append((self.positions, np.log(self.step_sizes)))
        if done not in self._window_ends:
            return
        trail, logs = map(np.array, zip(*self._window, strict=True))
        # A chain that lingered in a wide place would be left with too long a step for the others.
        averaged = np.exp(logs[count // 2 :].mean(axis=0))
        self.step_sizes = np.minimum(averaged, np.median(averaged))
        if done in self._window_ends[1:-1] and count >= 10 and count * len(acceptance) >= _LEAST_TO_REFIT:
            self.metric = self.metric.refitted(self._without_turns(trail))
        self._window = [(self.positions, np.log(self.step_sizes))]

    def _without_turns(self, trail: Array) -> Array:
        """A vague angle wanders round and round, which must not pass for a wide posterior."""
        for block in self.joint.problem.layout.blocks.values():
            places = block.index[..., 0][block.free[..., 0] & block.link.circular]
            trail[..., places] = round_their_mean(trail[..., places])
        return trail

    def _transition(self) -> Array:
        """One trajectory for each chain. Returns the logs of their Metropolis ratios: -inf if one diverged."""
        average = min(_LENGTH / np.median(self.step_sizes), _MOST_STEPS)
        count = max(round(average * self.rng.uniform(0.4, 1.6)), 1)
        jitter = _FINE if self.rng.random() < _FINE_SHARE else self.rng.uniform(0.8, 1.2)
        with np.errstate(all="ignore"):
            positions, log_densities, gradients, log_ratios = self._leapfrog(jitter * self.step_sizes, count)
        taken = log_ratios > -self.rng.standard_exponential(len(log_ratios))
        if (fallen := taken & self.joint.on_spike(positions)).any():
            taken &= ~fallen | self.joint.on_spike(self.positions)  # a chain that began on one may move
        self.positions = np.where(taken[:, None], positions, self.positions)
        self.log_densities = np.where(taken, log_densities, self.log_densities)
        self.gradients = np.where(taken[:, None], gradients, self.gradients)
        return log_ratios

    def _leapfrog(self, steps: Array, count: int) -> tuple[Array, ...]:
        """A trajectory diverges if its energy spans too wide a range, a test that reads the same backwards."""
        momenta = self.rng.standard_normal(self.positions.shape)
        steps, travelled = steps[:, None], np.zeros(momenta.shape)
        first = lowest = highest = self.log_densities - (momenta**2).sum(axis=1) / 2
        force, sound = self.metric.whiten_gradient(self.gradients), np.ones(len(steps), bool)
        for _ in range(count):
            momenta = momenta + steps / 2 * force
            travelled = np.where(sound[:, None], travelled + steps * momenta, 0)
            positions = self.positions + self.metric.unwhiten(travelled)
            log_densities, gradients = self.joint.at(positions)
            force = self.metric.whiten_gradient(gradients)
            momenta = momenta + steps / 2 * force
            last = log_densities - (momenta**2).sum(axis=1) / 2
            lowest, highest = np.minimum(lowest, last), np.maximum(highest, last)
            sound = highest - lowest < _DIVERGENT
            if not sound.any():
                break
        return positions, log_densities, gradients, np.where(sound, last - first, -np.inf)
