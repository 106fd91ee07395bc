"""Between steps and the distinct cases that they repeat. A step with case -1 has none."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import kernel


@kernel
def number_cases(series: Array, scored: Array, case_of_value: Array) -> tuple[Array, Array]:
    """For small whole numbers: each step's case, and a step that shows each. `case_of_value` starts at -1."""
    case_of_step, shown = np.empty(len(series), np.int32), np.empty(len(case_of_value), np.int64)
    count = 0
    for step in range(len(series)):
        case_of_step[step] = -1
        if scored[step]:
            value = int(series[step])
            if case_of_value[value] < 0:
                case_of_value[value], shown[count] = count, step
                count += 1
            case_of_step[step] = case_of_value[value]
    return case_of_step, shown[:count]


@kernel
def spread(table: Array, case_of_step: Array) -> Array:
    """table[:, case_of_step], with zeros for the steps that have no case."""
    result = np.empty((len(table), len(case_of_step)))
    for state in range(len(table)):
        for step, case in enumerate(case_of_step):
            result[state, step] = table[state, case] if case >= 0 else 0.0
    return result


@kernel
def collect(weights: Array, case_of_step: Array, cases: int) -> Array:
    """The weights of the steps, summed by case."""
    result = np.zeros((len(weights), cases))
    for step, case in enumerate(case_of_step):
        if case >= 0:
            for state in range(len(weights)):
                result[state, case] += weights[state, step]
    return result
