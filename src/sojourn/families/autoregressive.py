"""What the families that take `ar=` have in common."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, whole_number
from sojourn.families.base import Family
from sojourn.families.per_column import Responses


class Autoregressive(Family, listed=False):
    """With `ar=p`, y(t) = mean + ar · (y(t-1), ..., y(t-p)) + noise. `stable` keeps that stationary."""

    settings = ("ar", "stable")
    is_location_family = True
    takes_ar = True

    def __init__(self, response: Responses, *, ar: int = 0, stable: bool = False, **options: Any) -> None:
        self.ar = whole_number("ar", ar, least=0, most=100)
        self.stable = stable
        super().__init__(response, **options)
        if not isinstance(stable, bool):
            raise SojournError(f"stable must be True or False, not {stable!r}.")
        if stable and not self.ar:
            raise SojournError("stable=True constrains an autoregression, so it needs ar=1 or more.")
        if stable and not self.is_additive:
            raise SojournError("stable=True needs the identity link for mean.")

    def check_values(self, parameters: Mapping[str, Array]) -> None:
        if self.stable:
            growth = largest_roots(parameters[self.ar_key])
            for state in np.flatnonzero(growth >= 1):
                raise SojournError(
                    f"'{self.ar_key}' is not stationary in state {state} (root {growth[state]:.4g}), which "
                    "stable=True forbids."
                )

    def notes(self, parameters: Mapping[str, Array], labels: list[Any]) -> list[str]:
        growth = largest_roots(parameters[self.ar_key]) if self.stable else np.zeros(0)
        return [
            f"stable=True holds state {labels[state]} at the edge: {self.column} drifts there like a random walk, "
            "and the standard errors of its ar do not apply."
            for state in np.flatnonzero(growth > 1 - 1e-5)
        ]


def largest_roots(coefficients: Array) -> Array:
    """For each row of lag coefficients, the factor by which a disturbance grows in a step, in the long run."""
    rows = np.nan_to_num(coefficients)  # a silent state has none
    return np.array([np.abs(np.roots([1, *-row])).max(initial=0) for row in rows])
