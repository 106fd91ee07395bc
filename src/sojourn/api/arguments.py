"""Arguments that many public methods share."""

from typing import Any

import numpy as np

from sojourn.errors import SojournError


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise SojournError(
            f"seed must be a whole number that is not negative, or None, not {seed!r}."
        ) from error
