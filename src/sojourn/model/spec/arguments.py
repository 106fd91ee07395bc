"""From what a user writes, in Python or in a file, to a checked Spec."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, whole_number
from sojourn.families.base import FAMILIES, Family, family_named
from sojourn.formulas.design import factors_of
from sojourn.formulas.factors import checked_facts
from sojourn.formulas.syntax import function_name, literal, parse
from sojourn.formulas.terms import check_offsets
from sojourn.model.chains.chain import Chain, make_chain
from sojourn.model.chains.initial import read_initial
from sojourn.model.chains.stationary import reachable
from sojourn.model.parameters.values import as_numbers
from sojourn.model.recursions.dense import MAX_STATES
from sojourn.model.spec.spec import Spec, state_number
from sojourn.timegrid.steps import read_duplicates, time_columns
from sojourn.timegrid.times.clock import Step, parse_zone


def make_spec(
    states: Any,
    emissions: Any,
    transitions: Any = None,
    initial: Any = None,
    time: Any = None,
    step: Any = None,
    timezone: Any = None,
    sequence: Any = None,
    known_states: Any = None,
    fixed: Any = None,
    order_by: Any = None,
    hold: Any = False,
    duplicates: Any = None,
    *,
    learned: Any = None,
    latent_classes: Any = False,
    aliased: Any = (),
    silent: Any = None,
    held: Any = None,
) -> Spec:
    """The arguments are `Model`'s, and then, by keyword only, what a stored model learned from its data.

    Families and transitions may also be mappings of their own arguments.
    """
    count, names = read_states(states)
    families = tuple(_families(emissions))
    if not isinstance(sequence, list | tuple):
        sequence = () if sequence is None else (sequence,)
    time, time_of_day = time_columns(time)
    for name, column in [("known_states", known_states), *(("sequence", name) for name in sequence)]:
        if column is not None and not isinstance(column, str):
            raise SojournError(f"{name} must name a column, not {column!r}.")
    if not isinstance(hold, bool | np.bool_):
        raise SojournError(f"hold must be True or False, not {hold!r}.")
    if not isinstance(fixed, Mapping | None):
        raise SojournError("fixed must map parameter keys to values, with None for the entries left free.")
    if not isinstance(order_by, str | None):
        raise SojournError(
            f'order_by must name a parameter, such as "y.sd", or a response, not {order_by!r}.'
        )
    spec = Spec(
        states=count,
        emissions=families,
        transitions=_numbered(make_chain(transitions), list(names or range(count))),
        initial="stationary" if initial is None else read_initial(initial, count),
        names=names,
        time=time,
        time_of_day=time_of_day,
        step=None if step is None else Step.parse(step).setting,
        timezone=None if timezone is None else str(parse_zone(timezone) and timezone),
        hold=bool(hold),
        duplicates=read_duplicates(duplicates),
        sequence=tuple(sequence),
        known_states=known_states,
        fixed={key: _with_nulls(key, value) for key, value in (fixed or {}).items()},
        order_by=order_by,
        initial_unsaid=initial is None,
        learned={text: checked_facts(text, facts) for text, facts in (learned or {}).items()},
        latent_classes=bool(latent_classes),
        aliased=tuple(map(int, aliased)),
        silent={name: list(map(int, numbers)) for name, numbers in (silent or {}).items()},
        held={key: _with_nulls(key, value) for key, value in (held or {}).items()},
    )
    if initial is None and ("initial" in spec.fixed or not reachable(_allowed_moves(spec)).all()):
        spec = replace(spec, initial="free")
    _check_columns(spec)
    _check_random(spec)
    _check_chain(spec)
    return spec


def written_spec(*arguments: Any, **options: Any) -> Spec:
    """As `make_spec`, for a model that a user writes, which may not hold all that a stored one may."""
    spec = make_spec(*arguments, **options)
    of_emissions = (text for family in spec.emissions for text in family.formulas.values())
    for text in (*spec.transitions.formula_texts.values(), spec.initial, *of_emissions):
        if isinstance(text, str):
            check_offsets(text)
    return spec


def with_states(spec: Spec, states: Any) -> Spec:
    """The same model with other states."""
    changes = {"states": states, "emissions": spec.emissions}
    if read_states(states)[0] != spec.states:
        changes |= {"silent": None, "held": None}
    return replace(make_spec(**(spec.arguments() | changes)), initial_unsaid=spec.initial_unsaid)


def _families(emissions: Any) -> Iterator[Family]:
    """A family that was given a list of columns is itself a list."""
    made = emissions if isinstance(emissions, list | tuple) else make_family(emissions)
    if isinstance(made, Family):
        yield made
    else:
        for item in made:
            yield from _families(item)


def make_family(description: Any) -> Family:
    """A family from itself, from a text such as "Normal('y', ar=1)", or from a mapping with the key "family"."""
    if isinstance(description, Family):
        return description
    positional: list[Any] = []
    call = parse(description, literals=True) if isinstance(description, str) else description
    if isinstance(description, Mapping):
        options = dict(description)
        name = options.pop("family", None)
    elif isinstance(call, ast.Call):
        name, positional = function_name(call), [_argument(node) for node in call.args]
        options = {item.arg: _argument(item.value) for item in call.keywords}
    else:
        raise SojournError(f"An emission must be a family, such as Normal('y'), not {description!r}.")
    try:
        return family_named(name)(*positional, **options)
    except TypeError as error:
        raise SojournError(f"Wrong arguments for {name}: {error}.") from error


def _argument(node: ast.expr) -> Any:
    """A literal, or the family that a mixture is made of."""
    return make_family(node) if function_name(node) in FAMILIES else literal(node)


def read_states(states: Any) -> tuple[int, tuple[str, ...] | None]:
    if isinstance(states, str | range) or not isinstance(states, Iterable):
        hint = " (to try several, use model.select(data, states=...))" if isinstance(states, range) else ""
        return whole_number(f"states{hint}", states, most=MAX_STATES), None
    names = tuple(states)
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise SojournError(f"states must be a count or a list of distinct names, not {list(names)!r}.")
    return whole_number("The number of states", len(names), most=MAX_STATES), tuple(map(str, names))


def _numbered(chain: Chain, labels: list[Any]) -> Chain:
    """With states by number in `forbid`."""
    moves = {(state_number(origin, labels), state_number(target, labels)) for origin, target in chain.forbid}
    return replace(chain, forbid=sorted(moves))


def _with_nulls(key: str, values: Any) -> Any:
    numbers = as_numbers(key, values)
    return np.where(np.isnan(numbers), None, numbers).tolist()  # type: ignore[call-overload]


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _check_columns(spec: Spec) -> None:
    roles = [*spec.responses, *spec.sequence, *filter(None, [spec.time, spec.time_of_day, spec.known_states])]
    if not spec.emissions:
        raise SojournError("A model needs at least one emission.")
    for column in _repeated(roles):
        raise SojournError(f"The column {column!r} is used twice among the responses, time and sequence.")
    for name in _repeated(family.column for family in spec.emissions):
        raise SojournError(f"Two emissions are called {name!r}. Give MultivariateNormal another name=.")
    for name in ("step", "timezone", "hold", "duplicates"):
        if spec.time is None and getattr(spec, name):
            raise SojournError(f"{name} needs time, the column of time stamps. Name it with time= (--time).")
    # A response may explain only what comes after it: a later step, or a later emission in the list.
    users = [(0, [*spec.transitions.formulas, spec.initial_formula])]
    places = {column: place for place, column in enumerate(spec.responses)}
    for family in spec.emissions:
        formulas = [item for group in spec.emission_formulas(family).values() for item in group]
        users.append((places[family.margins[0].column], formulas))
    for earlier, formulas in users:
        for factor in factors_of(formulas, {}).values():
            for column, lag in factor.reads:
                if not lag and places.get(column, -1) >= earlier:
                    raise SojournError(
                        f"The term {factor.text!r} uses the response {column!r} of the same step, which it "
                        f"helps to explain. Use lag({column})."
                    )


def _check_random(spec: Spec) -> None:
    start = spec.initial_formula
    if start.random or any(factor.penalised for factor in factors_of([start], {}).values()):
        raise SojournError(
            "initial takes no random effects or smooths: a sequence has one first state only. With "
            'initial="stationary" each group starts from its own stationary distribution.'
        )
    for column in spec.groups:
        if column in (*spec.responses, spec.time, spec.known_states):
            raise SojournError(
                f"{column!r} cannot group random effects and be a response, time or state too."
            )


def _allowed_moves(spec: Spec) -> Array:
    allowed = np.ones((spec.states, spec.states), bool)
    for move in spec.forbidden:
        allowed[move] = False
    return allowed


def _check_chain(spec: Spec) -> None:
    spec.transitions.check_states(spec.states)
    allowed = _allowed_moves(spec)
    for state in np.flatnonzero(~allowed.any(axis=1)):
        raise SojournError(f"forbid leaves state {state} with nowhere to go, not even itself.")
    if spec.initial == "stationary" and not allowed.all():
        for origin, target in np.argwhere(~reachable(allowed)):
            raise SojournError(
                f"forbid makes the chain absorbing: state {target} cannot be reached from state {origin}, so "
                'there is no stationary distribution to start from. Leave initial out, or use "free".'
            )
