"""States that never show a response, as the dead have no blood pressure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.model.spec.spec import Spec


@dataclass(frozen=True)
class Silence:
    """Of one emission. The first axis of an argument runs over the states, of one model after another."""

    shows: Array  # (states,) whether a state has values

    @property
    def stand_ins(self) -> Array:
        """Each state itself, or for a silent one another. Its own coefficients need not make a distribution."""
        return np.where(self.shows, np.arange(len(self.shows)), self.shows.argmax())

    def with_stand_ins(self, values: Mapping[str, Array]) -> dict[str, Array]:
        by_model = {name: v.reshape(-1, len(self.shows), *v.shape[1:]) for name, v in values.items()}
        return {name: v[:, self.stand_ins].reshape(values[name].shape) for name, v in by_model.items()}

    def given_shown(self, weights: Array) -> Array:
        """Probabilities (states, steps), given that the response has a value; all 0 where it cannot."""
        weights = weights * np.resize(self.shows, len(weights))[:, None]
        totals = weights.sum(axis=0)
        return weights / np.where(totals > 0, totals, 1)


def silence_of(states: int, silent: Sequence[int]) -> Silence | None:
    return Silence(~np.isin(np.arange(states), silent)) if silent else None


def silences(spec: Spec) -> dict[str, Silence]:
    """By emission, of those that have a silent state."""
    return {key: found for key, silent in spec.silent.items() if (found := silence_of(spec.states, silent))}
