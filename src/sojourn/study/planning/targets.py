"""What a plan must achieve, and by how much a size falls short of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.model.parameters.values import by_key
from sojourn.study.entries import Entries
from sojourn.study.estimators import QUANTILE

ERRORS = ("rmse", "relative_rmse", "width")


@dataclass(frozen=True)
class Target:
    measure: str
    subject: str  # a block; for power, one entry; empty for a measure of whole fits
    value: float

    def places(self, entries: Entries) -> Array:
        """Its columns among the measure's scores."""
        if self.measure == "power":
            return np.flatnonzero(entries.names == self.subject)
        return entries.blocks[self.subject] if self.subject else np.array([0])

    def excess(self, figure: Any) -> Array:
        """Above 0 where the target is missed. For errors and power it falls like half the log of the size."""
        figure = np.asarray(figure, float)
        with np.errstate(all="ignore"):
            if self.measure == "failed":
                return np.where(figure > self.value, 2 * (figure - self.value), -np.inf)
            if self.measure == "power":
                seen = np.clip(figure, 0.04, 1 - min(0.005, (1 - self.value) / 4))
                ratio = (special.ndtri(self.value) + QUANTILE) / (special.ndtri(seen) + QUANTILE)
            else:
                ratio = figure / self.value if self.measure in ERRORS else (1 - figure) / (1 - self.value)
            return np.log(np.where(np.isnan(ratio), np.inf, ratio))


FEW_FAILURES = Target("failed", "", 0.05)  # above this share, the fits that are left say too little


def read_targets(given: Mapping[str, Any], entries: Entries) -> tuple[Target, ...]:
    """From `plan`'s arguments by measure, with None for those left out."""
    targets = []
    for measure, wish in given.items():
        if wish is not None and measure in ERRORS:
            targets += _of_blocks(measure, wish, entries)
        elif wish is not None and measure == "power":
            targets += _of_effects(wish, entries)
        elif wish is not None:
            targets.append(Target(measure, "", _between(measure, wish, 0, 1)))
    if not targets:
        raise SojournError(f"Give a target, such as rmse=0.05. The choices are: {', '.join(given)}.")
    return tuple(targets)


def _between(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        bounds = f"above {low}" + (f" and below {high}" if high < np.inf else "")
        raise SojournError(f"{name} must be a number {bounds}, not {value!r}.")
    return float(value)


def _of_blocks(measure: str, wish: Any, entries: Entries) -> list[Target]:
    counted = [key for key, places in entries.blocks.items() if len(places)]
    wishes = by_key(wish, entries.blocks) if isinstance(wish, Mapping) else dict.fromkeys(counted, wish)
    for key in wishes.keys() - counted:
        raise SojournError(
            f"Every true value of {key!r} is zero, and zeros are left out of a block's {measure}."
        )
    return [Target(measure, key, _between(measure, value, 0, np.inf)) for key, value in wishes.items()]


def _of_effects(wish: Any, entries: Entries) -> list[Target]:
    """A key stands for each of its coefficients that is not zero."""
    keys, names = entries.keys[entries.is_effect].tolist(), entries.names[entries.is_effect].tolist()
    if not keys:
        raise SojournError("power is that of detecting a term's effect, and this model has no terms.")
    if not isinstance(wish, Mapping):
        raise SojournError(f"power must say of which effect, as power={{{keys[0]!r}: 0.8}}.")
    targets = []
    for key, value in by_key(wish, [*keys, *names]).items():
        chosen = entries.names[((entries.keys == key) | (entries.names == key)) & (entries.true != 0)]
        if not len(chosen):
            raise SojournError(
                f"{key!r} is zero in this model, so there is no effect to detect. Give it a size."
            )
        targets += [Target("power", name, _between("power", value, 0.05, 1)) for name in chosen.tolist()]
    return targets
