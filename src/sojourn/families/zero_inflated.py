"""A point mass at zero, for any family of counts or of positive values."""

from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import MODIFIERS, Family, Parameter, chosen_links, shared_names
from sojourn.families.links import LOGIT, in_logs
from sojourn.families.moments import weighted_mean
from sojourn.families.untransformed import Untransformed
from sojourn.families.wrapper import Wrapper, at_cases

_NEGATIVE = np.array([-1e-9, -1.0])
_LEAST_GUESS = 0.01


class ZeroInflated(Wrapper, listed=False):
    """With probability `zero` the value is 0, and otherwise it comes from the base, which may give 0 too."""

    def __init__(self, base: Family, formula: str | None, shared: list[str], link: str | None) -> None:
        if base.kind in ("number", "count") and len(base.margins) == 1 and base.response.transformed:
            base = Untransformed(base)
        if base.kind not in ("number", "count") or len(base.margins) > 1 or base.in_support(_NEGATIVE).any():
            raise SojournError(f"zero_inflated needs a family of counts or of positive values, not {base!r}.")
        if base.is_binary:
            raise SojournError(f"{base.name} already gives 0 any probability, so leave zero_inflated out.")
        if base.ar:
            raise SojournError("zero_inflated cannot go with ar. Put a term such as lag(log1p(y)) in mean=.")
        super().__init__(
            base,
            parameters=(*base.parameters, Parameter("zero", LOGIT)),
            formulas=base.formulas | ({} if formula is None else {"zero": formula}),
            shared=(*base.shared, *shared),
            links=base.links | ({} if link is None else {"zero": link}),
            support=base.support if base.discrete else f"0 or {base.support}",
            closed_form=base.closed_form and not base.discrete,
        )
        self._check_arguments()

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        # Not `self.links`: a mixture keeps those of its components among their own arguments.
        links = arguments.get("links", {}) | ({"zero": self.links["zero"]} if "zero" in self.links else {})
        own = {"zero_inflated": True, "zero": self.formulas.get("zero")}
        own |= {"shared": list(self.shared), "links": links}
        return arguments | {name: value for name, value in own.items() if value}

    def axis_labels(self, name: str) -> list[list[Any]]:
        return [] if name == "zero" else super().axis_labels(name)

    def in_support(self, y: Array) -> Array:
        return (y == 0) | self.base.in_support(y)

    def is_atom(self, y: Array) -> Array:
        return (y == 0) | self.base.is_atom(y)

    def _stand_in(self, y: Array) -> Array:
        """y with a value that the base can take in place of each that it cannot."""
        return y if self.discrete else np.where(y > 0, y, np.max(y, initial=0) or 0.5)

    def log_density(self, y: Array, zero: Array, **values: Array) -> Array:
        table = self.base.log_density(self._stand_in(y), **values) + np.log1p(-zero)
        zeros = np.flatnonzero(y == 0)
        extra = np.log(at_cases({"zero": zero}, zeros)["zero"])
        table[:, zeros] = np.logaddexp(extra, table[:, zeros]) if self.discrete else extra
        return table

    def derivatives(self, y: Array, zero: Array, **values: Array) -> dict[str, Array]:
        zeros, size = np.flatnonzero(y == 0), (len(zero), len(y))
        own = at_cases(values | {"zero": zero}, zeros)
        extra = own.pop("zero")
        natural = np.exp(self.base.log_density(y[zeros], **own)) if self.discrete else np.zeros(1)
        mass = np.maximum(extra + (1 - extra) * natural, 1e-150)
        by_zero = np.broadcast_to(-1 / np.maximum(1 - zero, 1e-150), size).copy()
        by_zero[:, zeros] = (1 - natural) / mass
        from_base = np.ones(size)
        from_base[:, zeros] = (1 - extra) * natural / mass
        return {"zero": by_zero} | {
            name: slope * from_base.reshape(len(zero), *[1] * (values[name].ndim - 2), len(y))
            for name, slope in self.base.derivatives(self._stand_in(y), **values).items()
        }

    def cdf(self, y: Array, zero: Array, **values: Array) -> Array:
        below = np.where((y > 0) | self.discrete, self.base.cdf(self._stand_in(y), **values), 0)
        return np.where(y < 0, 0, zero + (1 - zero) * below)

    def survival(self, y: Array, zero: Array, **values: Array) -> Array:
        above = np.where((y > 0) | self.discrete, self.base.survival(self._stand_in(y), **values), 1)
        return np.where(y < 0, 1, (1 - zero) * above)

    def log_tail(self, y: Array, upper: bool, zero: Array, **values: Array) -> Array:
        own = self.base.log_tail(self._stand_in(y), upper, **values)
        own = np.where((y > 0) | self.discrete, own, 0 if upper else -np.inf) + in_logs(1 - zero)
        return own if upper else np.logaddexp(in_logs(zero), own)

    def component_densities(self, y: Array, zero: Array, **values: Array) -> tuple[Array, Array]:
        return self.base.component_densities(self._stand_in(y), **values)

    def sample(self, rng: np.random.Generator, zero: Array, **values: Array) -> Array:
        drawn = self.base.sample(rng, **values)
        return np.where(rng.random(drawn.shape) < zero, 0, drawn)

    def expectation(self, zero: Array, **values: Array) -> Array | None:
        mean = self.base.expectation(**values)
        return None if mean is None else (1 - zero) * mean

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
        """Estimates if this share of the zeros are not the base's."""
        extra = (y == 0) * share
        values = self.base.estimate(self._stand_in(y), weights * (1 - extra), **known)
        return values | {"zero": weighted_mean(extra, weights)}


def _inflate(family: type[Family], arguments: tuple[Any, ...], options: dict[str, Any]) -> Family:
    options = dict(options)
    if (choice := options.pop("zero_inflated")) is not True:
        raise SojournError(f"zero_inflated must be True or False, not {choice!r}. A formula goes in zero=.")
    formula, shared = options.pop("zero", None), shared_names(options.pop("shared", ()))
    links = chosen_links(options.pop("links", None))
    own = [name for name in shared if str(name).partition(":")[0] == "zero"]
    link = links.pop("zero", None)
    others = {"links": links, "shared": [name for name in shared if name not in own]}
    options |= {name: value for name, value in others.items() if value}
    return ZeroInflated(family(*arguments, **options), formula, own, link)


MODIFIERS["zero_inflated"] = _inflate
