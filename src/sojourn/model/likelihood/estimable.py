"""Binding data for estimation, and refusing those that cannot determine the model."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.errors import SojournError
from sojourn.model.chains.covariates import check_filling
from sojourn.model.emissions.bound_family import ResponseColumn
from sojourn.model.likelihood.identifiability import as_latent_classes, suited
from sojourn.model.likelihood.problem import Problem, steps_of
from sojourn.model.spec.groups import known_labels
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec

_MOST_NAMED = 20  # columns in one message


def bind_for_estimation(spec: Spec, data: Any, as_written: bool = False) -> Problem:
    """Learn what the spec needs from the data, and refuse data that cannot determine it.

    Parameters that the data cannot inform are dropped, unless the model must stay `as_written`, as in a study.
    """
    steps = steps_of(spec, data)
    # A fit keeps its data, and must not change when the user's arrays do.
    columns = {name: values.copy() for name, values in steps.columns.items()}
    steps = replace(steps, columns=columns, time=deepcopy(steps.time))
    spec = (spec if as_written else as_latent_classes(spec, steps)).learn(steps)
    problem = Problem(Layout(spec), steps, for_estimation=True)
    check_estimable(problem)
    return problem if as_written or (lean := suited(problem)) == spec else problem.of(lean)


def check_estimable(problem: Problem) -> None:
    if problem.spec.known_states and problem.known is None:
        raise SojournError(f"The data have no column {problem.spec.known_states!r} of known states.")
    _check_values(problem)
    chain = problem.layout.chain
    check_filling(chain.factors, problem.scope, problem.observed)
    if chain.initial is not None:
        check_filling(chain.initial.design.factors, problem.scope, problem.observed, of_start=True)
    scored = sum(np.count_nonzero(item.scored) for item in problem.columns)
    if problem.layout.size > scored:
        raise SojournError(
            f"The model has {problem.layout.size:,} parameters but the data have only {scored:,} observations. "
            "Use fewer states or terms, or more data."
        )
    for predictor in problem.predictors.values():
        predictor.check_rank()
    for emission in problem.emissions:
        series, kept = emission.series, emission.scored
        emission.family.check_estimable(series if kept.all() else series.compress(kept, axis=-1))
    for column in problem.spec.groups:
        if len(known_labels(problem.spec, column)) < 2:
            raise SojournError(
                f"The data hold one {column!r} only, so the spread between groups cannot be estimated. Leave out "
                "its random effects."
            )


def is_constant(column: ResponseColumn) -> bool:
    return len(values := column.values) > 1 and values.min() == values.max()


def _check_values(problem: Problem) -> None:
    """Beside columns that vary, one that is always 0 can be fitted, and so can a constant share of a total."""
    for item in (item for item in problem.columns if not item.scored.any()):
        raise SojournError(
            f"No value of {item.family.column!r} can be scored: each is missing, or lacks a covariate or a lag "
            "that it needs. With time stamps, check that step is not finer than the data."
        )
    constant = list(filter(is_constant, problem.columns))
    if len(constant) < len(problem.columns):
        shares = {m.column for item in problem.spec.emissions if item.sums_to_trials for m in item.margins}
        constant = [item for item in constant if not (item.family.column in shares or _is_certain(item))]
    for item in constant[:1]:
        family, others = item.family, [repr(other.family.response.label) for other in constant[1:]]
        named = ", ".join(others[:_MOST_NAMED] + ["..."] * (len(others) > _MOST_NAMED))
        raise SojournError(
            f"The column {family.response.label!r} is constant ({family.recorded(item.values[:1])[0]}), so it "
            f"says nothing about states. Leave it out."
            + f" The same goes for {len(others):,} more: {named}."
            * bool(others)
        )


def _is_certain(column: ResponseColumn) -> bool:
    """Whether the family can give its one value a probability of 1: a label, or an end of its range, such as 0."""
    family, value = column.family, column.values[0]
    is_end = family.kind == "label" or not family.in_support(value + np.array([-1, 1])).all()
    return bool(
        is_end and family.is_atom(column.values[:1])[0] and family.limits[0] < value < family.limits[1]
    )
