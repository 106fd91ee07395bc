"""Forward filtering and backward sampling, FFBS: paths of states drawn jointly given the data (Chib, 1996).

The backward loop, in `kernels/recursions/sampling.py`, works in logs for any chain: 24 ns a step for 3 states. The
Gibbs samplers draw a path in every sweep, and so have their own, which take 0.4 ns a chain (`kernels/gibbs/ffbs.py`)
and 8.6 ns (`kernels/multilevel/ffbs.py`).
"""

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods
from sojourn.model.recursions.forward_backward import FILTERED, forward_backward, log_filter
from sojourn.model.recursions.operator import TransitionOperator


def sample_paths(
    operator: TransitionOperator, emissions: EmissionLikelihoods, count: int, rng: np.random.Generator
) -> Array | None:
    """Expanded states, (count, steps); None if a sequence is impossible."""
    result = forward_backward(operator, emissions, FILTERED)
    if not np.isfinite(result.log_likelihoods).all():
        return None
    log_filtered = log_filter(operator, emissions) if result.needed_logs else in_logs(result.probabilities)
    return operator.sample_backward(log_filtered, emissions.ends, rng.random((count, emissions.ends[-1])))
