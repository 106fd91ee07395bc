"""The move across a long gap, as a product of transition matrices by repeated squaring."""

import numpy as np

from sojourn.arrays import Array
from sojourn.model.recursions.dense import with_products
from sojourn.timegrid.steps import Steps


def bridge_gaps(steps: Steps, which: Array, count: int) -> Array:
    """Point the step after each shortened gap at a new matrix: the product of all the moves left out.

    Returns the pairs of matrices to multiply. Their products are numbered on from `count`.
    """
    products: dict[tuple[int, int], int] = {}

    def multiply(left: int, right: int) -> int:
        return products.setdefault((left, right), count + len(products))

    for step, cycles in steps.omitted.tolist():
        power, *rest = which[step - (steps.cycle or 1) : step].tolist()
        for move in rest:
            power = multiply(power, move)
        bridge = int(which[step])
        while cycles:
            bridge = multiply(power, bridge) if cycles % 2 else bridge
            cycles //= 2
            power = multiply(power, power) if cycles else power
        which[step] = bridge
    return np.array(list(products), np.int64).reshape(-1, 2)


def move_across(steps: Steps, matrices: Array) -> Array:
    """The matrix from the first step to the last, given one for the move into each step."""
    which = np.arange(len(steps))
    matrices = with_products(matrices, bridge_gaps(steps, which, len(steps)))[which[1:]]
    while len(matrices) > 1:
        pairs = len(matrices) // 2 * 2
        matrices = np.concatenate([matrices[:pairs:2] @ matrices[1:pairs:2], matrices[pairs:]])
    return matrices[0]
