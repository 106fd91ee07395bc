"""Whether columns that the model takes as independent within a state are so."""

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


def correlation(residuals: StateResiduals) -> list[Finding]:
    """Rank correlations in all states together; in each, as they may differ in sign; and of all pairs together."""
    spec = residuals.problem.spec
    joint = [
        np.full((len(f.margins),) * 2, getattr(f, "covariance", "") != "diagonal") for f in spec.emissions
    ]
    if not len((pairs := np.nonzero(np.triu(~linalg.block_diag(*joint), 1)))[0]):
        return []
    alone, as_parts = zip(*(_sums(residuals, state, pairs) for state in range(spec.states)), strict=True)
    pooled = _misfits(spec, pairs, _Sums(*np.sum(as_parts, axis=0)), " within the states" * (spec.states > 1))
    groups = [pooled]
    if spec.states > 1:
        each = [
            _misfits(spec, pairs, sums, f" in state {k}") for sums, k in zip(alone, spec.labels, strict=True)
        ]
        groups.append([item for misfits in each for item in misfits])
    if len(pooled) > 1:  # a fit can spread the dependence of one pair thinly over the others
        total = special.chdtri(1, [item.p_value for item in pooled]).sum()
        groups.append([min(pooled)._replace(p_value=special.chdtrc(len(pooled), total))])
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


def _misfits(spec: Spec, pairs: tuple[Array, ...], sums: _Sums, where: str) -> list[Misfit]:
    (products, first, second, variances), misfits = sums, []
    for k in np.flatnonzero((np.minimum(first, second) > 1e-9) & (variances > 0)):
        a, b = (spec.margins[side[k]] for side in pairs)
        size = products[k] / np.sqrt(first[k] * second[k])
        remedy = f"more states, or {a.response.label} in a formula of {b.column}"
        if type(a) is type(b) is Normal and not (a.ar or b.ar):
            remedy = "MultivariateNormal with a full covariance"
        message = (
            f"{a.column} and {b.column} have a rank correlation of {size:.2f}{where}, which the model leaves "
            f"out. Try {remedy}."
        )
        p_value = 2 * special.ndtr(-abs(products[k]) / np.sqrt(variances[k]))
        misfits.append(Misfit(p_value, size, abs(size) > _MATTERS, message))
    return misfits
