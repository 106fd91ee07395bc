"""Whether columns that the model takes as independent within a state are so."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import Aspect, Finding, Misfit, bonferroni
from sojourn.diagnostics.checks.state_residuals import StateResiduals
from sojourn.families.normal import Normal
from sojourn.model.spec.spec import Spec

_ASPECT = Aspect("correlation between columns", "misses a correlation between columns")
_MATTERS = 0.1  # one column then explains 1% of another's variance


class _Sums(NamedTuple):
    """For each pair of columns, over the steps that have both, weighted by a state's probability."""

    products: Array
    squares_of_first: Array
    squares_of_second: Array
    variances: Array  # of `products`


class _Tests(NamedTuple):
    """Of the pairs that can be tested."""

    places: Array  # among the pairs of each part in turn
    sizes: Array
    scores: Array  # absolute, and standard Normal if the columns are independent


def correlation(residuals: StateResiduals) -> list[Finding]:
    """Rank correlations in all states together; in each, as they may differ in sign; and of all pairs together."""
    spec = residuals.problem.spec
    joint = [
        np.full((len(f.margins),) * 2, getattr(f, "covariance", "") != "diagonal") for f in spec.emissions
    ]
    if not len((pairs := np.nonzero(np.triu(~linalg.block_diag(*joint), 1)))[0]):
        return []
    alone, as_parts = zip(*(_sums(residuals, state, pairs) for state in range(spec.states)), strict=True)
    pooled = _tests([_Sums(*np.sum(as_parts, axis=0))])
    groups = [_misfits(spec, pairs, pooled, [" within the states" * (spec.states > 1)])]
    if spec.states > 1:
        groups.append(_misfits(spec, pairs, _tests(alone), [f" in state {k}" for k in spec.labels]))
    if len(pooled.scores) > 1:  # a fit can spread the dependence of one pair thinly over the others
        p_value = special.chdtrc(len(pooled.scores), pooled.scores @ pooled.scores)
        groups.append([groups[0][0]._replace(p_value=p_value)])
    subject = "The columns" if len(spec.responses) > 2 else " and ".join(spec.responses)
    if_passed = f"{subject} show no clear correlation that the model leaves out."
    return bonferroni(_ASPECT, groups, if_passed)


def _sums(residuals: StateResiduals, state: int, pairs: tuple[Array, ...]) -> tuple[_Sums, _Sums]:
    """A state's own; and the same with a bound, by Jensen's inequality, on its part in the variance of all states'."""
    scored, weights = residuals.scored.astype(float), residuals.weights[state]
    ranks = residuals.location[:, state]
    ranks = ranks - scored * (ranks @ weights / np.maximum(scored @ weights, 1e-9))[:, None]
    squares = ranks**2
    own, shared = (squares * weights) @ scored.T, np.maximum((scored * weights) @ scored.T, 1e-9)

    def with_variances(scale: Array) -> _Sums:
        # The larger of two estimates, as products of rare events may not have occurred yet.
        if_independent = own * own.T / shared**2 * ((scored * scale) @ scored.T)
        variances = np.maximum((squares * scale) @ squares.T, if_independent)
        return _Sums(*(table[pairs] for table in ((ranks * weights) @ ranks.T, own, own.T, variances)))

    return with_variances(weights**2), with_variances(weights)


def _tests(parts: Sequence[_Sums]) -> _Tests:
    products, first, second, variances = np.concatenate(parts, axis=1)
    places = np.flatnonzero((np.minimum(first, second) > 1e-9) & (variances > 0))
    products = products[places]
    return _Tests(
        places, products / np.sqrt((first * second)[places]), np.abs(products) / np.sqrt(variances[places])
    )


def _misfits(spec: Spec, pairs: tuple[Array, ...], tests: _Tests, wheres: list[str]) -> list[Misfit]:
    """The clearest, and the clearest that matters. Their p-values allow for all those left out."""
    if not len(tests.scores):
        return []
    matters, misfits = np.abs(tests.sizes) > _MATTERS, []
    chosen = dict.fromkeys([tests.scores.argmax(), (tests.scores * matters).argmax()])
    for k in chosen:
        part, pair = divmod(tests.places[k], len(pairs[0]))
        a, b = (spec.margins[side[pair]] for side in pairs)
        remedy = f"more states, or {a.response.label} in a formula of {b.column}"
        if type(a) is type(b) is Normal and not (a.ar or b.ar):
            remedy = "MultivariateNormal with a full covariance"
        message = (
            f"{a.column} and {b.column} have a rank correlation of {tests.sizes[k]:.2f}{wheres[part]}, which the "
            f"model leaves out. Try {remedy}."
        )
        p_value = 2 * special.ndtr(-tests.scores[k]) * len(tests.scores) / len(chosen)
        misfits.append(Misfit(p_value, tests.sizes[k], bool(matters[k]), message))
    return misfits
