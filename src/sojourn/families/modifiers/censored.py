"""Censoring at an instrument's limits, for any family whose values have an order."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.families.machinery import MODIFIERS
from sojourn.families.modifiers.wrapper import Wrapper, at_cases
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.syntax import parse, quote

_KEYWORDS = ("censored_below", "censored_above")


class Censored(Wrapper, listed=False):
    """A value at or past a limit says only that the true one is at or past it.

    `bounds` are the limits as recorded, and `limits` the same on the scale that the family models.
    """

    bounds: tuple[float, float]

    def __init__(self, base: Family, below: Any, above: Any) -> None:
        if base.kind not in ("number", "count") or len(base.margins) > 1:
            raise SojournError(f"{base.name} cannot be censored: that needs one column of ordered numbers.")
        if base.response.level:
            raise SojournError(
                f"{base.response.quantity} cannot be censored, as a reading at a limit bears on two differences. "
                "If the limit is on the differences themselves, give them a column of their own."
            )
        bounds = (_checked(base, _KEYWORDS[0], below, -np.inf), _checked(base, _KEYWORDS[1], above, np.inf))
        if not bounds[0] < bounds[1]:
            raise SojournError(f"censored_below={below} must be less than censored_above={above}.")
        sign = 1 if base.response.increasing else -1
        ends = [_modelled(base, bound) if np.isfinite(bound) else sign * bound for bound in bounds]
        super().__init__(base, bounds=bounds, takes_ar=base.takes_ar, limits=tuple(ends[::sign]))

    @property
    def uncensored(self) -> Family:
        return self.base

    def arguments(self) -> dict[str, Any]:
        given = zip(_KEYWORDS, self.bounds, strict=True)
        return super().arguments() | {name: bound for name, bound in given if np.isfinite(bound)}

    def as_measured(self, column: Any) -> Any:
        return np.clip(column, *self.bounds) if isinstance(column, np.ndarray) else column

    def read(self, scope: Scope) -> Array:
        measured = self.as_measured(numbers(parse(quote(self.column)), scope))
        return self.base.read(replace(scope, columns={**scope.columns, self.column: measured}))

    def recorded(self, y: Array) -> Any:
        at_low, at_high = self.bounds if self.response.increasing else self.bounds[::-1]
        inner = self.as_measured(self.base.recorded(y))
        return np.where(y <= self.limits[0], at_low, np.where(y >= self.limits[1], at_high, inner))

    def is_atom(self, y: Array) -> Array:
        return self.base.is_atom(y) | (y <= self.limits[0]) | (y >= self.limits[1])

    def _tails(
        self, y: Array, values: dict[str, Array]
    ) -> Iterator[tuple[Array, Array, bool, dict[str, Array]]]:
        """For each limit that is reached: the cases there, and the arguments of the base's `log_tail`."""
        low, high = self.limits
        for reached, edge, upper in ((y <= low, low, False), (y >= high, high - self.discrete, True)):
            if len(cases := np.flatnonzero(reached)):
                yield cases, np.array([edge], float), upper, at_cases(values, cases)

    def log_density(self, y: Array, **values: Array) -> Array:
        table = self.base.log_density(y, **values)
        for cases, edge, upper, own in self._tails(y, values):
            table[:, cases] = self.base.log_tail(_repeated(edge, own), upper, **own)
        return table

    def derivatives(self, y: Array, **values: Array) -> dict[str, Array]:
        derivatives = {
            name: np.broadcast_to(derivative, (*values[name].shape[:-1], len(y))).copy()
            for name, derivative in self.base.derivatives(y, **values).items()
        }
        for cases, edge, upper, own in self._tails(y, values):
            for name, derivative in self.base.tail_derivatives(_repeated(edge, own), upper, **own).items():
                derivatives[name][..., cases] = derivative
        return derivatives

    def cdf(self, y: Array, **values: Array) -> Array:
        low, high = self.limits
        return np.where(y < low, 0, np.where(y >= high, 1, self.base.cdf(y, **values)))

    def survival(self, y: Array, **values: Array) -> Array:
        low, high = self.limits
        return np.where(y < low, 1, np.where(y >= high, 0, self.base.survival(y, **values)))

    def log_tail(self, y: Array, upper: bool, **values: Array) -> Array:
        (low, high), none, whole = self.limits, -np.inf, 0
        inner = np.where(y < low, whole if upper else none, self.base.log_tail(y, upper, **values))
        return np.where(y >= high, none if upper else whole, inner)

    def component_densities(self, y: Array, **values: Array) -> tuple[Array, Array]:
        return self.base.component_densities(y, **values)

    def sample(self, rng: np.random.Generator, **values: Array) -> Array:
        return np.clip(self.base.sample(rng, **values), *self.limits)

    def estimate(self, y: Array, weights: Array, **known: Array) -> dict[str, Array]:
        return self.base.estimate(y, weights, **known)


def _repeated(edge: Array, values: dict[str, Array]) -> Array:
    """The limit once for each case, or just once if no parameter varies."""
    return np.repeat(edge, max(value.shape[-1] for value in values.values()))


def _checked(base: Family, name: str, limit: Any, default: float) -> float:
    if limit is None:
        return default
    if isinstance(limit, bool) or not isinstance(limit, Real) or not np.isfinite(float(limit)):
        raise SojournError(
            f"{name} must be a number on the scale of the column {base.column!r}, not {limit!r}."
        )
    return int(float(limit)) if float(limit).is_integer() and abs(float(limit)) < 2**53 else float(limit)


def _modelled(base: Family, bound: float) -> float:
    problem = f"The limit {bound:g} is not a value that {base!r} can take. Give it as the column records it."
    try:
        limit = base.response.transform(np.array([bound], float))
    except SojournError as error:
        raise SojournError(problem) from error
    if not base.in_support(limit).all():
        raise SojournError(problem)
    return float(limit[0])


def _censor(family: type[Family], arguments: tuple[Any, ...], options: dict[str, Any]) -> Family:
    others = {name: value for name, value in options.items() if name not in _KEYWORDS}
    return Censored(family(*arguments, **others), *map(options.get, _KEYWORDS))


MODIFIERS.update(dict.fromkeys(_KEYWORDS, _censor))
