"""A step of EM's update that is shortened until it gains."""

from collections.abc import Callable, Sequence

import numpy as np

from sojourn.arrays import Array
from sojourn.model.parameters.block import Block, Tensors

_LONGEST = 3.0  # on a scale of logs or logits


def ascend(
    objective: Callable[[Tensors], Array], blocks: Sequence[Block], origin: Tensors, step: Tensors
) -> Tensors:
    """`objective` has a value for each state. Each state finds its own length, unless they share coefficients."""
    before, together = objective(origin), any(block.is_shared for block in blocks)
    step = {key: np.nan_to_num(change) for key, change in step.items()}
    reach = [np.abs(step[block.key]).max(axis=(1, 2)) * block.link.has_edge for block in blocks]
    longest = np.max(reach, axis=None if together else 0)
    length = np.full(len(before), _LONGEST) / np.maximum(longest, _LONGEST)

    def moved() -> Tensors:
        return {key: origin[key] + length[:, None, None] * change for key, change in step.items()}

    for _ in range(12):
        gain = objective(trial := moved()) - before
        worse = ~((np.full_like(gain, gain.sum()) if together else gain) >= -1e-9) & (length > 0)
        if not worse.any():
            return trial
        length[worse] /= 3
    length[worse] = 0
    return moved()
