"""Whether to trust a model: tests of its residuals, its paths of states and what it simulates.

Each tests an observation given those before it, so it holds for any pattern of visits, and for follow-up that
ends, as long as these depend only on what was seen.
"""

import numpy as np

from sojourn.diagnostics.checks.correlation import correlation
from sojourn.diagnostics.checks.fewer_states import fewer_states
from sojourn.diagnostics.checks.findings import Check
from sojourn.diagnostics.checks.marginal import marginals, stability
from sojourn.diagnostics.checks.paths import Paths
from sojourn.diagnostics.checks.patterns import drift, rhythms
from sojourn.diagnostics.checks.residuals import residual_findings
from sojourn.diagnostics.checks.state_residuals import StateResiduals
from sojourn.diagnostics.checks.stays import stays
from sojourn.diagnostics.inspection import Source
from sojourn.diagnostics.replicates import FEWEST_SUBJECTS, MOST_STEPS, representative
from sojourn.inference.states.residuals import own_stream
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.timegrid.steps import Steps

_MOST_RESIDUALS = 2_000_000  # of all states and columns, which are held in memory


def check(model: Parameterised, problem: Problem, rng: np.random.Generator, source: Source = None) -> Check:
    """`problem` takes the model's tensors as they are. `source` is None unless they were estimated on its data."""
    spec, steps, stream = model.spec, problem.steps, own_stream(rng)
    size = int(np.clip(_MOST_RESIDUALS / (spec.states * len(spec.responses)), 5000, MOST_STEPS))

    def bound(chosen: Steps) -> Problem:
        if not model.layout.random.groupings:
            return problem if chosen is steps else model.bind(chosen)
        # Residuals at the most probable effects would be too small, and negatively correlated within a group.
        groups = Groups(model, chosen)
        return groups.with_effects(groups.drawn(stream)[0])

    whole = bound(steps)
    part = whole if len(steps) <= size else bound(representative(spec, steps, size))
    has_subjects = len(steps.ends) * min(size / len(steps), 1) >= FEWEST_SUBJECTS
    paths, residuals = Paths(part, model.tensors, stream), StateResiduals(part, model.tensors)
    findings = (
        *residual_findings(whole, model.tensors, stream),
        *(stability(model, family) for family in spec.emissions if family.ar),
        *marginals(model, part, stream),
        *stays(paths),
        *correlation(residuals),
        *rhythms(paths, residuals),
        *(drift(paths, residuals) if has_subjects else ()),
        *fewer_states(source),
    )
    return Check(findings)
