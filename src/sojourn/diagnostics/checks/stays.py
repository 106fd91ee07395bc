"""Whether stays last as the model implies: the chance that one ends must not depend on how long it has lasted."""

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import Aspect, Finding, bonferroni
from sojourn.diagnostics.checks.paths import Paths, as_misfits, compare, equal_bins
from sojourn.diagnostics.text import counted

_ASPECT = Aspect("lengths of stays", "misjudges how long visits to a state last")
_BINS = 4  # of a stay's age: enough for a hazard that rises and falls


def stays(paths: Paths) -> list[Finding]:
    spec, steps, into = paths.problem.spec, paths.problem.steps, paths.into
    if spec.states == 1 or not len(into):
        return []
    begins = np.diff(paths.states, prepend=-1) != 0
    begins[:, steps.starts] = True
    begun = np.maximum.accumulate(begins * np.arange(len(steps)), axis=1)[:, into - 1]
    ages, is_first = into - begun, begun == steps.starts[steps.owners[into]]
    bins, tops = np.full(ages.shape, -1), {}
    for state in np.unique(paths.origins):
        own = paths.origins == state
        if (dated := own & ~is_first).any():
            tops[state] = equal_bins(ages[dated], _BINS, paths.chances[dated] + 1e-12)
            bins[own] = tops[state][:-1].searchsorted(ages[own])
            # The first stay of a sequence may have begun before it, so its bin is known only once it is the last.
            bins[own & is_first & (bins < len(tops[state]) - 1)] = -1
    counts, compared = paths.exits_by_bin(bins, _BINS), []
    for state, ends in tops.items():
        if found := compare(counts[state], pattern_only=False):
            worst = int(np.abs(found.scores).argmax())
            message = (
                f"Stays in state {spec.labels[state]} do not last as the model implies. After {_span(ends, worst)}, "
                f"the chance that one ends at the next step is "
                f"{found.observed[worst]:.2g}, against {found.expected[worst]:.2g} in the model. "
                "Try more states, or covariates or a higher order in the transitions."
            )
            compared.append((found, message))
    misfits = as_misfits(compared, ordered=True)
    return bonferroni(_ASPECT, [misfits], "The lengths of stays show no clear departure from the model.")


def _span(ends: Array, number: int) -> str:
    low = int(ends[number - 1]) + 1 if number else 1
    if number >= len(ends) - 1:
        return f"{low:,} or more steps"
    return counted(low, "step") if low == ends[number] else f"{low:,} to {ends[number]:,} steps"
