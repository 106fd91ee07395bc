"""Spec: a model as checked, JSON-ready data."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

from sojourn.errors import SojournError, unknown
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.design import factors_of
from sojourn.formulas.factors import Factor, Facts
from sojourn.formulas.syntax import column_name, quote
from sojourn.formulas.terms import Formula, Role, read_formula
from sojourn.model.chains.chain import Chain, make_chain
from sojourn.model.chains.initial import Initial, initial_formula
from sojourn.model.spec.groups import learn_groups
from sojourn.timegrid.steps import Duplicates, Kind, Request, Steps
from sojourn.timegrid.tables.columns import MISSING_CODES
from sojourn.timegrid.times.clock import wall_seconds


@dataclass(frozen=True)
class Spec:
    """What to estimate. `sojourn.model.spec.arguments.make_spec` builds one from what a user writes."""

    states: int
    emissions: tuple[Family, ...]
    transitions: Chain = field(default_factory=make_chain)  # `forbid` holds numbers
    initial: Initial = "stationary"
    names: tuple[str, ...] | None = None
    time: str | None = None
    time_of_day: str | None = None  # the second column of time=["Date", "Time"]
    step: str | float | None = None
    timezone: str | None = None
    hold: bool = False
    duplicates: Duplicates | None = None
    sequence: tuple[str, ...] = ()
    known_states: str | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)  # nested lists by key; None where free
    order_by: str | None = None  # a parameter's key or a response
    initial_unsaid: bool = False  # if so, estimation may free a stationary start; a file never has it
    # The rest is learned from the fitted data.
    learned: Mapping[str, Facts] = field(default_factory=dict)  # by the text of each factor
    latent_classes: bool = False  # no sequence had a second step, so the chain does not move
    aliased: tuple[int, ...] = ()  # design columns of the transitions that no move informs, held at 0
    silent: Mapping[str, list[int]] = field(default_factory=dict)  # states that never show an emission
    held: Mapping[str, Any] = field(default_factory=dict)  # as `fixed`: variances that too few values inform

    @property
    def labels(self) -> list[Any]:
        """What tables call the states."""
        return list(self.names or range(self.states))

    @property
    def forbidden(self) -> list[tuple[int, int]]:
        """The moves of probability 0."""
        if self.latent_classes:
            return list(itertools.permutations(range(self.states), 2))
        return list(self.transitions.forbid)

    @cached_property
    def responses(self) -> tuple[str, ...]:
        return tuple(family.column for family in self.margins)

    @cached_property
    def margins(self) -> tuple[Family, ...]:
        """A family of one column for each response."""
        return tuple(margin for family in self.emissions for margin in family.margins)

    @cached_property
    def families(self) -> dict[str, Family]:
        """The emissions, by the name that starts their keys."""
        return {family.column: family for family in self.emissions}

    @property
    def initial_formula(self) -> Formula:
        return initial_formula(self.initial)

    @staticmethod
    def emission_formulas(family: Family) -> dict[str, tuple[Formula, ...]]:
        """By parameter. The lags of `ar` are a second formula on the first parameter."""
        formulas: dict[str, tuple[Formula, ...]] = {}
        for item in family.parameters:
            text = f"0 + offset({quote(item.source)})" if item.source else family.formulas.get(item.name)
            formulas[item.name] = (read_formula(text),)
        if family.ar:
            lags = " + ".join(f"lag({family.response.text}, {k + 1})" for k in range(family.ar))
            formulas[family.parameters[0].name] += (read_formula(lags, Role.LAG),)
        return formulas

    @cached_property
    def formulas(self) -> list[Formula]:
        of_emissions = [
            formula
            for family in self.emissions
            for formulas in self.emission_formulas(family).values()
            for formula in formulas
        ]
        return [*self.transitions.formulas, self.initial_formula, *of_emissions]

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The columns by which random effects vary."""
        return tuple(dict.fromkeys(effect.group for formula in self.formulas for effect in formula.random))

    @cached_property
    def factors(self) -> dict[str, Factor]:
        return factors_of(self.formulas, self.learned)

    @cached_property
    def covariates(self) -> dict[str, Kind]:
        """The columns that formulas read, other than responses and time."""
        kinds: dict[str, Kind] = {}
        for factor in self.factors.values():
            for name, _ in factor.reads:
                if name not in (*self.responses, self.time) and kinds.get(name) != "label":
                    kinds[name] = factor.kind
        return kinds

    @cached_property
    def request(self) -> Request:
        """What the model asks of the data."""
        columns = {family.column: family.kind for family in self.margins} | self.covariates
        columns |= {name: "label" for name in self.groups if name not in columns}
        if self.known_states:
            columns[self.known_states] = "label"
        timed = [factor for factor in self.factors.values() if self.time in dict(factor.reads)]
        cycles = [factor.period for factor in timed if factor.period and column_name(factor.operand)]
        return Request(
            columns,
            self.responses,
            self.time,
            self.step,
            self.timezone,
            self.sequence,
            periods=tuple(cycles) if len(cycles) == len(timed) else None,
            real_values=tuple(
                family.column for family in self.margins if MISSING_CODES & {*getattr(family, "bounds", ())}
            ),
            wraps={
                name: factor.period
                for factor in self.factors.values()
                if isinstance(factor.period, int | float) and (name := column_name(factor.operand))
            },
            time_of_day=self.time_of_day,
            hold=self.hold,
            duplicates=self.duplicates,
            known_states=self.known_states,
            readings={family.column: family.only_rises for family in self.margins if family.response.level},
        )

    def scope(self, steps: Steps) -> Scope:
        """The columns as formulas read them."""
        columns = steps.columns | {
            family.column: family.as_measured(steps.columns[family.column])
            for family in self.margins
            if family.column in steps.columns
        }
        if self.time is None or steps.time is None or not self.reads_time:
            return Scope(columns, steps.ends, steps.name_row)
        columns |= {self.time: wall_seconds(steps.time)}
        return Scope(columns, steps.ends, steps.name_row, self.time if steps.time.dtype.kind == "M" else None)

    @cached_property
    def reads_time(self) -> bool:
        return any(self.time in dict(factor.reads) for factor in self.factors.values())

    @property
    def has_stamps(self) -> bool:
        """Whether its time is time stamps rather than numbers."""
        return any(isinstance(length, str) for length in (self.step, *(self.request.periods or ())))

    def learn(self, steps: Steps) -> "Spec":
        """The spec with all that must stay the same on new data: levels, ranges, the grid and the clock."""
        scope = self.scope(steps)
        return replace(
            self,
            emissions=tuple(family.learn(scope) for family in self.emissions),
            step=steps.step,
            timezone=steps.timezone,
            time_of_day=self.time_of_day or steps.time_of_day,
            learned={
                text: self.learned.get(text) or factor.learn(scope) for text, factor in self.factors.items()
            }
            | learn_groups(self.groups, steps),
        )

    def arguments(self) -> dict[str, Any]:
        """JSON-ready arguments from which `make_spec` builds this again."""
        plain = {item.name: getattr(self, item.name) for item in fields(self)}
        del plain["names"], plain["initial_unsaid"], plain["time_of_day"]
        plain |= {
            "states": self.names or self.states,
            "emissions": [{"family": item.name, **item.arguments()} for item in self.emissions],
            "transitions": self.transitions.arguments(),
            "time": (self.time, self.time_of_day) if self.time_of_day else self.time,
        }
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in plain.items() if value
        }

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}


def state_number(state: Any, labels: list[Any]) -> int:
    """The number of a state that is given by name or by number."""
    if state in labels:
        return labels.index(state)
    if isinstance(state, Integral) and 0 <= int(state) < len(labels):
        return int(state)
    raise SojournError(f"{unknown('state', state, labels)} States count from 0.")
