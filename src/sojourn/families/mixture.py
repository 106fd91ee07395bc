"""Mixtures within a state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError, whole_number
from sojourn.families.base import Family, Parameter, family_named
from sojourn.families.categorical import draw_positions
from sojourn.families.links import SOFTMAX
from sojourn.families.machinery import MODIFIERS
from sojourn.families.modifiers.wrapper import Wrapper
from sojourn.families.numerics.guessing import guess_components
from sojourn.families.options import ProportionOptions, shared_names
from sojourn.families.per_column import PerColumn
from sojourn.kernels.densities.scaling import normalise


class Mixture(Wrapper):
    """In each state, one of several copies of a family, chosen with the probabilities `weights`.

    The family's parameters gain an axis of components after that of the states.

    Parameters
    ----------
    of : Family
        The family of the components, with its own formulas and links. One that was given a list of columns, as
        `Normal(["a", "b"])`, gives a list of mixtures: each column chooses its component by itself.
    components : int
        How many there are in each state.
    weights : str, optional
        A formula for the log odds of each component against the first.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(1, sj.Mixture(sj.Normal("y"), components=2)).fit(data).parameters["y.mean"].shape
    (1, 2)
    """

    def __init__(
        self,
        of: Family | Mapping[str, Any],
        components: int = 2,
        *,
        weights: str | None = None,
        **options: Unpack[ProportionOptions],
    ) -> None:
        base, components = _component(of), whole_number("components", components, most=100)
        for name, value in options.items():
            is_repeated = name == "links" and value == base.links  # as in some stored files
            if not (value is None or is_repeated or name in ("shared", *MODIFIERS)):
                raise SojournError(
                    f"Mixture has no argument {name}. Give it to the family of the components."
                )
        stacked = [
            item
            if item.source
            else replace(item, link=item.link.repeated(components), shape=(components, *item.shape))
            for item in base.parameters
        ]
        super().__init__(
            base,
            name="Mixture",
            components=components,
            parameters=(*stacked, Parameter("weights", SOFTMAX, (components,))),
            formulas=base.formulas | ({} if weights is None else {"weights": weights}),
            shared=tuple(dict.fromkeys([*base.shared, *shared_names(options.get("shared"))])),
        )
        self._check_arguments()

    @classmethod
    def _one_by_one(cls, first: Any) -> list[Any] | None:
        return families if isinstance(families := _described(first), PerColumn) else None

    def arguments(self) -> dict[str, Any]:
        own = {
            "weights": self.formulas.get("weights"),
            "shared": [n for n in self.shared if n not in self.base.shared],
        }
        family = {"family": self.base.name, **self.base.arguments()}
        return {"of": family, "components": self.components} | {name: v for name, v in own.items() if v}

    def axis_labels(self, name: str) -> list[list[Any]]:
        return [list(range(self.components)), *self.base.axis_labels(name)]

    @cached_property
    def margins(self) -> tuple[Family, ...]:
        inner = self.base.margins
        return (self,) if len(inner) == 1 else tuple(Mixture(margin, self.components) for margin in inner)

    def margin_values(self, position: int, values: dict[str, Array]) -> dict[str, Array]:
        if len(self.margins) == 1:
            return values
        inner = self.base.margin_values(position, self._folded(values))
        return {name: self._unfolded(value) for name, value in inner.items()} | {"weights": values["weights"]}

    def _folded(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """The base's parameters, with a row for each component of each state."""
        folded = {}
        for item in self.base.parameters:
            value = values[item.name]
            if item.source:
                folded[item.name] = np.repeat(value, self.components, axis=0)
            else:
                folded[item.name] = value.reshape(-1, *value.shape[2:])
        return folded

    def _unfolded(self, table: Array) -> Array:
        return table.reshape(-1, self.components, *table.shape[1:])

    def _average(self, function: Callable[..., Array], y: Array, values: dict[str, Array]) -> Array:
        return (values["weights"] * self._unfolded(function(y, **self._folded(values)))).sum(axis=1)

    def component_densities(self, y: Array, **values: Array) -> tuple[Array, Array]:
        own = self._unfolded(self.base.log_density(y, **self._folded(values)))
        return own, shares_of(own, np.log(values["weights"]))[1]

    def log_density(self, y: Array, **values: Array) -> Array:
        own = self._unfolded(self.base.log_density(y, **self._folded(values)))
        return shares_of(own, np.log(values["weights"]))[0]

    def derivatives(self, y: Array, **values: Array) -> dict[str, Array]:
        shares = self.component_densities(y, **values)[1]
        return self._mixed_derivatives(
            shares, self.base.derivatives(y, **self._folded(values)), values["weights"]
        )

    def _mixed_derivatives(
        self, shares: Array, derivatives: dict[str, Array], weights: Array
    ) -> dict[str, Array]:
        return {"weights": shares / np.maximum(weights, 1e-150)} | {
            name: self._unfolded(derivative) * np.expand_dims(shares, tuple(range(2, derivative.ndim)))
            for name, derivative in derivatives.items()
        }

    def cdf(self, y: Array, **values: Array) -> Array:
        return self._average(self.base.cdf, y, values)

    def survival(self, y: Array, **values: Array) -> Array:
        return self._average(self.base.survival, y, values)

    def _tail_shares(self, y: Array, upper: bool, values: dict[str, Array]) -> tuple[Array, Array]:
        own = self._unfolded(self.base.log_tail(y, upper, **self._folded(values)))
        return shares_of(own, np.log(values["weights"]))

    def log_tail(self, y: Array, upper: bool, **values: Array) -> Array:
        return self._tail_shares(y, upper, values)[0]

    def tail_derivatives(self, y: Array, upper: bool, **values: Array) -> dict[str, Array]:
        derivatives = self.base.tail_derivatives(y, upper, **self._folded(values))
        return self._mixed_derivatives(self._tail_shares(y, upper, values)[1], derivatives, values["weights"])

    def sample(self, rng: np.random.Generator, **values: Array) -> Array:
        return self.base.sample(rng, **self.of_components(draw_positions(rng, values["weights"]), values))

    def of_components(self, chosen: Array, values: Mapping[str, Array]) -> dict[str, Array]:
        """The base's parameters in one component for each case, as `sample` takes them."""
        cases = np.arange(len(chosen))
        return {
            item.name: values[item.name]
            if item.source
            else np.moveaxis(values[item.name][chosen, ..., cases], 0, -1)
            for item in self.base.parameters
        }

    def expectation(self, **values: Array) -> Array | None:
        means = self.base.expectation(**self._folded(values))
        return None if means is None else (values["weights"] * self._unfolded(means)).sum(axis=1)

    def estimate(self, y: Array, weights: Array, **known: Array) -> dict[str, Array]:
        split = guess_components(y, weights, self.components)
        values = self.base.estimate(y, split.reshape(-1, split.shape[-1]), **known)
        totals = split.sum(axis=-1) + 1e-300
        shares = totals / totals.sum(axis=1, keepdims=True)
        return {name: self._unfolded(value) for name, value in values.items()} | {"weights": shares}

    def component_order(self, values: Mapping[str, Array]) -> Array:
        first = values[self.base.parameters[0].name]
        return np.argsort(first.reshape(*first.shape[:2], -1)[..., 0], axis=1, kind="stable")


def _described(family: Any) -> Any:
    if not isinstance(family, Mapping):
        return family
    options = dict(family)
    return family_named(options.pop("family", None))(**options)


def _component(family: Any) -> Family:
    family = _described(family)
    if not isinstance(family, Family):
        raise SojournError(
            f"Mixture takes one family, as in Mixture(Normal('y'), components=2), not {family!r}."
        )
    if isinstance(family, Wrapper):
        raise SojournError(
            "A mixture's components must be a plain family. Give zero_inflated=, one_inflated= and censoring to "
            "Mixture itself."
        )
    if family.kind == "label" or family.is_binary:
        raise SojournError(f"A mixture of {family.name} is itself a {family.name}, so use that.")
    if family.sums_to_trials:
        raise SojournError(f"A mixture cannot be of {family.name}. Give the model more states instead.")
    if family.ar:
        raise SojournError("A mixture cannot have ar. Put a term such as lag(y) in mean=.")
    return family


def shares_of(log_densities: Array, log_weights: Array) -> tuple[Array, Array]:
    """The log of a weighted sum over the components, (states, components, cases), and each one's share of it."""
    shares = np.add(log_densities, log_weights, order="C")
    peaks, totals = normalise(shares)
    return peaks + in_logs(totals), shares
