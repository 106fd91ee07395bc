"""The conjugate families: for each, its data and priors as the sweeps take them, and its draws by key.

A column's parameters are a table of (slots, states); leading axes are kept throughout.
"""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mcmc.priors.defaults import DefaultPriors
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.families.priors import Conjugacy
from sojourn.model.emissions.emission import Emission
from sojourn.model.spec.layout import Parameters, Tensors


class ConjugateColumn:
    prior: Array  # (2, slots, states): the shapes and rates of Gamma priors; zeros for a slot without one
    values: Array  # (steps, rows), as the sweeps read them

    def __init__(self, emission: Emission, priors: GivenPriors) -> None:
        self.emission, self.key = emission, emission.blocks[-1].key
        self.is_shared = emission.blocks[-1].is_shared  # of the slots with a Gamma prior

    def table(self, tensors: Tensors) -> Array:
        """From the problem's internal coefficients."""
        return self.emission.blocks[-1].natural(tensors[self.key]).reshape(self.emission.states, -1).T

    def named(self, table: Array) -> Parameters:
        shape = *table.shape[:-2], *self.emission.blocks[-1].shape
        return {self.key: table.swapaxes(-1, -2).reshape(shape)}

    def features(self, table: Array) -> Array:
        """What tells states apart, on a scale where the posterior's width varies little."""
        return np.sqrt(table)

    def log_prior(self, table: Array) -> Any:
        """Of the slots that have no Gamma prior."""
        return 0.0


class CategoricalColumn(ConjugateColumn):
    """A Dirichlet prior. Its values are the categories' positions, -1 where missing."""

    def __init__(self, emission: Emission, priors: GivenPriors) -> None:
        super().__init__(emission, priors)
        concentration = priors.concentration(self.key).T
        self.prior = np.stack([concentration, np.ones_like(concentration)])
        self.values = np.where(emission.scored, emission.series, -1).astype(np.int32)[:, None]


class PoissonColumn(ConjugateColumn):
    """A Gamma prior."""

    def __init__(self, emission: Emission, priors: GivenPriors) -> None:
        super().__init__(emission, priors)
        defaults = DefaultPriors(emission.blocks[0], emission).settings()
        self.prior = np.stack(priors.settings(self.key, **defaults))[:, None]
        self.values = np.column_stack([emission.scored, np.where(emission.scored, emission.series, 0.0)])


class NormalColumn(ConjugateColumn):
    """Normal priors on the coefficients, and a scaled inverse chi-squared one on the variance.

    The sweeps see the response less `centre` and over `unit`, against the problem's internal design.
    """

    def __init__(self, emission: Emission, priors: GivenPriors) -> None:
        super().__init__(emission, priors)
        self.predictor, scored = emission.predictors["mean"], emission.scored
        y = emission.series[scored]
        of_mean, of_sd = (DefaultPriors(block, emission) for block in emission.blocks)
        intercept = of_mean.settings()
        self.centre, self.unit = intercept["mean"][0], y.std() or 1.0
        self.terms = len(self.predictor.rows) + 1
        self.values = np.zeros((len(scored), self.terms + 1))
        self.values[scored] = np.column_stack(
            [np.ones(len(y)), self.predictor.rows.T[scored], (y - self.centre) / self.unit]
        )
        df, scale = priors.settings(self.key, **of_sd.settings())
        self.prior = np.zeros((2, self.terms + 1, emission.states))
        self.prior[:, -1] = df / 2, df / 2 * (scale / self.unit) ** 2
        self._number_unknowns()
        default_sds = np.append(intercept["sd"], of_mean.term_sd.repeat(self.terms - 1))
        self._set_coefficient_prior(priors, default_sds / self.unit)

    def _number_unknowns(self) -> None:
        """Shared coefficients come last, so that Cholesky's factor stays as sparse as the system."""
        index = self.predictor.block.index[:, 0]
        is_common = (index == index[0]).all(axis=0)
        self.unknowns = (
            np.unique(index + is_common * (index.max() + 1), return_inverse=True)[1].reshape(index.shape).T
        )
        self.size = int(self.unknowns.max()) + 1
        self.envelope = np.append(np.arange(self.size), 0)
        for own in self.unknowns.T:
            self.envelope[own] = np.minimum(self.envelope[own], own.min())

    def _set_coefficient_prior(self, priors: GivenPriors, default_sds: Array) -> None:
        """Each coefficient's prior is on one linear function of a state's unknowns."""
        block, states = self.predictor.block, self.emission.states
        functions = np.eye(self.terms)
        in_users_units = self.predictor.to_user(functions * self.unit).T
        self._means, self._sds = np.zeros((self.terms, states)), np.tile(default_sds[:, None], states)
        for key, slot in block.slots.items():
            if key in priors:
                mean, sd = (values.reshape(states, -1).T for values in priors.settings(key, mean=0.0, sd=1.0))
                functions[slot.columns] = in_users_units[slot.columns]
                self._means[slot.columns] = mean - self.centre * (key == block.key)
                self._sds[slot.columns] = sd
        self._functions = functions
        sharers = np.bincount(self.unknowns.ravel())[self.unknowns]
        self._weights = self._sds**-2 / sharers  # a shared coefficient counts once
        self.coefficient_prior = np.zeros((self.size + 1, self.size))
        for own, weights, means in zip(self.unknowns.T, self._weights.T, self._means.T, strict=True):
            self.coefficient_prior[np.ix_(own, own)] += functions.T * weights @ functions
            self.coefficient_prior[-1, own] += functions.T * weights @ means

    def table(self, tensors: Tensors) -> Array:
        coefficients = tensors[self.predictor.block.key][:, 0].T - self.centre * np.eye(self.terms, 1)
        sds = np.maximum(super().table(tensors) / self.unit, 1e-15)
        return np.concatenate([coefficients / self.unit, sds**-2])

    def named(self, table: Array) -> Parameters:
        internal = table[..., :-1, :].swapaxes(-1, -2) * self.unit + self.centre * np.eye(1, self.terms)
        coefficients = self.predictor.to_user(internal)
        return {
            key: coefficients[..., slot.columns].reshape(*table.shape[:-2], *slot.shape)
            for key, slot in self.predictor.block.slots.items()
        } | {self.key: self.unit / np.sqrt(table[..., -1, :])}

    def features(self, table: Array) -> Array:
        return np.concatenate([table[..., :-1, :], np.log(table[..., -1:, :])], axis=-2)

    def log_prior(self, table: Array) -> Any:
        gaps = self._functions @ table[..., :-1, :] - self._means
        return -0.5 * (self._weights * gaps**2).sum(axis=(-2, -1))


COLUMNS: dict[Conjugacy | None, type[ConjugateColumn]] = {
    Conjugacy.CATEGORICAL: CategoricalColumn,
    Conjugacy.POISSON: PoissonColumn,
    Conjugacy.NORMAL: NormalColumn,
}
