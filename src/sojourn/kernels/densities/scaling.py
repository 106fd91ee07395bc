"""From log-densities to densities relative to each step's largest or their sum, in loops that LLVM vectorises."""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import inlined, kernel

# Only an impossible observation gets density 0. Any other gets at least exp(LOG_FLOOR), about 1e-150, and
# the forward pass hands over to the log-space recursion before that could matter.
LOG_FLOOR = -345.0
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@inlined
def _exp(x: float) -> float:
    """exp on [LOG_FLOOR, 0], to two units in the last place; libm's is a call, so it cannot vectorise."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    halvings = shifted - _ROUNDER
    rest = x - halvings * _LN2_HIGH - halvings * _LN2_LOW
    value = 0.0
    for coefficient in _TAYLOR:
        value = value * rest + coefficient
    return value * float(np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64))


@inlined
def relative_density(x: float) -> float:
    """From a log-density less its step's peak."""
    value = _exp(LOG_FLOOR if x < LOG_FLOOR else x)
    return 0.0 if x == -np.inf else value


@kernel
def column_peaks(series: Array) -> Array:
    """The largest entry of each column."""
    peaks = np.empty(series.shape[1])
    for t in range(len(peaks)):
        peaks[t] = series[0, t]
    for i in range(1, len(series)):
        for t in range(len(peaks)):
            peaks[t] = series[i, t] if series[i, t] > peaks[t] else peaks[t]
    return peaks


@kernel
def exponentiate(series: Array, peaks: Array) -> None:
    """Replace log-densities, (states, steps), by exp(log-density - the step's peak)."""
    for i in range(len(series)):
        for t in range(len(peaks)):
            series[i, t] = relative_density(series[i, t] - peaks[t])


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
