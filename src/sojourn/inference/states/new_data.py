"""What data must hold, and may not hold unasked, before a model is questioned about them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.inference.states.sequential import forecast_residuals
from sojourn.model.likelihood.problem import Problem, steps_of
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps

_LIKELY = 3  # the largest residual of a value that a model expects


def expected_steps(model: Parameterised, data: Any, real: tuple[str, ...] = ()) -> Steps:
    """The data on the model's grid. A response that looks like a missing-value code passes if the model expects it."""
    try:
        return steps_of(model.spec, data, real=real)
    except SojournError as error:
        if error.suspect is None or error.suspect[0] not in model.spec.responses:
            raise
        column, value = error.suspect
        steps = expected_steps(model, data, (*real, column))
        with suppress(SojournError):  # such as a negative count
            residuals = forecast_residuals(model, model.bind(steps), np.random.default_rng(0))[column]
            suspect = np.asarray(steps.columns[column] == value)
            if suspect.any() and (np.abs(residuals[suspect]) < _LIKELY).all():
                return steps
        raise


def checked_choice(known_states: Any) -> bool | None:
    """The `known_states` argument of a query."""
    if not isinstance(known_states, bool | np.bool_ | None):
        raise SojournError(
            f"Here known_states is True or False, not {known_states!r:.60}. The column is named in the Model."
        )
    return None if known_states is None else bool(known_states)


def with_known_states(spec: Spec, steps: Steps, use: bool | None, fitted: Steps | None = None) -> Steps:
    """The data with or without their known states. Labels that came back as results would pass for accuracy."""
    use, column = checked_choice(use), spec.known_states
    if use or column is None or column not in steps.columns:
        return steps
    if use is False:
        return replace(steps, columns={name: v for name, v in steps.columns.items() if name != column})
    if not pd.isna(steps.columns[column]).all() and not (fitted is not None and _are_equal(steps, fitted)):
        raise SojournError(
            f"These data hold known states in {column!r}. Should they be used? With known_states=True "
            "(--known-states) those rows get their own label back. With known_states=False (--no-known-states) "
            "the states are inferred without them, as a test of accuracy needs."
        )
    return steps


def _are_equal(steps: Steps, other: Steps) -> bool:
    return steps is other or (
        np.array_equal(steps.ends, other.ends)
        and steps.columns.keys() == other.columns.keys()
        and all(pd.Series(v).equals(pd.Series(other.columns[name])) for name, v in steps.columns.items())
    )


def check_informative(problem: Problem, past: Steps | None = None, lagged: Iterable[str] = ()) -> None:
    """Refuse data on which a result would rest on the model alone, or would leave a whole response out.

    A forecast's problem has steps beyond the `past`. It can go on from a `lagged` response's value that is not scored.
    """
    past = problem.steps if past is None else past
    _check_covariates(problem, past)
    if not all(pd.isna(past.columns[name]).all() for name in lagged):
        return
    has_states = problem.known is not None and (problem.known >= 0).any()
    if has_states or any(item.scored.any() for item in problem.emissions):
        return
    responses = _either(problem.spec.responses)
    if not problem.observed.any():
        raise SojournError(
            f"These data have no value of {responses}, so there is nothing to go on. For what the model says "
            "without data, use stationary() or simulate()."
        )
    needs = {text: 0 for item in problem.emissions for block in item.blocks for text in block.design.factors}
    raise SojournError(
        f"No value of {responses} can be scored, so there is nothing to go on: each lacks {_either(needs)}. "
        "With time stamps, check that the model's step is not finer than the data."
    )


def _check_covariates(problem: Problem, steps: Steps) -> None:
    """Refuse a covariate without any value, unless only responses without any value need it."""
    if not (empty := {name for name in problem.spec.covariates if pd.isna(steps.columns[name]).all()}):
        return
    blocks = [predictor.block for predictor in problem.chain.all_predictors]
    blocks += [b for item in problem.emissions if not np.isnan(item.series).all() for b in item.blocks]
    for block in blocks:
        read = {name for factor in block.design.factors.values() for name, _ in factor.reads}
        for name in sorted(read & empty):
            raise SojournError(
                f"The covariate {name!r} is missing in every row, and {block.key!r} depends on it. Give its values."
            )


def _either(names: Iterable[str]) -> str:
    first, *others = map(repr, names)
    return " or ".join([first, *others[:3], *[f"{len(others) - 3} more"] * (len(others) > 3)])
