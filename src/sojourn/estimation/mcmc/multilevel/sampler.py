"""Metropolis-within-Gibbs for a multilevel model, a chain to a thread.

A sweep samples the paths by forward filtering and backward sampling (FFBS), and then moves the values along the
`directions`. `sojourn.kernels.multilevel` holds the sweep itself.
"""

import math
from collections.abc import Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.multilevel.directions import find_proposals
from sojourn.estimation.mcmc.multilevel.tables import SiteTables
from sojourn.estimation.mcmc.posterior.joint import JointPosterior
from sojourn.estimation.mcmc.posterior.labels import permuted
from sojourn.estimation.mcmc.priors import distributions
from sojourn.kernels.multilevel.sweeps import Jumps, Noise, Variances, sweep
from sojourn.kernels.threads import in_parallel
from sojourn.model.spec.permutations import exchanges

_NUMBERS = 400_000  # drawn at a time for one chain: enough to make a call cheap, yet they stay in cache
_UNSETTLED = 2  # the first chunks, in which chains are still leaving their starts
_JUMP_SHARE = 0.25  # of the sweeps; a jump filters every sequence twice
_STEPS_A_SITE = 4  # of a path, that cost as much as one look at a site
_ROUNDS = 2, 4  # of the moves in a sweep, at least and at most; the held paths limit what more could gain


def _variances(joint: JointPosterior, values: Array) -> Variances:
    groupings = joint.groupings.values()
    places = np.concatenate([latents.sd_places for latents in groupings])
    sds = np.concatenate([*(latents.sds(values[None]).ravel() for latents in groupings), [np.inf]])
    of_value, first = np.full(joint.size, len(places)), 0
    for latents in groupings:
        of_value[latents.places] = first + np.arange(latents.places.shape[1])
        first += latents.places.shape[1]
    dfs, scales = np.ones((2, joint.flat_size))
    for factor in joint.prior.factors:
        if isinstance(factor.distribution, distributions.HalfT):
            own = factor.weights.argmax(axis=1)
            dfs[own], scales[own] = factor.distribution.df, factor.distribution.scale
    return Variances(sds, of_value, places, dfs[places], scales[places])


class MultilevelSampler:
    """`starts` holds each chain's values, and `rngs` its stream."""

    name = "Multilevel Gibbs"
    chunk_size = 40  # also the length of the batch means from which the jumps are learnt
    divergences = 0

    def __init__(self, joint: JointPosterior, starts: Array, rngs: Sequence[np.random.Generator]) -> None:
        tables, self.rngs = SiteTables(joint), rngs
        moves, self.steps = find_proposals(tables), len(joint.problem.steps)
        self.moves = len(moves.stretched)
        self.groups = np.concatenate(
            [[len(item.places)] * len(item.sd_places) for item in joint.groupings.values()]
        )
        # About as long is spent on the moves as on the paths.
        self.rounds = int(np.clip(self.steps / (_STEPS_A_SITE * len(moves.sites.places)), *_ROUNDS))
        self.joint, self.column = joint, list(joint.groupings)[-1]
        self.finest, self.members = joint.groupings[self.column].places, joint.members[self.column]
        self.leaps = np.zeros(self.finest.shape)  # what a jump may add to each group's effects
        self._moments: list[tuple[Array, Array]] = []  # of the effects, in each whole chunk of burn-in
        self.chains = [
            (
                (0,) * tables.states,
                tables.sites(),
                tables.cases(),
                moves._replace(saved=moves.saved.copy()),
                _variances(joint, start),
                start.copy(),
            )
            for start in starts
        ]

    def advance(self, sweeps: range) -> Array:
        """The values after each sweep, (chains, sweeps, size). FloatingPointError on underflow."""
        record = np.empty((len(self.chains), len(sweeps), self.joint.size))
        in_parallel(lambda job: self._advance(*job), enumerate(record))
        if sweeps.stop < 0:
            # Less their mean over the groups, the effects do not sway with the population's coefficients.
            effects = record[..., self.finest] - record[..., self.finest].mean(axis=-2, keepdims=True)
            self._moments.append((effects.mean(axis=1), effects.var(axis=1)))
        elif sweeps.stop == 0 and len(settled := self._moments[_UNSETTLED:]) * len(self.chains) > 2:
            self.leaps = _slowest(*np.concatenate(settled, axis=1))
        return record

    def _advance(self, chain: int, record: Array) -> None:
        rng, sds = self.rngs[chain], len(self.groups)
        if self.joint.problem.spec.states > 1:
            _exchange_within_groups(self.joint, self.column, self.chains[chain][-1], rng)
        for part in np.array_split(record, min(math.ceil(len(record) * self.steps / _NUMBERS), len(record))):
            shape = len(part), self.rounds
            noise = Noise(
                rng.random((len(part), self.steps)),
                rng.random((*shape, self.moves)),
                rng.standard_exponential((*shape, self.moves + sds)),
                rng.chisquare(self.groups, (*shape, sds)),
            )
            if not sweep(*self.chains[chain], self._jumps(rng, len(part)), noise, part):
                raise FloatingPointError

    def _jumps(self, rng: np.random.Generator, sweeps: int) -> Jumps:
        shape = rng.binomial(sweeps, _JUMP_SHARE * self.leaps.any()), len(self.leaps)
        signed = rng.uniform(-1, 1, (*shape, 1))
        changes = np.copysign(np.sqrt(np.abs(signed)), signed) * self.leaps
        pairs = len(self.joint.penalty.contrasts)
        return Jumps(np.ascontiguousarray(changes), rng.standard_exponential(shape), self.members, pairs)


def _exchange_within_groups(
    joint: JointPosterior, column: str, values: Array, rng: np.random.Generator
) -> None:
    """A Metropolis step, in place, in which each group may exchange two states while all else stays.

    Between states that the penalty keeps in no order, it can be open which is which in a group, and no small
    step leads from one answer to the other. The effects must be independent.
    """
    layout, latents, states = joint.problem.layout, joint.groupings[column], joint.problem.spec.states
    grouping, order = layout.random.groupings[column], exchanges(states)[tuple(rng.choice(states, 2, False))]
    flat, weights = values[: layout.size], np.sqrt(joint.information)
    gap = (permuted(joint, flat[None], order)[0] - flat) * weights
    shift = np.linalg.lstsq((joint.loadings[column] * weights).T, gap)[0]
    pair = np.array([values, values])
    # With this part of the shift, the step is its own inverse whatever the model's constraints.
    pair[1, latents.places] = grouping.permute(values[latents.places] - shift / 2, order) + shift / 2
    with np.errstate(all="ignore"):
        old, new = [
            np.bincount(joint.members[column], joint.evaluate(own).log_likelihoods + joint.penalty.at(own)[0])
            for own in joint.coefficients(pair)
        ] - np.nansum((pair[:, latents.places] / latents.sds(pair)) ** 2, axis=-1) / 2
        taken = latents.places[new - old + rng.standard_exponential(len(latents.places)) > 0]
    values[taken] = pair[1, taken]


def _slowest(means: Array, variances: Array) -> Array:
    """For each group, the span of its batch means, (batches, groups, effects), along their principal axis.

    If a group has visited two modes, that is the way from one to the other.
    """
    sds = np.sqrt(variances.mean(axis=0))
    scaled = ((means - means.mean(axis=0)) / np.where(sds > 0, sds, 1)).swapaxes(0, 1)
    scores, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
    return np.ptp(scores[..., :1], axis=1) * sizes[:, :1] * axes[:, 0] * sds
