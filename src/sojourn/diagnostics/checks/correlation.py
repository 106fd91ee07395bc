"""Whether columns that the model takes as independent within a state are so."""

from itertools import chain

import numpy as np
from scipy import linalg, special

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import Finding, Misfit, judged
from sojourn.diagnostics.checks.state_residuals import StateResiduals
from sojourn.families.normal import Normal
from sojourn.model.spec import Spec

_MATTERS = 0.1  # one column then explains 1% of another's variance


def correlation(residuals: StateResiduals) -> list[Finding]:
    """Rank correlations in all states together; in each, as they may differ in sign; and of all pairs together."""
    spec, scored = residuals.problem.spec, residuals.scored.astype(float)
    joint = [
        np.full((len(f.margins),) * 2, getattr(f, "covariance", "") != "diagonal") for f in spec.emissions
    ]
    if not len((pairs := np.nonzero(np.triu(~linalg.block_diag(*joint), 1)))[0]):
        return []
    sums = []
    for levels, weights in zip(residuals.levels.swapaxes(0, 1), residuals.weights, strict=True):
        weighted, squares = levels * weights, levels**2
        own = (weighted * levels) @ scored.T
        shared, repeated = (scored * weights) @ scored.T, (scored * weights**2) @ scored.T
        # The larger of two estimates of the variance, as products of rare events may not have occurred yet.
        independent = own * own.T * repeated / np.maximum(shared, 1e-9) ** 2
        variance = np.maximum(weighted**2 @ squares.T, independent)
        # Jensen's inequality bounds this state's part in the variance of the sum over states.
        part = np.maximum((weights * squares) @ squares.T, own * own.T / np.maximum(shared, 1e-9))
        sums.append([table[pairs] for table in (weighted @ levels.T, own, own.T, variance, part)])
    pooled = _misfits(
        spec, pairs, np.sum(sums, axis=0)[[0, 1, 2, 4]], " within the states" * (spec.states > 1)
    )
    groups = [pooled]
    if spec.states > 1:
        each = (
            _misfits(spec, pairs, np.array(own[:4]), f" in state {k}")
            for k, own in zip(spec.labels, sums, strict=True)
        )
        groups.append(list(chain.from_iterable(each)))
    if len(pooled) > 1:  # a fit can spread the dependence of one pair thinly over the others
        total = special.chdtri(1, [item.p_value for item in pooled]).sum()
        groups.append([min(pooled)._replace(p_value=special.chdtrc(len(pooled), total))])
    subject = "The columns" if len(spec.responses) > 2 else " and ".join(spec.responses)
    if_passed = f"{subject} show no clear correlation that the model leaves out."
    return judged("correlation between columns", groups, if_passed)


def _misfits(spec: Spec, pairs: tuple[Array, ...], sums: Array, where: str) -> list[Misfit]:
    """`sums` has for each pair the sum of products, the two sums of squares, and the variance of the first."""
    (products, first, second, variances), misfits = sums, []
    for k in np.flatnonzero(first * second * variances > 0):
        a, b = (spec.margins[side[k]] for side in pairs)
        size = products[k] / np.sqrt(first[k] * second[k])
        remedy = f"more states, or {a.column} in a formula of {b.column}"
        if type(a) is type(b) is Normal and not (a.ar or b.ar):
            remedy = "MultivariateNormal with a full covariance"
        message = (
            f"{a.column} and {b.column} have a rank correlation of {size:.2f}{where}, which the model leaves "
            f"out. Try {remedy}."
        )
        p_value = 2 * special.ndtr(-abs(products[k]) / np.sqrt(variances[k]))
        misfits.append(Misfit(p_value, size, abs(size) > _MATTERS, message))
    return misfits
