"""The part of a family that the rest of the package uses. The author of a family overrides none of it."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.links import IDENTITY, Link, LinkName
from sojourn.families.options import chosen_links, is_given, shared_names
from sojourn.families.parameter import Parameter
from sojourn.families.per_column import PerColumn, Responses, as_call, listed_responses
from sojourn.families.priors import Conjugacy, DefaultPrior
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.design import factors_of
from sojourn.formulas.response import Response
from sojourn.formulas.terms import read_formula
from sojourn.timegrid.steps import Kind

if TYPE_CHECKING:
    from sojourn.families.base import Family

FAMILIES: dict[str, type["Family"]] = {}
# By keyword, what builds a family that has it: a function of the class, its arguments and its options.
MODIFIERS: dict[str, Callable[..., "Family"]] = {}
# What a conjugate or compiled path replaces.
_LIKELIHOOD = ("kind", "log_density", "derivatives", "estimate", "default_prior")
_STEP = 1e-5  # of a central difference: about the cube root of the rounding error, which suits it best


class FamilyMachinery:
    """The base of `Family`: its arguments, its column in the data, and what it declares to the estimators.

    The defaults suit a plain family of one column. Mixtures, wrappers and families of labels or of several columns
    override them. One of several columns takes `y` as (columns, cases), with NaN where a row is partly missing, and
    what concerns one column (`read`, `recorded`, `cdf`) is asked of its `margins`.
    """

    parameters: tuple[Parameter, ...]
    kind: Kind
    settings: tuple[str, ...]
    in_support: Callable[..., Array]
    sample: Callable[..., Array]

    is_location_family = False  # whether the first parameter only shifts the distribution
    takes_ar = False
    ar = 0  # lags of the response in the first parameter's predictor
    stable = False  # whether estimation keeps those lags stationary
    levels: Sequence[Any] | None = ()  # the labels of a family of that kind; None until they are learned
    components = 1  # of a mixture
    limits = (-np.inf, np.inf)  # y is held between these, by censoring
    sums_to_trials = False  # whether the columns share out a total, which the likelihood takes as given
    total: str | None = None  # that total's column, if it is worked out from them and data need not hold it

    # Arguments

    def __init__(
        self,
        response: Responses,
        *,
        shared: str | Iterable[str] = (),
        links: Mapping[str, LinkName] | None = None,
        **formulas: Any,
    ) -> None:
        self.response = Response(cast(str, response))  # `__new__` has dealt with a list
        self.shared = shared_names(shared)
        self.links = chosen_links(links)
        self.formulas = {
            name: text for name, text in formulas.items() if text is not None and name not in MODIFIERS
        }
        self._check_arguments()

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        first = arguments[0] if arguments else options.get("response", options.get("of"))
        if not isinstance(first, str | None) and (subjects := cls._one_by_one(first)):
            others = {name: value for name, value in options.items() if arguments or value is not first}
            return PerColumn(cls(subject, *arguments[1:], **others) for subject in subjects)
        for keyword in sorted(MODIFIERS):
            if is_given(options.get(keyword)):
                return MODIFIERS[keyword](cls, arguments, options)
        return super().__new__(cls)

    # So that `help` shows the constructor's arguments. With `functools.wraps`, mypy would check no call.
    vars(__new__)["__wrapped__"] = __init__

    @classmethod
    def _one_by_one(cls, first: Any) -> list[Any] | None:
        """The first argument for each column, if this one names several and the family is of one."""
        names = list(inspect.signature(cls.__init__).parameters)
        return listed_responses(cls.__name__, first) if names[1:2] == ["response"] else None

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

    @cached_property
    def name(self) -> str:
        """Its key in FAMILIES."""
        return type(self).__name__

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
        return isinstance(other, FamilyMachinery) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return as_call(self.name, self.arguments())

    # Declarations

    def has_likelihood_of(self, family: type["Family"]) -> bool:
        """Whether it is of that class, with the likelihood, its maximum and its priors as that class has them."""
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

    @property
    def is_additive(self) -> bool:
        """Whether the first parameter's predictor just adds to the `uncensored` y, so `ar` can come afterwards."""
        return not self.discrete and self.link(self.parameters[0]) is IDENTITY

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

    def is_atom(self, y: Array) -> Array:
        """Where `log_density` is the log of a probability, not of a density."""
        return np.full(y.shape, self.discrete)

    def trial_counts(self, **values: Array) -> Array | None:
        """For a family that counts among trials, how many there are: (states or 1, cases or 1)."""
        return None

    # The data

    @cached_property
    def column(self) -> str:
        """The response's column, and the start of the parameters' keys. With several columns, only the latter."""
        return self.response.column

    def read(self, scope: Scope) -> Array:
        """The response at each step as the family models it, NaN where it is missing."""
        return numbers(self.response.tree, scope)

    def recorded(self, y: Array) -> Any:
        """The inverse of `read`."""
        return self.response.inverse(y)

    def as_measured(self, column: Any) -> Any:
        """The recorded column as lags of it should see it: a value past an instrument's limit is at the limit."""
        return column

    def learn(self, scope: Scope) -> Self:
        """The family, with whatever it must take from the fitted data."""
        return self

    def complete(self, given: Mapping[str, Any]) -> Self:
        """As `learn`, but from parameter values by key, for a model that has no data."""
        return self

    def check_estimable(self, y: Array) -> None:
        """Refuse data from which the parameters cannot be estimated."""

    # Parameter values

    def link(self, parameter: Parameter) -> Link:
        chosen = self.links.get(parameter.name)
        return parameter.link if chosen is None else parameter.link.alternatives()[chosen]

    def out_of_range(self, values: Mapping[str, Array]) -> Iterator[tuple[Parameter, Array]]:
        """The parameters that a chosen link lets leave their range, with a mask of where they have."""
        for item in self.parameters:
            if item.name in self.links:
                value = values[item.name]
                if (outside := ~(item.link.allows(value) | (item.may_be_zero & (value == 0)))).any():
                    yield item, outside

    def check_range(self, values: Mapping[str, Array]) -> None:
        for item, outside in self.out_of_range(values):
            raise SojournError(
                f"'{self.column}.{item.name}' must be {item.link.expects}, but with the {self.links[item.name]} link "
                f"these covariates make it {values[item.name][outside][0]:.4g}. Use the default link."
            )

    def checked_sample(self, rng: np.random.Generator, values: Mapping[str, Array]) -> Array:
        self.check_range(values)
        return self.sample(rng, **values)

    def check_values(self, parameters: Mapping[str, Array]) -> None:
        """Refuse a user's parameters, by key, that are each in range but do not go together."""

    def differences(
        self, function: Callable[..., Array], values: dict[str, Array], names: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Derivatives of a function of the parameters by central differences, within their ranges."""
        derivatives = {}
        for item in self.parameters:
            if item.source or (names is not None and item.name not in names):
                continue
            value, entries = values[item.name], []
            for entry in np.ndindex(item.shape):
                step, place = np.zeros(value.shape), (slice(None), *entry)
                step[place] = _STEP * item.link.room(value[place])
                up, down = (function(**values | {item.name: value + sign * step}) for sign in (1, -1))
                entries.append((up - down) / (2 * step[place]))
            derivatives[item.name] = np.stack(entries, axis=1).reshape(*value.shape[:-1], -1)
        return derivatives

    def axis_labels(self, name: str) -> list[list[Any]]:
        """What each axis of a parameter's shape runs over."""
        return [list(range(size)) for item in self.parameters if item.name == name for size in item.shape]

    def notes(self, parameters: Mapping[str, Array], labels: list[Any]) -> list[str]:
        """What a summary should say about these estimates. `labels` name the states."""
        return []

    # Parts: margins, components and point masses

    @property
    def margins(self: Any) -> tuple["Family", ...]:
        """A family of one column for each of its columns."""
        return (self,)

    def margin_values(self, position: int, values: dict[str, Array]) -> dict[str, Array]:
        """The parameters of one of `margins`, from this family's, state first."""
        return values

    def by_column(self, y: Array) -> dict[str, Array]:
        """The result of `read` or `sample`, by response column."""
        return dict(zip((item.column for item in self.margins), np.atleast_2d(y), strict=True))

    @property
    def uncensored(self: Any) -> "Family":
        """The distribution of y before it is held within `limits`."""
        return self

    def component_densities(self, y: Array, **values: Any) -> tuple[Array, Array]:
        """For a mixture, each component's log-density and its share of the state's: (states, components, cases)."""
        raise NotImplementedError

    def component_order(self, values: Mapping[str, Array]) -> Array | None:
        """For a mixture, (states, components): the order in which to report them."""
        return None

    def mean_by(
        self: Any, mean_of: Callable[["Family", Mapping[str, Array]], Array], values: Mapping[str, Array]
    ) -> Array:
        """The mean, given a function that finds it for any family without a point mass."""
        return mean_of(self, values)
