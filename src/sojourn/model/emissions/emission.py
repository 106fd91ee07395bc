"""What estimation needs of a family bound to data: the M-step, the gradient and the information."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.links import Softmax
from sojourn.kernels.densities.regression import score_moments
from sojourn.model.emissions.bound_family import BoundFamily
from sojourn.model.parameters.information import Information, score_factors
from sojourn.model.parameters.line_search import ascend
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.parameters.sparse_design import SparseDesign
from sojourn.model.recursions.chunks import sum_blocks
from sojourn.model.spec.layout import Tensors

_FIRST_UPDATES = 3  # a start need only be near, as EM goes on from it


class Emission(BoundFamily):
    """Subclasses give some families faster forms of these methods, and say in `serves` which."""

    def constant_density(self, tensors: Tensors) -> Callable[[Array], Array] | None:
        """Without covariates: the log-densities of any complete responses, exactly as `densities` would give them."""
        if any(
            getattr(type(self), name) is not getattr(Emission, name) for name in ("densities", "_log_density")
        ):
            return None
        family, values = self.family, self.values(tensors)
        return np.errstate(all="ignore")(
            lambda y: np.ascontiguousarray(family.log_density(y, **values), np.float64)
        )

    def widths(self, tensors: Tensors, weights: Array) -> tuple[Array, Array]:
        """The weights of the states, or of their components, and how wide each is: (columns, states or components).

        A width is exp(-mean log-density) over the values that are not atoms: 4.13 sds for a Normal.
        """
        if self.family.components > 1:
            table, shares = self._components(tensors)
            weights = np.repeat(weights, self.family.components, axis=0) * self.by_step(shares)
        else:
            table = self._log_densities(tensors)
        dense = self.by_case(weights) * ~np.atleast_2d(self.family.is_atom(self.y))[0]
        exponent = -_weighted_sums(table, dense) / dense.sum(axis=1) / len(self.columns)
        return weights, np.tile(np.exp(exponent), (len(self.columns), 1))

    def _components(self, tensors: Tensors) -> Array:
        parts = [
            self.family.component_densities(self.y[..., cases], **self.values(tensors, cases))
            for cases in self.case_blocks()
        ]
        return np.concatenate(parts, axis=-1).reshape(2, -1, self.cases)

    def _scores(
        self, tensors: Tensors, cases: slice, weights: Array | None = None
    ) -> Iterator[tuple[Predictor, Array]]:
        return self._scores_at(self._values(tensors, cases), cases, weights)

    def _scores_at(
        self, values: dict[str, Array], cases: slice, weights: Array | None = None
    ) -> Iterator[tuple[Predictor, Array]]:
        """The log-density's derivatives in each predictor, (states, components, cases), times any weights by case.

        Weighted ones are summed over the cases if the predictor is constant.
        """
        derivatives = self.family.derivatives(self.y[..., cases], **self._unfolded(values))
        for name, predictor in self.predictors.items():
            shape = (*predictor.block.shape, cases.stop - cases.start)
            score = derivatives.get(name, np.zeros(1))
            score = score if score.shape == shape else np.broadcast_to(score, shape)
            score = score.reshape(self.states, -1, shape[-1])
            if weights is not None and predictor.is_constant:
                score = np.einsum("sct,st->sc", score, weights[:, cases])[..., None]
            elif weights is not None:
                score = score * weights[:, None, cases]
            yield predictor, predictor.block.link.pull_back(values[name], score)

    def gradient(self, tensors: Tensors, weights: Array) -> Tensors:
        """Derivatives of the weighted log-likelihood in each tensor, with a leading axis of groups."""
        weights = self.by_case(weights)

        def terms(cases: slice) -> list[Array]:
            scores = self._scores(tensors, cases, weights)
            return [predictor.gradient(score, cases.start) for predictor, score in scores]

        zeros = [np.zeros((len(self.bounds) - 1, *block.index.shape)) for block in self.blocks]
        return {
            block.key: total
            for block, total in zip(self.blocks, sum_blocks(terms, self.case_blocks(), zeros), strict=True)
        }

    def _newton_terms(self, tensors: Tensors, weights: Array) -> tuple[Tensors, Information]:
        """For weights by case: the gradient over all groups, and the information."""
        first, *others = self.predictors.values()
        is_exact = isinstance(first.block.link, Softmax) and not others
        terms = partial(self._softmax_terms if is_exact else self._score_moments, tensors, weights)
        sizes = [block.index[0].size for block in self.blocks]
        zeros = [np.zeros((self.states, sum(sizes))), np.zeros((self.states, sum(sizes), sum(sizes)))]
        gradient, information = sum_blocks(terms, self.case_blocks(), zeros)
        parts = zip(self.blocks, np.split(gradient, np.cumsum(sizes)[:-1], axis=1), strict=True)
        gradients = {block.key: part.reshape(block.index.shape) for block, part in parts}
        return gradients, Information(self.blocks, information)

    def _softmax_terms(self, tensors: Tensors, weights: Array, cases: slice) -> list[Array]:
        values = self._values(tensors, cases)
        ((predictor, scores),), (probabilities,) = self._scores_at(values, cases, weights), values.values()
        gradient = predictor.gradient(scores, cases.start).sum(axis=0).reshape(self.states, -1)
        return [gradient, predictor.softmax_information(probabilities, weights[:, cases], cases.start)]

    def _score_moments(self, tensors: Tensors, weights: Array, cases: slice) -> list[Array]:
        """The weighted sums of the scores, and of their outer products, which stand in for the information (BHHH)."""
        predictors, scores = zip(*self._scores(tensors, cases), strict=True)
        if self._sparse:
            return _sparse_score_moments(
                np.concatenate(scores, axis=1), self._sparse, self._score_factors, weights, cases
            )
        columns = [np.ones((1, cases.stop - cases.start)), *(item.rows[:, cases] for item in predictors)]
        factors = np.concatenate(scores, axis=1), np.concatenate(columns), self._score_factors
        return list(score_moments(*factors, weights, cases.start))

    @cached_property
    def _sparse(self) -> SparseDesign | None:
        """The terms of all parameters side by side."""
        designs = [item for item in self.predictors.values() if len(item.rows)]
        if len(designs) > 1 and any(item.sparse for item in designs):
            return SparseDesign.of(np.concatenate([item.rows for item in designs]))
        return designs[0].sparse if designs else None

    @cached_property
    def _score_factors(self) -> Array:
        return score_factors(self.blocks)

    def information(self, tensors: Tensors, weights: Array) -> list[Information]:
        return [self._newton_terms(tensors, self.by_case(weights))[1]]

    def estimate(self, weights: Array) -> Tensors:
        """Coefficients that suit the weights, from nothing."""
        tensors = self._moment_estimates(weights)
        is_estimated = self._is_plain and type(self.family).estimate is not Family.estimate
        for _ in range(0 if is_estimated else _FIRST_UPDATES):
            tensors = self.update(tensors, weights)
        return tensors

    def known_values(self) -> dict[str, Array]:
        """The parameters that are data, as `Family.estimate` takes them."""
        sources = {item.name: self.predictors[item.name] for item in self.family.parameters if item.source}
        return {name: predictor.values(predictor.block.constant)[:, 0] for name, predictor in sources.items()}

    def _natural_estimates(self, weights: Array) -> dict[str, Array]:
        return self.family.estimate(self.y, self.by_case(weights), **self.known_values())

    def _moment_estimates(self, weights: Array) -> Tensors:
        values = self._natural_estimates(weights)
        return {
            item.block.key: item.from_natural(values[name]) if name in values else item.block.constant
            for name, item in self.predictors.items()
        }

    @cached_property
    def _is_plain(self) -> bool:
        return all(
            self.predictors[item.name].block.is_plain for item in self.family.parameters if not item.source
        )

    def update(self, tensors: Tensors, weights: Array) -> Tensors:
        """The M-step of the emissions, given the E-step's state probabilities as weights.

        It is the closed form, or else one Newton step that is shortened until it gains, which makes a generalised EM
        algorithm (Dempster, Laird and Rubin, 1977).
        """
        if self._is_plain and self.family.closed_form:
            return self._moment_estimates(weights)
        weights = self.by_case(weights)
        gradients, information = self._newton_terms(tensors, weights)

        def objective(trial: Tensors) -> Array:
            return _weighted_sums(self._log_densities(trial), weights)

        return ascend(objective, self.blocks, tensors, information.newton_step(gradients))


def _sparse_score_moments(
    derivatives: Array, design: SparseDesign, factors: Array, weights: Array, cases: slice
) -> list[Array]:
    """As the kernel `score_moments`."""
    (states, components, count), (component, column) = derivatives.shape, factors.T
    derivatives = np.where(weights[:, None, cases] > 0, derivatives, 0)
    weighted, is_used = derivatives * weights[:, None, cases], component >= 0
    sums = design.sums(weighted.reshape(-1, count), cases.start).reshape(states, components, -1)
    grams = design.gram((weighted[:, None] * derivatives[:, :, None]).reshape(-1, count), cases.start)
    grams = grams.reshape(states, components, components, design.size, design.size)
    products = grams[:, component[:, None], component, column[:, None], column]
    return [sums[:, component, column] * is_used, products * np.outer(is_used, is_used)]


def _weighted_sums(table: Array, weights: Array) -> Array:
    """By row. A case with no weight does not count, even if it is impossible."""
    sums = np.einsum("st,st->s", table, weights)
    if np.isfinite(sums).all():
        return sums
    return np.where((weights > 1e-100) | np.isnan(table), table * weights, 0).sum(axis=1)
