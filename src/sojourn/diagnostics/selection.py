"""Fitting several models to the same observations, and ranking them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.summary import describe
from sojourn.diagnostics.text import counted
from sojourn.errors import SojournError
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.maximum_likelihood import Options, maximise
from sojourn.model.arguments import read_states, with_states
from sojourn.model.estimable import check_estimable
from sojourn.model.problem import Problem
from sojourn.model.spec import Spec

_ADDS_NOTHING = 0.5  # in log-likelihood
_HEADINGS = {
    "log_likelihood": "log-likelihood",
    "transformed_log_likelihood": "transformed",
    "n_parameters": "parameters",
    "aic": "AIC",
    "bic": "BIC",
    "held_out": "held out",
}


def resized(spec: Spec, states: Any) -> Spec:
    """The model with another number of states, unless one of its settings is bound to the present number."""
    count, names = read_states(states)
    if count == spec.states and names is None and spec.known_states:
        return spec
    causes = {
        f"initial fixes the probabilities of {spec.states}": not isinstance(spec.initial, str),
        f"{spec.known_states!r} holds known states by name": spec.known_states and spec.names and not names,
        "forbid names a state beyond those": any(max(move) >= count for move in spec.transitions.forbid),
    }
    for cause in filter(causes.get, causes) if count != spec.states else ():
        raise SojournError(
            f"select cannot give this model {count} states, as {cause}. Leave that setting out, or write a model "
            "for each number of states and pass them to sj.compare."
        )
    return with_states(spec, states)


def on_same_observations(problems: Sequence[Problem]) -> list[Problem]:
    """The problems, each scoring only the values that all of them can score."""
    unscored = unshared_observations(problems)
    return [_narrowed(problem, masks) for problem, masks in zip(problems, unscored, strict=True)]


def unshared_observations(problems: Sequence[Problem]) -> list[dict[str, Array]]:
    """For each problem and response, the steps that it scores and some other cannot."""
    first = problems[0]
    for other in problems[1:]:
        if set(other.spec.responses) != set(first.spec.responses):
            raise SojournError(
                f"Models can be compared only on the same columns, not on {list(first.spec.responses)} "
                f"and {list(other.spec.responses)}."
            )
        if other.spec.known_states != first.spec.known_states:
            raise SojournError("Models can be compared only with the same known states.")
    unscored: list[dict[str, Array]] = [{} for _ in problems]
    for column in first.spec.responses:
        emissions = [problem.columns[problem.spec.responses.index(column)] for problem in problems]
        common = np.all([p.steps.to_rows(e.scored) for p, e in zip(problems, emissions, strict=True)], axis=0)
        for problem, emission, masks in zip(problems, emissions, unscored, strict=True):
            keep = np.zeros(len(problem.steps), bool)
            keep[problem.steps.to_rows(np.arange(len(keep)))[common]] = True
            masks[column] = emission.scored & ~keep
        counts = {
            int((e.scored & ~masks[column]).sum()) for e, masks in zip(emissions, unscored, strict=True)
        }
        if len(counts) > 1:
            raise SojournError(
                "These models average the rows to different steps, so their likelihoods do not compare."
            )
    return unscored


def _narrowed(problem: Problem, unscored: dict[str, Array]) -> Problem:
    if not any(mask.any() for mask in unscored.values()):
        return problem
    problem = Problem(problem.layout, problem.steps, standardise=True, unscored=unscored)
    check_estimable(problem)
    return problem


def _differs_in_states_only(a: Problem, b: Problem) -> bool:
    return a.spec.arguments() | {"states": 0} == b.spec.arguments() | {"states": 0}


def fit_all(problems: Sequence[Problem], options: Options, rng: np.random.Generator) -> list[Estimate]:
    """Each model also starts from the solution of its next smaller version."""
    estimates: dict[int, Estimate] = {}
    for position in sorted(range(len(problems)), key=lambda k: problems[k].spec.states):
        smaller = _next_smaller(problems[position], list(estimates.values()))
        estimates[position] = maximise(problems[position], options, rng, smaller)
    return [estimates[position] for position in range(len(problems))]


def _next_smaller(problem: Problem, estimates: Sequence[Estimate]) -> Estimate | None:
    versions = [
        estimate
        for estimate in estimates
        if estimate.problem.spec.states < problem.spec.states
        and _differs_in_states_only(estimate.problem, problem)
    ]
    return max(versions, key=lambda estimate: estimate.problem.spec.states, default=None)


def ranking_table(estimates: Sequence[Estimate]) -> pd.DataFrame:
    """Madsen's table, a row a model in the order given."""
    rows = []
    for estimate in estimates:
        smaller = _next_smaller(estimate.problem, estimates)
        rows.append(
            {
                "model": describe(estimate.problem.spec),
                "states": estimate.problem.spec.states,
                "log_likelihood": estimate.log_likelihood,
                "transformed_log_likelihood": estimate.log_likelihood - estimate.log_jacobian,
                "n_parameters": estimate.n_parameters,
                "n_observations": estimate.problem.observations,
                "aic": estimate.aic,
                "bic": estimate.bic,
                "converged": estimate.converged,
                "adds_nothing": smaller is not None
                and estimate.log_likelihood < smaller.log_likelihood + _ADDS_NOTHING,
            }
        )
    return pd.DataFrame(rows)


def ranking_notes(table: pd.DataFrame, estimates: Sequence[Estimate]) -> tuple[str, ...]:
    varies_in_states = all(_differs_in_states_only(estimates[0].problem, item.problem) for item in estimates)
    names = [
        counted(count, "state") if varies_in_states else f"model {k}" for k, count in enumerate(table.states)
    ]
    best, by_bic = int(table.aic.argmin()), int(table.bic.argmin())
    notes = [
        f"AIC chooses {names[best]}"
        + (", and so does BIC." if best == by_bic else f"; BIC chooses {names[by_bic]}.")
    ]
    if table.states[best] == table.states.max() > table.states.min():
        notes.append("The winner is the largest model tried, so one with more states may fit better still.")
    notes += [f"With {names[k]}, the extra state adds nothing." for k in table.index[table.adds_nothing]]
    notes += [f"The fit of {names[k]} did not converge." for k in table.index[~table.converged]]
    for note in dict.fromkeys(note for item in estimates for note in item.notes):
        concerned = (name for name, item in zip(names, estimates, strict=True) if note in item.notes)
        notes.append(f"With {' and '.join(concerned)}: {note}")
    kinds = {(e.family.column, e.family.discrete) for item in estimates for e in item.problem.columns}
    if len(kinds) > len(estimates[0].problem.columns):
        notes.append(
            "Some models give a column probabilities and others a density. These compare only if its "
            "values are whole numbers."
        )
    return tuple(notes)


def model_forms(table: pd.DataFrame) -> pd.Series:
    """Each model's description without its number of states."""
    return table.model.str.partition(", ")[2]


def figures_to_show(table: pd.DataFrame) -> pd.DataFrame:
    """Without what the notes say, and without a transformed log-likelihood that repeats the other."""
    shown = table.drop(columns=["model", "n_observations", "converged", "adds_nothing"])
    is_repeat = (table.log_likelihood == table.transformed_log_likelihood).all()
    return shown.drop(columns=["transformed_log_likelihood"] * bool(is_repeat)).rename(columns=_HEADINGS)


def ranking_text(table: pd.DataFrame) -> str:
    shown, legend = figures_to_show(table).rename(columns={"parameters": "p"}), ""
    if model_forms(table).nunique() > 1:
        shown.insert(0, "model", table.index)
        legend = "".join(f"\nmodel {k}: {model}" for k, model in enumerate(table.model))
    return shown.to_string(index=False, float_format="{:.2f}".format) + legend
