"""The shares of a mixture's components in its density."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel
from sojourn.kernels.densities.scaling import column_peaks, exponentiate


@kernel
def normalise(joint: Array) -> tuple[Array, Array]:
    """Replace logs, (states, components, cases), by shares that sum to 1 over the components.

    Returns peaks and totals, (states, cases), such that the log of the sum was peak + log(total).
    """
    states, components, cases = joint.shape
    peaks, totals, scale = np.empty((states, cases)), np.zeros((states, cases)), np.empty(cases)
    for state in range(states):
        own, peak, total = column_peaks(joint[state]), peaks[state], totals[state]
        for t in range(cases):
            peak[t] = own[t] if own[t] != -np.inf else 0.0
        exponentiate(joint[state], peak)
        for k in range(components):
            for t in range(cases):
                total[t] += joint[state, k, t]
        for t in range(cases):
            scale[t] = 1 / total[t] if total[t] > 0 else 0.0
        for k in range(components):
            for t in range(cases):
                joint[state, k, t] *= scale[t]
    return peaks, totals
