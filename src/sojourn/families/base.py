"""What every emission family is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from sojourn.arrays import Array
from sojourn.data.steps import Kind
from sojourn.errors import SojournError, unknown
from sojourn.families.links import IDENTITY, LINKS, Link, Softmax
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.design import factors_of
from sojourn.formulas.response import Response
from sojourn.formulas.terms import read_formula

FAMILIES: dict[str, type["Family"]] = {}


@dataclass(frozen=True)
class Parameter:
    name: str
    link: Link  # the default, which also gives the parameter's range
    shape: tuple[int, ...] = ()  # within one state
    may_be_zero: bool = False  # under a log link


class Family:
    """The distribution of a response within a state.

    A subclass lists `parameters` and supplies `log_density`, `derivatives`, `cdf` and `sample`. These take
    `y`, (cases,), never missing, and each parameter by name: (states, cases), or (states, components, cases)
    for a vector, where the last axis has length 1 if the parameter is constant. They return (states, cases).

    `response` is a column or a monotone transform of one. A keyword named after a parameter gives it a
    formula. `shared` lists the parameters that do not switch with the state, and `links` maps parameters
    to other links.
    """

    parameters: tuple[Parameter, ...] = ()
    kind: ClassVar[Kind] = "number"
    support: ClassVar[str] = "a finite number"  # completes "... must be"
    closed_form: ClassVar[bool] = False  # whether `estimate` maximises the weighted likelihood
    settings: ClassVar[tuple[str, ...]] = ()  # a subclass's own arguments, kept as attributes
    ar = 0  # lags of the response in the first parameter's predictor

    def __init_subclass__(cls) -> None:
        FAMILIES[cls.__name__] = cls

    def __init__(
        self,
        response: str,
        *,
        shared: str | Iterable[str] = (),
        links: Mapping[str, str] | None = None,
        **formulas: str | None,
    ) -> None:
        self.response = Response(response)
        self.shared = (shared,) if isinstance(shared, str) else tuple(shared)
        self.links = dict(links or {})
        self.formulas = {name: text for name, text in formulas.items() if text is not None}
        self._check_arguments()

    def _check_arguments(self) -> None:
        defaults = {parameter.name: parameter.link for parameter in self.parameters}
        sharable = [*defaults, *["ar"] * bool(self.ar)]
        for names, choices in ((self.formulas, defaults), (self.links, defaults), (self.shared, sharable)):
            for name in names:
                if str(name).partition(":")[0] not in choices:
                    raise unknown(f"parameter of {type(self).__name__} called", name, choices)
        for name, link in self.links.items():
            if link not in LINKS or isinstance(defaults[name], Softmax):
                raise unknown(f"link for {name} called", link, [] if link in LINKS else LINKS)
        factors_of(map(read_formula, self.formulas.values()), {})
        if self.response.transformed and self.discrete:
            raise SojournError(f"{type(self).__name__} takes a bare column, not {self.response.text!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(f"A family cannot be changed. Make another with {name}=.")
        super().__setattr__(name, value)

    def log_density(self, y: Array, **values: Any) -> Array:
        raise NotImplementedError

    def derivatives(self, y: Array, **values: Any) -> dict[str, Array]:
        """The derivative of the log-density in each parameter, shaped like a parameter that varies."""
        raise NotImplementedError

    def cdf(self, y: Array, **values: Any) -> Array:
        """P(Y <= y)."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, **values: Any) -> Array:
        """One draw a case. Here parameters have no state axis: (cases,) or (components, cases)."""
        raise NotImplementedError

    def survival(self, y: Array, **values: Any) -> Array:
        """P(Y > y). Override it to keep the digits of the far tail."""
        return 1 - self.cdf(y, **values)

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        """Parameters that suit each row of `weights`, (states, cases); any left out start at link value 0."""
        return {}

    def in_support(self, y: Array) -> Array:
        return np.isfinite(y)

    def is_atom(self, y: Array) -> Array:
        """Where `log_density` is the log of a probability, not of a density."""
        return np.full(y.shape, self.discrete)

    @property
    def discrete(self) -> bool:
        return self.kind in ("count", "label")

    @property
    def is_additive(self) -> bool:
        """Whether adding to the first parameter's predictor just adds to y, so `ar` can be applied afterwards."""
        return not self.discrete and self.link(self.parameters[0]) is IDENTITY

    @property
    def column(self) -> str:
        return self.response.column

    def link(self, parameter: Parameter) -> Link:
        return LINKS[self.links[parameter.name]] if parameter.name in self.links else parameter.link

    def axis_labels(self, name: str) -> list[list[Any]]:
        """What each axis of a parameter's shape runs over."""
        return [list(range(size)) for item in self.parameters if item.name == name for size in item.shape]

    def learn(self, scope: Scope) -> Self:
        """The family, with whatever it must take from the fitted data."""
        return self

    def complete(self, given: Mapping[str, Any]) -> Self:
        """As `learn`, but from parameter values by key, for a model that has no data."""
        return self

    def read(self, scope: Scope) -> Array:
        """The response at each step as the family models it, NaN where it is missing."""
        return numbers(self.response.tree, scope)

    def recorded(self, y: Array) -> Any:
        """The inverse of `read`."""
        return self.response.inverse(y)

    def arguments(self) -> dict[str, Any]:
        """JSON-ready arguments that make this family again."""
        options = {name: getattr(self, name) for name in self.settings}
        options |= {"shared": list(self.shared), "links": self.links, **self.formulas}
        return {"response": self.response.text} | {
            name: value for name, value in options.items() if value not in (None, [], {})
        }

    def replace(self, **changes: Any) -> Self:
        return type(self)(**(self.arguments() | changes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        arguments = self.arguments()
        response = arguments.pop("response")
        named = [f"{name}={value!r}" for name, value in arguments.items() if (name, value) != ("ar", 0)]
        return f"{type(self).__name__}({', '.join([repr(response), *named])})"


def weighted_mean(values: Array, weights: Array) -> Array:
    """(states,) for values of shape (cases,) or (states, cases)."""
    return (weights * values).sum(axis=-1) / np.maximum(weights.sum(axis=-1), 1e-300)


def weighted_moments(y: Array, weights: Array) -> dict[str, Array]:
    mean = weighted_mean(y, weights)
    return {"mean": mean, "sd": np.sqrt(weighted_mean((y - mean[:, None]) ** 2, weights))}
