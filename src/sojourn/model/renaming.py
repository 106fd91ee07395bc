"""The same model and data, with other names for the states."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from sojourn.errors import SojournError
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.arguments import with_states
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec, state_number

Names = Iterable[str] | Mapping[Any, str]


def renamed_layout(layout: Layout, names: Names) -> Layout:
    """`names` lists one for each state, or maps some states' numbers or present names to new ones."""
    result = copy.copy(layout)
    result.spec = replace(layout.spec, names=with_states(layout.spec, _listed(layout.spec, names)).names)
    return result


def _listed(spec: Spec, names: Any) -> list[Any]:
    if isinstance(names, Mapping):
        changes = {state_number(state, spec.labels): name for state, name in names.items()}
        return [changes.get(number, str(label)) for number, label in enumerate(spec.labels)]
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str | set) else []
    if len(listed) != spec.states:
        raise SojournError(
            f"Give a list of {spec.states} names in the order of the states, or a dict such as {{0: 'low'}}, "
            f"not {names!r}."
        )
    return listed


def renamed_problem(problem: Problem, names: Names) -> Problem:
    layout, steps = renamed_layout(problem.layout, names), problem.steps
    if layout.spec.known_states and problem.known is not None:
        known = {layout.spec.known_states: pd.Categorical.from_codes(problem.known, layout.spec.labels)}
        steps = replace(steps, columns=steps.columns | known)
    return problem.varied(layout=layout, steps=steps)
