"""A point mass at 0, for any family of counts or of positive values; and one at 1, for a family of proportions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError
from sojourn.families.base import Family, Parameter
from sojourn.families.links import LOGIT
from sojourn.families.machinery import MODIFIERS
from sojourn.families.modifiers.untransformed import Untransformed
from sojourn.families.modifiers.wrapper import Wrapper, at_cases
from sojourn.families.numerics.moments import weighted_mean
from sojourn.families.options import chosen_links, is_given, shared_names

POINTS = {"zero": 0.0, "one": 1.0}  # by the name of their probability, the outer wrapper first
_NEGATIVE = np.array([-1e-9, -1.0])
_LEAST_GUESS = 0.01  # EM cannot move a probability that starts at 0


class Inflated(Wrapper, listed=False):
    """With the probability called `mass` the value is `point`, and otherwise it comes from the base.

    A base of counts may give that value too. With masses at both points, the one at 1 is in the base, so `one` is
    the probability of 1 given that the value is not 0.
    """

    mass: str
    point: float

    def __init__(
        self, base: Family, mass: str, formula: str | None, shared: list[str], link: str | None
    ) -> None:
        base = _checked(base, mass)
        super().__init__(
            base,
            mass=mass,
            point=POINTS[mass],
            parameters=(*base.parameters, Parameter(mass, LOGIT)),
            formulas=base.formulas | ({} if formula is None else {mass: formula}),
            shared=(*base.shared, *shared),
            links=base.links | ({} if link is None else {mass: link}),
            support=base.support if base.discrete else f"{POINTS[mass]:g} or {base.support}",
            closed_form=base.closed_form and not base.discrete,
        )
        self._check_arguments()

    def arguments(self) -> dict[str, Any]:
        arguments, mass = super().arguments(), self.mass
        # Not `self.links`: a mixture keeps those of its components among their own arguments.
        links = arguments.get("links", {}) | ({mass: self.links[mass]} if mass in self.links else {})
        own = {f"{mass}_inflated": True, mass: self.formulas.get(mass)}
        own |= {"shared": list(self.shared), "links": links}
        return arguments | {name: value for name, value in own.items() if value}

    def axis_labels(self, name: str) -> list[list[Any]]:
        return [] if name == self.mass else super().axis_labels(name)

    def notes(self, parameters: Mapping[str, Array], labels: list[Any]) -> list[str]:
        both = f"{self.column}.one is the probability of 1 among the values that are not 0."
        return super().notes(parameters, labels) + [both] * isinstance(self.base, Inflated)

    def in_support(self, y: Array) -> Array:
        return (y == self.point) | self.base.in_support(y)

    def is_atom(self, y: Array) -> Array:
        return (y == self.point) | self.base.is_atom(y)

    def _is_inside(self, y: Array) -> Array:
        """Where the base can be asked: anywhere for counts, and else on its side of the point."""
        return (y < 1 if self.point else y > 0) | self.discrete

    def _stand_in(self, y: Array) -> Array:
        """y with a value that the base can take in place of each that it cannot."""
        if self.discrete:
            return y
        return np.where(inside := self._is_inside(y), y, np.max(y * inside, initial=0) or 0.5)

    def log_density(self, y: Array, **values: Array) -> Array:
        chance, cases = values.pop(self.mass), np.flatnonzero(y == self.point)
        table = self.base.log_density(self._stand_in(y), **values) + np.log1p(-chance)
        extra = np.log(at_cases({self.mass: chance}, cases)[self.mass])
        table[:, cases] = np.logaddexp(extra, table[:, cases]) if self.discrete else extra
        return table

    def derivatives(self, y: Array, **values: Array) -> dict[str, Array]:
        cases = np.flatnonzero(y == self.point)
        own = at_cases(values, cases)
        extra, chance = own.pop(self.mass), values.pop(self.mass)
        size = (len(chance), len(y))
        natural = np.exp(self.base.log_density(y[cases], **own)) if self.discrete else np.zeros(1)
        whole = np.maximum(extra + (1 - extra) * natural, 1e-150)
        by_chance = np.broadcast_to(-1 / np.maximum(1 - chance, 1e-150), size).copy()
        by_chance[:, cases] = (1 - natural) / whole
        from_base = np.ones(size)
        from_base[:, cases] = (1 - extra) * natural / whole
        return {self.mass: by_chance} | {
            name: derivative * from_base.reshape(len(chance), *[1] * (values[name].ndim - 2), len(y))
            for name, derivative in self.base.derivatives(self._stand_in(y), **values).items()
        }

    def _tail(self, y: Array, upper: bool, values: dict[str, Array]) -> Array:
        chance, has_point = values.pop(self.mass), (y < self.point) == upper
        own = (self.base.survival if upper else self.base.cdf)(self._stand_in(y), **values)
        own = np.where(self._is_inside(y), own, upper != self.point)
        return np.where(y < 0, upper, chance * has_point + (1 - chance) * own)

    def cdf(self, y: Array, **values: Array) -> Array:
        return self._tail(y, False, values)

    def survival(self, y: Array, **values: Array) -> Array:
        return self._tail(y, True, values)

    def log_tail(self, y: Array, upper: bool, **values: Array) -> Array:
        chance, has_point = values.pop(self.mass), (y < self.point) == upper
        own = self.base.log_tail(self._stand_in(y), upper, **values)
        own = np.where(self._is_inside(y), own, 0 if upper != self.point else -np.inf)
        return np.logaddexp(in_logs(chance * has_point), own + in_logs(1 - chance))

    def component_densities(self, y: Array, **values: Array) -> tuple[Array, Array]:
        del values[self.mass]
        return self.base.component_densities(self._stand_in(y), **values)

    def sample(self, rng: np.random.Generator, **values: Array) -> Array:
        chance = values.pop(self.mass)
        drawn = self.base.sample(rng, **values)
        return np.where(rng.random(drawn.shape) < chance, self.point, drawn)

    def expectation(self, **values: Array) -> Array | None:
        chance = values.pop(self.mass)
        mean = self.base.expectation(**values)
        return None if mean is None else self._mean_with(chance, mean)

    def mean_by(
        self, mean_of: Callable[[Family, Mapping[str, Array]], Array], values: Mapping[str, Array]
    ) -> Array:
        """The point is kept apart, as a numerical mean loses digits in the gap before it."""
        others = {name: value for name, value in values.items() if name != self.mass}
        return self._mean_with(values[self.mass], self.base.mean_by(mean_of, others))

    def _mean_with(self, chance: Array, of_base: Array) -> Array:
        return chance * self.point + (1 - chance) * of_base

    def estimate(self, y: Array, weights: Array, **known: Array) -> dict[str, Array]:
        if not self.discrete:
            return self._with_extra(y, weights, known, 1.0)
        # Half of the zeros are first guessed to be the base's own, which a state of large counts then belies.
        values, zeros = self._with_extra(y, weights, known, 0.5), np.flatnonzero(y == 0)
        own = at_cases({name: value[..., None] for name, value in values.items()} | known, zeros)
        zero = np.maximum(own.pop("zero"), _LEAST_GUESS)
        if len(zeros) and len(own) == len(self.base.parameters):
            shares = np.zeros(weights.shape)
            shares[:, zeros] = zero / (zero + (1 - zero) * np.exp(self.base.log_density(y[zeros], **own)))
            values = self._with_extra(y, weights, known, np.nan_to_num(shares, nan=0.5))
        return values | {"zero": np.maximum(values["zero"], _LEAST_GUESS)}

    def _with_extra(
        self, y: Array, weights: Array, known: dict[str, Array], share: Array | float
    ) -> dict[str, Array]:
        """Estimates if this share of the values at the point are not the base's."""
        extra = (y == self.point) * share
        values = self.base.estimate(self._stand_in(y), weights * (1 - extra), **known)
        return values | {self.mass: weighted_mean(extra, weights)}


def _checked(base: Family, mass: str) -> Family:
    """The base on the recorded scale, if it can take this mass."""
    wanted = "proportions, such as Beta" if mass == "one" else "counts or of positive values"
    unsuited = SojournError(f"{mass}_inflated needs a family of {wanted}, not {base!r}.")
    if base.kind not in ("number", "count") or len(base.margins) > 1:
        raise unsuited
    if base.response.transformed:
        if not Untransformed.serves(base):
            raise unsuited
        base = Untransformed(base)
    if base.in_support(_NEGATIVE).any():
        raise unsuited
    if mass == "one" and base.in_support(np.array([1 - 1e-9, 1, 2])).tolist() != [True, False, False]:
        raise unsuited
    if base.is_binary:
        raise SojournError(f"{base.name} already gives 0 any probability, so leave zero_inflated out.")
    if base.ar:
        raise SojournError(f"{mass}_inflated cannot go with ar. Put a term such as lag(log1p(y)) in mean=.")
    return base


def _inflate(family: type[Family], arguments: tuple[Any, ...], options: dict[str, Any]) -> Family:
    options = dict(options)
    mass = next(name for name in POINTS if is_given(options.get(f"{name}_inflated")))
    if (choice := options.pop(f"{mass}_inflated")) is not True:
        raise SojournError(
            f"{mass}_inflated must be True or False, not {choice!r}. A formula goes in {mass}=."
        )
    formula, shared = options.pop(mass, None), shared_names(options.pop("shared", ()))
    links = chosen_links(options.pop("links", None))
    own = [name for name in shared if str(name).partition(":")[0] == mass]
    link = links.pop(mass, None)
    others = {"links": links, "shared": [name for name in shared if name not in own]}
    options |= {name: value for name, value in others.items() if value}
    return Inflated(family(*arguments, **options), mass, formula, own, link)


MODIFIERS.update({f"{name}_inflated": _inflate for name in POINTS})
