"""A backtracking line search, which shortens a Newton step of the M-step until it gains."""

from collections.abc import Callable, Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.model.parameters.block import Block, Tensors

_LONGEST = 3.0  # on a scale of logs or logits, beyond which a quadratic says little
_MOST_TRIALS = 12  # the last is a millionth as long as the first


def damped(blocks: Sequence[Block], step: Tensors, longest: float) -> Array:
    """For each row, the share of a Newton step that moves no log or logit by more than `longest`."""
    reach = np.max(
        [np.abs(step[block.key]).max(axis=(1, 2)) * block.link.has_edge for block in blocks], axis=0
    )
    if any(block.is_shared for block in blocks):
        reach = blocks[0].pooled(reach, np.maximum)
    return longest / np.maximum(reach, longest)


def ascend(
    objective: Callable[[Tensors], Array], blocks: Sequence[Block], origin: Tensors, step: Tensors
) -> Tensors:
    """`objective` has a value for each state. Each state finds its own length, unless they share coefficients."""
    before, together = objective(origin), any(block.is_shared for block in blocks)
    step = {key: np.nan_to_num(change) for key, change in step.items()}
    length = damped(blocks, step, _LONGEST)

    def moved() -> Tensors:
        return {key: origin[key] + length[:, None, None] * change for key, change in step.items()}

    for _ in range(_MOST_TRIALS):
        gain = objective(trial := moved()) - before
        worse = ~((blocks[0].pooled(gain) if together else gain) >= -1e-9) & (length > 0)
        if not worse.any():
            return trial
        length[worse] /= 3
    length[worse] = 0
    return moved()
