"""The prior of any model's flat vector: a product of factors, each a distribution on affine functions of it.

Defaults hold at average covariates, and for one sd of a covariate. A user's priors hold in the user's units.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.priors import distributions
from sojourn.estimation.mcmc.priors.defaults import HALF_T_DF, LKJ_CONCENTRATION, DefaultPriors
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.families.covariance import Covariance
from sojourn.families.links import LOG, Logit, Softmax
from sojourn.families.ordinal import Cumulative
from sojourn.families.priors import DefaultPrior
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.variance_components import Correlations

_NORMAL, _GAMMA, _CHI, _BETA = ("mean", "sd"), ("shape", "rate"), ("df", "scale"), ("successes", "failures")


@dataclass(frozen=True)
class PriorFactor:
    """`functions`, (entries, k, flat + 1), holds the weights of each link value and then its constant."""

    distribution: distributions.PriorDistribution
    functions: Array

    @cached_property
    def weights(self) -> Array:
        return np.ascontiguousarray(self.functions[..., :-1].reshape(-1, self.functions.shape[-1] - 1))

    def at(self, flats: Array) -> tuple[Array, Array]:
        u = (flats @ self.weights.T).reshape(-1, *self.functions.shape[:2]) + self.functions[..., -1]
        log_densities, gradients = self.distribution.with_gradient(u)
        return log_densities.sum(axis=-1), gradients.reshape(len(flats), -1) @ self.weights


def as_functions(block: Block, size: int) -> Array:
    """(rows, components, design columns, flat + 1): each coefficient as an affine function of the flat vector."""
    return np.concatenate([block.index[..., None] == np.arange(size), block.constant[..., None]], axis=-1)


def _distinct(index: Array) -> Array:
    """Which entries, (entries, k), have something free and are not shared with an earlier one."""
    first = np.sort(np.unique(index, axis=0, return_index=True)[1])
    return first[(index[first] >= 0).any(axis=1)]


class Prior:
    def __init__(self, problem: Problem, given: GivenPriors) -> None:
        self.problem, self.given, self.size = problem, given, problem.layout.size
        self.factors: list[PriorFactor] = []
        # By coefficient, a large difference between groups in the user's units,
        self.group_sds = np.ones(self.size)
        self.term_sds = np.ones(self.size)  # and a large change in internal units
        owners = {block.key: emission for emission in problem.emissions for block in emission.blocks}
        for key, predictor in problem.predictors.items():
            if predictor.block.free.any():
                _BlockPrior(self, predictor, DefaultPriors(predictor.block, owners.get(key))).add()
        self._add_variance_components()

    def at(self, flats: Array) -> tuple[Array, Array]:
        """The log-density of each row up to a constant, and its gradient."""
        log_densities, gradients = np.zeros(len(flats)), np.zeros(flats.shape)
        for factor in self.factors:
            log_density, gradient = factor.at(flats)
            log_densities += log_density
            gradients += gradient
        return log_densities, gradients

    def add(self, distribution: distributions.PriorDistribution, functions: Array) -> None:
        if len(functions):
            self.factors.append(PriorFactor(distribution, functions))

    def _add_variance_components(self) -> None:
        random = self.problem.layout.random
        scale_of: dict[str, Array] = {}
        for grouping in random.groupings.values():
            scales = np.where(grouping.loadings != 0, self.group_sds, np.inf).min(axis=1)
            scale_of |= {block.key: scales[owners] for block, owners in grouping.members}
        curves = np.ones(random.penalties.curves.max(initial=0) + 1)
        curves[random.penalties.curves] = self.group_sds[random.penalties.places]
        scale_of |= {block.key: curves[owners] for block, owners in random.penalties.members}
        for key, block in random.variance_components.items():
            functions = as_functions(block, self.size)[:, :, 0]
            if isinstance(block, Correlations):
                concentration = self.given.concentration(key, LKJ_CONCENTRATION).flat[0]
                for size in {len(own) for own in block.sets} - {1}:
                    rows = [functions[np.ix_(own, own)] for own in block.sets if len(own) == size]
                    self.add(distributions.Lkj(concentration), np.concatenate(rows))
            elif len(kept := _distinct(block.index.reshape(-1, 1))):
                df, scale = self.given.settings(key, df=HALF_T_DF, scale=scale_of[key])
                distribution = distributions.HalfT(df.ravel()[kept], scale.ravel()[kept])
                self.group_sds[block.index.ravel()[kept]] = distribution.scale
                self.add(distribution, functions.reshape(-1, 1, self.size + 1)[kept])


class _BlockPrior:
    def __init__(self, prior: Prior, predictor: Any, defaults: DefaultPriors) -> None:
        self.prior, self.given, self.predictor, self.defaults = prior, prior.given, predictor, defaults
        self.block, self.key, self.link = predictor.block, predictor.block.key, predictor.block.link
        self.internal = as_functions(self.block, prior.size)
        plain = getattr(predictor, "plain", predictor)
        self.users = np.moveaxis(plain.to_user(np.moveaxis(self.internal, -1, 0)), 0, -1)
        self.lags: slice | None = getattr(predictor, "lags", None)  # of a stable autoregression
        self.sizes = np.sqrt(np.mean(predictor.rows**2, axis=1)) if predictor.rows.size else predictor.scale
        self.sizes = np.where(self.sizes > 0, self.sizes, 1)

    def add(self) -> None:
        block = self.block
        units = np.nan_to_num(self.sizes * self.predictor.scale, posinf=1)
        units = np.where(block.design.penalised, 1, np.append(1, units))
        for by_coefficient, sds in [
            (self.prior.group_sds, self.defaults.group_sd[:, None] / units),
            (self.prior.term_sds, self.defaults.term_sd[:, None] / np.append(1, self.sizes)),
        ]:
            by_coefficient[block.index[block.free]] = np.broadcast_to(sds, block.index.shape)[block.free]
        own = [key for key in block.slots if key in self.given]
        if self.lags is not None:
            own = self._add_stable(own)
        if block.free[..., 0].any() and (self.key in own or self.key not in self.given):
            self._add_intercepts()
        for key in block.slots:
            if key != self.key and (key in own or key not in self.given):
                self._add_slopes(key)

    def _add_stable(self, given: list[str]) -> list[str]:
        """The user's priors that the bounded coefficients reach by a curve. Returns the other given keys."""
        block = self.block
        lag_key = next(key for key, slot in block.slots.items() if slot.columns == self.lags)
        curved = [key for key in given if key in (self.key, lag_key)]
        mean, precision = np.zeros((2, *block.index.shape))
        for key in curved:
            where = block.slots[key].where
            centre, sd = self.given.settings(key, mean=0.0, sd=1.0)
            mean[where], precision[where] = (
                centre.reshape(mean[where].shape),
                sd.reshape(mean[where].shape) ** -2,
            )
        if curved:
            copies = np.bincount(block.index.ravel() + 1)[block.index + 1]
            jacobians = (lag_key in curved) / copies[..., self.lags].max()
            weights, columns = precision * block.free / copies, block.design.size
            distribution = distributions.StableNormal(
                self.predictor, mean.reshape(-1, columns), weights.reshape(-1, columns), jacobians
            )
            self.prior.add(distribution, self.internal.reshape(-1, *self.internal.shape[2:]))
        return [key for key in given if key not in curved]

    def _add_slopes(self, key: str) -> None:
        block, slot = self.block, self.block.slots[key]
        where = (*slot.cells, slot.columns)
        index = np.where(block.design.penalised, -1, block.index)[where]
        kept = _distinct(index.reshape(-1, 1))
        if not len(kept):
            return
        functions = (self.users if key in self.given else self.internal)[where]
        if key in self.given:
            mean, sd = self.given.settings(key, mean=0.0, sd=1.0)
        elif slot.columns == self.lags:
            return self.prior.add(distributions.FlatPartials(), functions.reshape(index.size, 1, -1)[kept])
        else:
            sd = self._slope_sds()[where]
            if isinstance(self.link, Softmax) and block.state_axes < 2:
                functions, kept, sd = self._without_reference(functions, index, sd)
            mean = np.zeros(sd.shape)
        distribution = distributions.NormalPrior(mean.ravel()[kept], sd.ravel()[kept])
        return self.prior.add(distribution, functions.reshape(index.size, 1, -1)[kept])

    def _slope_sds(self) -> Array:
        """Where the intercept is not free, the terms must also carry the level."""
        block = self.block
        sds = np.broadcast_to(self.defaults.term_sd, block.index.shape[:2])
        if (
            not block.has_free_intercepts
            and not self.link.sums_to_one
            and not isinstance(self.link, Covariance)
        ):
            level = np.abs(self.link.forward(self.defaults.typical) - block.constant[..., 0])
            sds = sds + 2 * np.nan_to_num(level, posinf=0) * ~block.free[..., 0]
        return sds[..., None] / np.append(1, self.sizes)

    def _without_reference(self, functions: Array, index: Array, sds: Array) -> tuple[Array, Array, Array]:
        """Every outcome's departure from their average has the prior, so that none is special."""
        live = np.isfinite(self.block.constant[..., :1, None])
        centred = functions - (functions * live).sum(axis=1, keepdims=True) / live.sum(axis=1, keepdims=True)
        rows = np.isin(np.arange(len(index)), _distinct(index.reshape(len(index), -1)))
        counted = rows[:, None, None] & live[..., 0] & (index >= 0).any(axis=1, keepdims=True)
        return centred, np.flatnonzero(counted), sds / np.sqrt(2)

    def _levels(self) -> Array:
        """(rows, components, flat + 1): the link values that the block's own key has its prior on."""
        if self.key in self.given:
            return self.users[:, :, 0]
        alike = (self.internal == self.internal[0]).all(axis=(0, 1, 3))
        means = self.predictor.rows.mean(axis=1) * (alike[1:] | ~alike[0] | (len(self.internal) == 1))
        means[np.abs(means) < 1e-9 * self.sizes] = 0
        return self.internal[:, :, 0] + np.einsum("rckf,k->rcf", self.internal[:, :, 1:], means)

    def _add_intercepts(self) -> None:
        link, levels, index = self.link, self._levels(), self.block.index[..., 0]
        if isinstance(link, Covariance):
            kept = _distinct(index := index.reshape(-1, link.size**2))
            return self.prior.add(self._inverse_wishart(link, kept), levels.reshape(*index.shape, -1)[kept])
        if not link.sums_to_one:
            kept = _distinct(index.reshape(-1, 1))
            return self.prior.add(self._scalar_distribution(kept), levels.reshape(index.size, 1, -1)[kept])
        kept, concentration = _distinct(index), self.given.concentration(self.key).reshape(index.shape)
        if isinstance(link, Cumulative):
            return self.prior.add(distributions.OrderedDirichlet(link, concentration[kept]), levels[kept])
        concentration = concentration * np.isfinite(self.block.constant[..., 0])
        return self.prior.add(distributions.Dirichlet(concentration[kept]), levels[kept])

    def _inverse_wishart(self, link: Covariance, kept: Array) -> distributions.PriorDistribution:
        """A user's settings are read from the diagonal."""
        df, scale = (
            np.diagonal(values, axis1=-2, axis2=-1).reshape(-1, link.size)[kept]
            for values in self._settings(self.defaults.settings())
        )
        return distributions.InverseWishart(link, df[:, 0], scale)

    def _settings(self, defaults: dict[str, Any]) -> list[Array]:
        shaped = {name: np.resize(value, self.block.shape) for name, value in defaults.items()}
        return self.given.settings(self.key, **shaped)

    def _scalar_distribution(self, kept: Array) -> distributions.PriorDistribution:
        """The names of the settings choose it."""
        link, scale = self.link, self.defaults.parameter.link
        settings = self.defaults.settings()
        if self.key in self.given:
            choices = [_BETA] if isinstance(scale, Logit) else [_GAMMA, _CHI] if scale is LOG else []
            settings = dict.fromkeys(self.given.chosen_names(self.key, [*choices, _NORMAL]), 1.0)
        first, second = (values.ravel()[kept] for values in self._settings(settings))
        if tuple(settings) == _GAMMA:
            return distributions.PowerGamma(link, 1.0, first, second)
        if tuple(settings) == _CHI:
            power = -1.0 if self.defaults.kind is DefaultPrior.VARIANCE else -2.0
            return distributions.PowerGamma(link, power, first / 2, first / 2 * second**2)
        if tuple(settings) == _BETA:
            return distributions.BetaPrior(link, first, second)
        if link.circular:
            return distributions.VonMisesPrior(link, first, second)
        if link is scale:
            return distributions.NormalPrior(first, second)
        return distributions.NormalOn(link, scale, first, second)
