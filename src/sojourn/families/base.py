"""What every emission family is."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.links import IDENTITY, Link, in_logs, link_named
from sojourn.families.numerics.guessing import guess_parameters
from sojourn.families.numerics.tails import FAR_TAIL, summed_tail
from sojourn.families.priors import Conjugacy, DefaultPrior
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.design import factors_of
from sojourn.formulas.response import Response
from sojourn.formulas.terms import read_formula
from sojourn.timegrid.steps import Kind

FAMILIES: dict[str, type["Family"]] = {}
# By keyword, what builds a family that has it: a function of the class, its arguments and its options.
MODIFIERS: dict[str, Callable[..., "Family"]] = {}
_LIKELIHOOD = ("kind", "log_density", "derivatives", "estimate")  # what a conjugate or compiled path replaces
_COARSE_TAIL = 1e-7  # below it, 1 less the distribution function has under nine digits


@dataclass(frozen=True)
class Parameter:
    name: str
    link: Link  # the default, which also gives the parameter's range; or its name
    shape: tuple[int, ...] = ()  # within one state
    may_be_zero: bool = False  # under a log link
    source: str | None = None  # the column that holds its values, if it is data and not estimated
    prior: DefaultPrior | None = None  # None leaves it to `Family.default_prior`

    def __post_init__(self) -> None:
        if not isinstance(self.link, Link):
            object.__setattr__(self, "link", link_named(self.link))


class Family:
    """The distribution of a response within a state.

    A subclass lists `parameters` and supplies `log_density`, `derivatives`, `cdf` and `sample`. These take
    `y`, (cases,), never missing, and each parameter by name: (states, cases), or (states, components, cases)
    for a vector, where the last axis has length 1 if the parameter is constant. They return (states, cases).

    `response` is a column, its `diff(...)`, or a monotone transform of either. A keyword named after a parameter
    gives it a formula. `shared` lists the parameters that do not switch with the state, and `links` maps
    parameters to other links. `zero_inflated`, `one_inflated`, `censored_below` and `censored_above` give a
    `Wrapper` round the family.

    A family of several columns takes `y` as (columns, cases), with NaN where a row is partly missing. What
    concerns one column (`read`, `recorded`, `cdf`) is asked of its `margins`.
    """

    parameters: tuple[Parameter, ...] = ()
    kind: Kind = "number"
    support: str = "a finite number"  # completes "... must be"
    closed_form: bool = False  # whether `estimate` maximises the weighted likelihood
    settings: tuple[str, ...] = ()  # a subclass's own arguments, kept as attributes
    is_location_family = False  # whether the first parameter only shifts the distribution
    takes_ar = False
    ar = 0  # lags of the response in the first parameter's predictor
    stable = False  # whether estimation keeps those lags stationary
    levels: Sequence[Any] | None = ()  # the labels of a family of that kind; None until they are learned
    components = 1  # of a mixture
    limits = (-np.inf, np.inf)  # y is held between these, by censoring
    sums_to_trials = False  # whether the columns share out a total, which the likelihood takes as given
    total: str | None = None  # that total's column, if it is worked out from them and data need not hold it

    def __init_subclass__(cls, listed: bool = True) -> None:
        if listed:
            FAMILIES[cls.__name__] = cls

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        for keyword in sorted(MODIFIERS):
            if is_given(options.get(keyword)):
                return MODIFIERS[keyword](cls, arguments, options)
        return super().__new__(cls)

    def __init__(
        self,
        response: str,
        *,
        shared: str | Iterable[str] = (),
        links: Mapping[str, str] | None = None,
        **formulas: Any,
    ) -> None:
        self.response = Response(response)
        self.shared = shared_names(shared)
        self.links = chosen_links(links)
        self.formulas = {
            name: text for name, text in formulas.items() if text is not None and name not in MODIFIERS
        }
        self._check_arguments()

    def _check_arguments(self) -> None:
        defaults = {parameter.name: parameter.link for parameter in self.parameters if not parameter.source}
        sharable = [*defaults, *["ar"] * bool(self.ar)]
        for names, choices in ((self.formulas, defaults), (self.links, defaults), (self.shared, sharable)):
            for name in names:
                if (name.partition(":")[0] if names is self.shared else name) not in choices:
                    raise unknown(f"parameter of {self.name} called", name, choices)
        for name, link in self.links.items():
            if not isinstance(link, str) or link not in defaults[name].alternatives():
                raise unknown(f"link for {name} called", link, defaults[name].alternatives())
        for name, text in self.formulas.items():
            if not isinstance(text, str):
                raise SojournError(
                    f"{name}= takes a formula, such as 'x', not {text!r}. A value goes in Model(fixed=) or given()."
                )
        factors_of(map(read_formula, self.formulas.values()), {})
        if self.response.transformed and self.discrete:
            raise SojournError(f"{self.name} takes a bare column, not {self.response.text!r}.")
        if self.response.level and self.kind in ("label", "angle"):
            raise SojournError(f"{self.name} takes no diff(...): that needs a family of numbers or counts.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(f"A family cannot be changed. Make another with {name}=.")
        super().__setattr__(name, value)

    def log_density(self, y: Array, **values: Any) -> Array:
        raise NotImplementedError

    def derivatives(self, y: Array, **values: Any) -> dict[str, Array]:
        """The derivative of the log-density in each parameter, shaped like a parameter that varies."""
        return self.differences(partial(self.log_density, y), values)

    def cdf(self, y: Array, **values: Any) -> Array:
        """P(Y <= y)."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, **values: Any) -> Array:
        """One draw a case. Here parameters have no state axis: (cases,) or (components, cases)."""
        raise NotImplementedError

    def survival(self, y: Array, **values: Any) -> Array:
        """P(Y > y). Override it to keep the digits of the far tail."""
        return 1 - self.cdf(y, **values)

    def log_tail(self, y: Array, upper: bool, **values: Any) -> Array:
        """The log of `survival` if `upper`, else of `cdf`: what a censored value contributes.

        Where those have lost their digits it sums the density, which is slow.
        """
        tail = (self.survival if upper else self.cdf)(y, **values)
        result, is_coarse = in_logs(tail), upper and type(self).survival is Family.survival
        is_far = (tail < (_COARSE_TAIL if is_coarse else FAR_TAIL)) & (self.kind in ("number", "count"))
        for point in np.unique(np.broadcast_to(y, tail.shape)[is_far]):
            states, cases = np.nonzero(is_far & (y == point))
            own = {name: v[states, ..., cases % v.shape[-1], None] for name, v in values.items()}
            result[states, cases] = summed_tail(self, own, point, upper)
        return result

    def tail_derivatives(self, y: Array, upper: bool, **values: Any) -> dict[str, Array]:
        """As `derivatives`, of `log_tail`."""
        with np.errstate(invalid="ignore"):  # a tail of exactly 0 has no slope
            slopes = self.differences(partial(self.log_tail, y, upper), values)
        return {name: np.where(np.isfinite(slope), slope, 0) for name, slope in slopes.items()}

    def differences(
        self, function: Callable[..., Array], values: dict[str, Array], names: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Derivatives of a function of the parameters by central differences, within their ranges."""
        derivatives = {}
        for item in self.parameters:
            if item.source or (names is not None and item.name not in names):
                continue
            value, slopes = values[item.name], []
            for entry in np.ndindex(item.shape):
                step, place = np.zeros(value.shape), (slice(None), *entry)
                step[place] = 1e-5 * item.link.room(value[place])
                up, down = (function(**values | {item.name: value + sign * step}) for sign in (1, -1))
                slopes.append((up - down) / (2 * step[place]))
            derivatives[item.name] = np.stack(slopes, axis=1).reshape(*value.shape[:-1], -1)
        return derivatives

    def expectation(self, **values: Any) -> Array | None:
        """The mean of y, or of exp(iy) for an angle, shaped like a scalar parameter; None without a formula."""
        return None

    def quantile(self, scores: Array, **values: Any) -> Array | None:
        """The y whose cdf is that of these Normal scores, with parameters as in `sample`; None without a formula."""
        return None

    def component_densities(self, y: Array, **values: Any) -> tuple[Array, Array]:
        """For a mixture, each component's log-density and its share of the state's: (states, components, cases)."""
        raise NotImplementedError

    def component_order(self, values: Mapping[str, Array]) -> Array | None:
        """For a mixture, (states, components): the order in which to report them."""
        return None

    def estimate(self, y: Array, weights: Array, **known: Array) -> dict[str, Array]:
        """Parameters that suit each row of `weights`, (states, cases); any left out start at link value 0.

        `known` holds the parameters that have a source.
        """
        if known or y.ndim > 1 or any(item.shape for item in self.parameters):
            return {}
        links = {item.name: item.link for item in self.parameters}
        return guess_parameters(self.log_density, links, y, weights)

    def in_support(self, y: Array) -> Array:
        return np.isfinite(y)

    def is_atom(self, y: Array) -> Array:
        """Where `log_density` is the log of a probability, not of a density."""
        return np.full(y.shape, self.discrete)

    def has_likelihood_of(self, family: type["Family"]) -> bool:
        """Whether it is of that class, with the likelihood and its maximum as that class has them."""
        return (
            isinstance(self, family)
            and all(getattr(type(self), name) is getattr(family, name) for name in _LIKELIHOOD)
            and family.parameters in ((), self.parameters)
        )

    @property
    def conjugacy(self) -> Conjugacy | None:
        return None

    def default_prior(self, parameter: Parameter) -> DefaultPrior:
        """The one that the parameter declares, or else the one that its place and its conventional name suggest."""
        if parameter.prior:
            return parameter.prior
        conventions = {"df": DefaultPrior.DEGREES_OF_FREEDOM}
        if self.discrete:
            conventions["rate"] = DefaultPrior.COUNT_RATE
        if self.parameters[0].link is IDENTITY:
            conventions |= {"sd": DefaultPrior.SD, self.parameters[0].name: DefaultPrior.LOCATION}
        return conventions.get(parameter.name, DefaultPrior.BY_LINK)

    @property
    def ar_key(self) -> str:
        """The key of the autoregression's coefficients."""
        return f"{self.column}.ar"

    def trial_counts(self, **values: Array) -> Array | None:
        """For a family that counts among trials, how many there are: (states or 1, cases or 1)."""
        return None

    def mean_by(
        self, mean_of: Callable[["Family", dict[str, Array]], Array], values: dict[str, Array]
    ) -> Array:
        """The mean, given a function that finds it for any family without a point mass."""
        return mean_of(self, values)

    @property
    def discrete(self) -> bool:
        return self.kind in ("count", "label")

    @property
    def is_binary(self) -> bool:
        return self.kind == "count" and not self.in_support(np.arange(2.0, 5.0)).any()

    @property
    def only_rises(self) -> bool:
        """Whether it takes differences, and none of readings that fall."""
        if not (level := self.response.level) or not level.increasing:
            return False
        try:
            falls = self.response.transform(np.array([-1e-9, -1.0]))
        except SojournError:
            return True
        return not self.in_support(falls).any()

    @property
    def name(self) -> str:
        """Its key in FAMILIES."""
        return type(self).__name__

    @property
    def uncensored(self) -> "Family":
        """The distribution of y before it is held within `limits`."""
        return self

    @property
    def margins(self) -> tuple["Family", ...]:
        """A family of one column for each of its columns."""
        return (self,)

    def margin_values(self, position: int, values: dict[str, Array]) -> dict[str, Array]:
        """The parameters of one of `margins`, from this family's, state first."""
        return values

    def by_column(self, y: Array) -> dict[str, Array]:
        """The result of `read` or `sample`, by response column."""
        return dict(zip((item.column for item in self.margins), np.atleast_2d(y), strict=True))

    @property
    def is_additive(self) -> bool:
        """Whether the first parameter's predictor just adds to the `uncensored` y, so `ar` can come afterwards."""
        return not self.discrete and self.link(self.parameters[0]) is IDENTITY

    @property
    def column(self) -> str:
        """The response's column, and the start of the parameters' keys. With several columns, only the latter."""
        return self.response.column

    def link(self, parameter: Parameter) -> Link:
        chosen = self.links.get(parameter.name)
        return parameter.link if chosen is None else parameter.link.alternatives()[chosen]

    def strays(self, values: Mapping[str, Array]) -> Iterator[tuple[Parameter, Array]]:
        """The parameters that a chosen link lets leave their range, with a mask of where they have."""
        for item in self.parameters:
            if item.name in self.links:
                value = values[item.name]
                if (outside := ~(item.link.allows(value) | (item.may_be_zero & (value == 0)))).any():
                    yield item, outside

    def check_range(self, values: Mapping[str, Array]) -> None:
        for item, outside in self.strays(values):
            raise SojournError(
                f"'{self.column}.{item.name}' must be {item.link.expects}, but with the {self.links[item.name]} link "
                f"these covariates make it {values[item.name][outside][0]:.4g}. Use the default link."
            )

    def checked_sample(self, rng: np.random.Generator, values: Mapping[str, Array]) -> Array:
        self.check_range(values)
        return self.sample(rng, **values)

    def axis_labels(self, name: str) -> list[list[Any]]:
        """What each axis of a parameter's shape runs over."""
        return [list(range(size)) for item in self.parameters if item.name == name for size in item.shape]

    def learn(self, scope: Scope) -> Self:
        """The family, with whatever it must take from the fitted data."""
        return self

    def check_values(self, parameters: Mapping[str, Array]) -> None:
        """Refuse a user's parameters, by key, that are each in range but do not go together."""

    def notes(self, parameters: Mapping[str, Array], labels: list[Any]) -> list[str]:
        """What a summary should say about these estimates. `labels` name the states."""
        return []

    def check_estimable(self, y: Array) -> None:
        """Refuse data from which the parameters cannot be estimated."""

    def complete(self, given: Mapping[str, Any]) -> Self:
        """As `learn`, but from parameter values by key, for a model that has no data."""
        return self

    def as_measured(self, column: Any) -> Any:
        """The recorded column as lags of it should see it: a value past an instrument's limit is at the limit."""
        return column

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
            name: value
            for name, value in options.items()
            if value not in (None, [], {}) and value is not False
        }

    def replace(self, **changes: Any) -> Any:
        return FAMILIES[self.name](**(self.arguments() | changes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        arguments = self.arguments()
        first = arguments.pop(next(iter(arguments)))
        if isinstance(first, dict):
            first = described_family(first)
        named = [f"{name}={value!r}" for name, value in arguments.items() if (name, value) != ("ar", 0)]
        return f"{self.name}({', '.join([repr(first), *named])})"


def is_given(option: Any) -> bool:
    """A limit of 0 counts."""
    return option is not None and option is not False


def shared_names(shared: Any) -> tuple[str, ...]:
    is_list = isinstance(shared, Iterable) and not isinstance(shared, str | Mapping)
    names = tuple(shared) if is_list else () if shared is None else (shared,)
    if not all(isinstance(name, str) for name in names):
        raise SojournError(
            f"shared must list parameters, as ['sd'], not {shared!r}. Each is then the same in all states."
        )
    return names


def check_ordered(name: str, items: Any) -> None:
    if isinstance(items, set | frozenset | Mapping):
        raise SojournError(f"{name} must be a list, as their order matters, not {items!r:.60}.")


def chosen_links(links: Any) -> dict[str, str]:
    if not isinstance(links, Mapping | None):
        raise SojournError(f"links must map parameters to links, as {{'mean': 'log'}}, not {links!r}.")
    return dict(links or {})


def family_named(name: Any) -> type[Family]:
    if not isinstance(name, str) or name not in FAMILIES:
        error = unknown("family", name, sorted(FAMILIES))
        raise SojournError(f"{error} A family of your own must be defined, or imported, first.")
    return FAMILIES[name]


def described_family(description: Mapping[str, Any]) -> Family:
    """From its arguments, with its name under the key "family"."""
    options = dict(description)
    return family_named(options.pop("family", None))(**options)
