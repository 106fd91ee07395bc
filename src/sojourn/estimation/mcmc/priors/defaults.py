"""The default priors of every sampler: weakly informative, and scaled by what the data say of a parameter's size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Parameter
from sojourn.families.covariance import Covariance
from sojourn.families.links import IDENTITY, LOG, Logit
from sojourn.families.priors import DefaultPrior
from sojourn.model.emissions.emission import Emission
from sojourn.model.parameters.block import Block

CONCENTRATION = 1.0  # of a Dirichlet prior: flat
LKJ_CONCENTRATION = 2.0  # keeps a correlation off -1 and 1, and is otherwise nearly flat
HALF_T_DF = 3.0  # for a variance component's sd (Gelman, 2006): heavy tails, but a finite variance
_UNITLESS = 2.5  # a large change in a logit, a log or an angle


@dataclass(frozen=True)
class DefaultPriors:
    """Of one block. Arrays run over its components, and are the same for all states and parts of a mixture."""

    block: Block
    emission: Emission | None  # None for the chain

    @cached_property
    def parameter(self) -> Parameter:
        if self.emission is None:
            return Parameter(self.block.key, self.block.link)
        return self.emission.family.parameters[self.emission.blocks.index(self.block)]

    @cached_property
    def kind(self) -> DefaultPrior:
        return self.emission.family.default_prior(self.parameter) if self.emission else DefaultPrior.BY_LINK

    def settings(self) -> dict[str, Any]:
        """The prior of a parameter that is no row of probabilities, as a user would write it."""
        link, kind = self.parameter.link, self.kind
        if isinstance(link, Logit):
            return {"successes": 1.0, "failures": 1.0}
        if link.circular:
            return {"mean": 0.0, "sd": 1e9}
        if kind is DefaultPrior.LOCATION:
            return {"mean": self.typical, "sd": self.ranges}
        if link is not LOG and not isinstance(link, Covariance):
            return {"mean": link.forward(self.typical), "sd": 4 * self.group_sd}
        if kind in (DefaultPrior.SD, DefaultPrior.VARIANCE) or isinstance(link, Covariance):
            return {"df": 2.0, "scale": self.noise / 5}
        if kind is DefaultPrior.COUNT_RATE:
            return {"shape": 1.0, "rate": 1 / max(self._responses[0].max(), 1)}
        if kind is DefaultPrior.DEGREES_OF_FREEDOM:
            return {"shape": 2.0, "rate": 0.1}
        return {"mean": 0.0 if self.parameter.may_be_zero else np.log(self.typical), "sd": _UNITLESS}

    @cached_property
    def group_sd(self) -> Array:
        """A large difference between groups, on the link scale: the scale of a random effect's half-t prior."""
        link, components = self.block.link, self.block.index.shape[1]
        if isinstance(link, Covariance):
            return np.resize(_UNITLESS * self._sds[:, None] / self._sds, components)
        if link.has_edge or link.circular:
            return np.full(components, _UNITLESS)
        if self.kind is DefaultPrior.LOCATION and link is IDENTITY:
            return self._by_component(self._sds)
        return _UNITLESS * np.where(self.typical != 0, np.abs(link.forward(self.typical)), 1)

    @property
    def term_sd(self) -> Array:
        """A large effect of one sd of a covariate, on the link scale: the sd of a term's Normal prior."""
        is_in_own_units = self.kind is DefaultPrior.LOCATION and self.block.link is IDENTITY
        return self.ranges if is_in_own_units else self.group_sd

    @cached_property
    def typical(self) -> Array:
        """The natural value if all the data came from one state."""
        if self.kind is DefaultPrior.LOCATION:
            return self._by_component([y.mean() for y in self._responses])
        if self.emission is None:
            return self._by_component(self.block.link.inverse(np.zeros(1)))
        emission, family, name = self.emission, self.emission.family, self.parameter.name
        given = {item.name: emission.predictors[item.name] for item in family.parameters if item.source}
        known = {source: item.values(item.block.constant)[:1, 0] for source, item in given.items()}
        with np.errstate(all="ignore"):
            found = family.estimate(emission.y, emission.by_case(np.ones((1, len(emission.scored)))), **known)
        link, parts = self.block.link, family.components
        value = found[name] if name in found else link.inverse(np.zeros(1))
        value = self._by_component(link.inside(np.asarray(value, float)))
        return np.tile(value.reshape(parts, -1).mean(axis=0), parts)

    @cached_property
    def ranges(self) -> Array:
        """Of the response."""
        return self._by_component(np.maximum([np.ptp(y) for y in self._responses], 2 * self._sds))

    @cached_property
    def noise(self) -> Array:
        """By column, roughly the sd within a state."""
        assert self.emission is not None
        design = self.emission.blocks[0].design
        inputs = design.inputs(self.emission.scope)
        scales = []
        for column, y, unit in zip(self.emission.columns, self._responses, self._sds, strict=True):
            rows = design.matrix({text: values[column.scored] for text, values in inputs.items()}, len(y))
            rows = rows - rows.mean(axis=1, keepdims=True)
            rows /= np.maximum(rows.std(axis=1, keepdims=True), 1e-300)
            terms = np.column_stack([np.ones(len(y)), rows.T])
            scales.append(_noise_scale(terms, (y - y.mean()) / unit, self.emission.states) * unit)
        return np.array(scales)

    @cached_property
    def _responses(self) -> list[Array]:
        assert self.emission is not None
        return [column.values for column in self.emission.columns]

    @cached_property
    def _sds(self) -> Array:
        return np.array([y.std() or 1.0 for y in self._responses])

    def _by_component(self, values: Any) -> Array:
        return np.resize(values, self.block.index.shape[1])


def _noise_scale(design: Array, y: Array, states: int) -> float:
    """Roughly the sd within a state, from how tightly the residuals of one regression cluster.

    The column's own sd will not do: it grows with the distance between states, and with any outlier.
    """
    residuals = np.unique(y - (design * np.linalg.lstsq(design, y)[0]).sum(axis=1))
    span = max(len(residuals) // (4 * states), 1)
    if len(residuals) <= span:
        return 1.0
    # The typical window that holds a quarter of a Normal sample is 0.8 sds wide.
    return float(np.median(residuals[span:] - residuals[:-span]) / 0.8)
