"""Between steps and the distinct cases that they repeat. A step with case -1 has none."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel

_SPAN = 10_000  # values below it index a table, whose case numbers fit in 16 bits


@kernel
def number_cases(series: Array, scored: Array) -> tuple[Array, Array]:
    """Each step's case, and a step that shows each; no cases unless all values are small whole numbers."""
    case_of_step, shown = np.empty(len(series), np.int32), np.empty(_SPAN, np.int64)
    seen_as = np.zeros(_SPAN, np.int16)  # one more than each value's case
    count = 0
    for step in range(len(series)):
        case = -1
        if scored[step]:
            value = np.uint64(series[step] if 0 <= series[step] < _SPAN else 0)
            if value != series[step]:
                return case_of_step, shown[:0]
            if not seen_as[value]:
                seen_as[value], shown[count] = count + 1, step
                count += 1
            case = seen_as[value] - 1
        case_of_step[step] = case
    return case_of_step, shown[:count]


@kernel
def gather(table: Array, case_of_step: Array) -> Array:
    """table[:, case_of_step], with zeros for the steps that have no case."""
    result = np.empty((len(table), len(case_of_step)))
    for state in range(len(table)):
        for step, case in enumerate(case_of_step):
            result[state, step] = table[state, case] if case >= 0 else 0.0
    return result


@kernel
def collect(weights: Array, case_of_step: Array, cases: int, start: int) -> Array:
    """The weights of the steps from `start` on, summed by case."""
    result = np.zeros((len(weights), cases))
    for step, case in enumerate(case_of_step):
        if case >= 0:
            for state in range(len(weights)):
                result[state, np.uint32(case)] += weights[state, np.uint64(start + step)]
    return result
