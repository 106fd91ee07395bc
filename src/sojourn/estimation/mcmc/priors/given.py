"""Reading the priors that a user sets by parameter key."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.priors.defaults import CONCENTRATION
from sojourn.model.parameters.values import by_key, shaped
from sojourn.model.spec.layout import Layout

_SETTINGS = {"concentration", "mean", "sd", "df", "scale", "shape", "rate", "successes", "failures"}


def from_tables(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Priors by key from TOML, where a dot in an unquoted key opens a table."""
    priors: dict[str, Any] = {}
    for key, value in tables.items():
        is_table = isinstance(value, Mapping)
        if is_table and (
            value.keys() - _SETTINGS or any(isinstance(item, Mapping) for item in value.values())
        ):
            priors |= {f"{key}.{inner}": item for inner, item in from_tables(value).items()}
        else:
            priors[key] = value
    return priors


class GivenPriors:
    """Each setting is one number for all entries, one state's values for all states, or a full array."""

    def __init__(self, layout: Layout, given: Mapping[str, Any] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise SojournError(f"priors must be a dict by parameter key, among {list(layout.keys)}.")
        self._layout = layout
        self._given = by_key(given, layout.keys) if given else {}
        for key in self._given:
            block = layout.keys[key]
            if not block.free[block.slots[key].where].any():
                raise SojournError(f"The model fixes {key!r}, so it takes no prior.")

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def chosen_names(self, key: str, choices: list[tuple[str, ...]]) -> tuple[str, ...]:
        """Of the ways to write a prior, the one that the user took."""
        given = self._given[key]
        for names in choices:
            if isinstance(given, Mapping) and set(given) == set(names):
                return names
        ways = " or ".join(map(_written, choices))
        raise SojournError(f"The prior of {key!r} must be written {ways}, not {given!r}.")

    def statements(self) -> list[tuple[str, Array]]:
        """Every setting with its key, as `Symmetry.of` takes them."""
        return [(key, values) for key in self._given for values in self.stated(key)]

    def stated(self, key: str) -> list[Array]:
        """The user's settings, if any, each shaped like the parameter."""
        given = self._given.get(key, {})
        return [
            self._numbers(key, item) for item in (given.values() if isinstance(given, Mapping) else [given])
        ]

    def concentration(self, key: str, default: float = CONCENTRATION) -> Array:
        """Of a Dirichlet prior on each row of probabilities, or of an LKJ prior; 0 for a structural zero."""
        given = self._given.get(key, default)
        if isinstance(given, Mapping):
            (name,) = self.chosen_names(key, [("concentration",)])
            given = given[name]
        values = self._numbers(key, given)
        impossible = self._layout.keys[key].constraints[key] == 0
        _require(key, "concentration", (values > 0) | impossible, "above 0. A transition of 0 goes in forbid")
        return np.where(impossible, 0.0, values)

    def settings(self, key: str, **defaults: Any) -> list[Array]:
        """The named settings of a prior, shaped like the parameter. A user gives all of them or none."""
        names = self.chosen_names(key, [tuple(defaults)]) if key in self else tuple(defaults)
        values = [self._numbers(key, self._given.get(key, defaults)[name]) for name in names]
        for name, value in zip(names, values, strict=True):
            _require(key, name, (value > 0) | (name == "mean"), "above 0")
        return values

    def _numbers(self, key: str, given: Any) -> Array:
        block = self._layout.keys[key]
        slot = block.slots[key]
        values = shaped(key, given, slot.shape, by_row=block.state_axes > 1)
        _require(key, "settings", np.isfinite(values), "finite numbers")
        if block.is_shared and (values != values[0]).any():
            places = block.index[slot.where]
            _require(key, "settings", (places != places[0]).any(), "the same for all states, which share it")
        return values


def _written(names: tuple[str, ...]) -> str:
    return "{" + ", ".join(f'"{name}": ...' for name in names) + "}"


def _require(key: str, name: str, holds: Any, wording: str) -> None:
    if not np.all(holds):
        raise SojournError(f"In the prior of {key!r}, the {name} must be {wording}.")
