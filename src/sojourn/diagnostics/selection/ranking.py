"""Fitting several models to the same observations, and ranking them."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics.summaries.summary import describe, model_form
from sojourn.diagnostics.text import counted, listed
from sojourn.errors import SojournError
from sojourn.estimation.initial_distribution import start_is_rejected, with_free_start
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mle.estimate import Estimate
from sojourn.formulas.response import Response
from sojourn.inference.states.decoding import decode, log_likelihoods
from sojourn.model.likelihood.estimable import check_estimable
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.arguments import read_states, with_states
from sojourn.model.spec.spec import Spec

_ADDS_NOTHING = 0.5  # in log-likelihood: what one spare parameter gains on average
_HEADINGS = {
    "log_likelihood": "log-likelihood",
    "transformed_log_likelihood": "transformed",
    "n_parameters": "parameters",
    "aic": "AIC",
    "bic": "BIC",
    "icl": "ICL",
    "p_value": "p at most",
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
    _refuse_a_sliver(problems)
    narrowed = list(problems)
    for k, (problem, masks) in enumerate(zip(problems, unscored, strict=True)):
        if any(mask.any() for mask in masks.values()):
            narrowed[k] = Problem(problem.layout, problem.steps, for_estimation=True, unscored=masks)
            check_estimable(narrowed[k])
    return narrowed


def _refuse_a_sliver(problems: Sequence[Problem]) -> None:
    """Gaps in one model's covariates must not cost the others most of their data, nor the winner its own."""
    rows = [problem.steps.to_counted(problem.scored) for problem in problems]
    widest = max(rows, key=np.count_nonzero)
    gaps = {
        name: problem.steps.to_counted(pd.isna(problem.steps.columns[name])) & widest & ~scored
        for problem, scored in zip(problems, rows, strict=True)
        for name in problem.spec.covariates
        if (widest & ~scored).any()
    }
    names = [repr(name) for name, missing in gaps.items() if missing.any()]
    if names and (lost := np.any(list(gaps.values()), axis=0).sum()) > widest.sum() / 2:
        raise SojournError(
            f"The gaps in {listed(names)} leave {widest.sum() - lost:,} of {widest.sum():,} rows on which to rank "
            "these models, as all must score the same ones. Fill the gaps, leave out the models that need them, or "
            "mark the responses of those rows as missing to rank on the rest."
        )


def unshared_observations(problems: Sequence[Problem]) -> list[dict[str, Array]]:
    """For each problem and response, the steps that it scores and some other cannot."""
    first = problems[0]
    for other in problems[1:]:
        if set(other.spec.responses) != set(first.spec.responses):
            raise SojournError(
                f"Models can be compared only on the same columns, not on {list(first.spec.responses)} "
                f"and {list(other.spec.responses)}."
            )
        if other.steps.held != first.steps.held or (first.steps.held and other.spec.step != first.spec.step):
            raise SojournError("With hold=True, models can be compared only if all hold, at the same step.")
        if len({first.spec.duplicates, other.spec.duplicates} - {None}) > 1:
            raise SojournError(
                "Models can be compared only with one rule for duplicates, which picks their data."
            )
        if _given_totals(other.spec) != _given_totals(first.spec):
            raise SojournError(
                "A Multinomial takes each row's total as given, so it compares only with one of the same columns."
            )
        if other.spec.known_states != first.spec.known_states:
            raise SojournError("Models can be compared only with the same known states.")
    unscored: list[dict[str, Array]] = [{} for _ in problems]
    for column in first.spec.responses:
        emissions = [problem.columns[problem.spec.responses.index(column)] for problem in problems]
        _check_scales(problems, [emission.family.response for emission in emissions])
        rows = [p.steps.to_counted(e.scored) for p, e in zip(problems, emissions, strict=True)]
        common, counts = np.all(rows, axis=0), set()
        for problem, emission, masks in zip(problems, emissions, unscored, strict=True):
            keep = np.zeros(len(problem.steps), bool)
            keep[problem.steps.to_counted(np.arange(len(keep)))[common]] = True
            masks[column] = emission.scored & ~keep
            counts.add(int((emission.scored & keep).sum()))
        if len(counts) > 1:
            raise SojournError(
                "These models average the rows to different steps, so their likelihoods do not compare."
            )
    return unscored


def _given_totals(spec: Spec) -> set[frozenset[str]]:
    return {frozenset(m.column for m in family.margins) for family in spec.emissions if family.sums_to_trials}


def _check_scales(problems: Sequence[Problem], responses: Sequence[Response]) -> None:
    """A likelihood of diff(y) is one of y given its past, but that of diff(log(y)) is on a scale of its own."""
    if len(quantities := dict.fromkeys(response.quantity for response in responses)) == 1:
        return
    rows = problems[0].steps.step_of_row
    is_merged = rows is not None and len(np.unique(rows)) < len(rows)  # to a mean, or to the last reading
    for level in (item.level for item in responses if item.level and (is_merged or item.level.transformed)):
        raise SojournError(
            f"The likelihoods of {listed(list(quantities))} are of different things, so they do not compare. Write "
            f"each model for {level.column!r} itself: for diff({level.text}), the response {level.text!r} with "
            f"mean='offset(lag({level.text}))'."
        )


def _differs_in_states_only(a: Problem, b: Problem) -> bool:
    by_state = dict.fromkeys(("states", "aliased", "silent", "held"))
    is_alike = a.spec.arguments() | by_state == b.spec.arguments() | by_state
    return is_alike and a.spec.initial_unsaid == b.spec.initial_unsaid


def fit_with_starts(
    problems: Sequence[Problem], options: FitOptions, rng: np.random.Generator
) -> tuple[list[Problem], list[Estimate]]:
    """The problems with their unsaid starts settled, and their fits.

    Models that differ only in their states share one kind of start, which the one with the lowest BIC decides.
    """
    unused = deepcopy(rng)
    estimates = fit_all(problems, options, rng)
    free: dict[int, Estimate] = {}
    settled = list(problems)
    for position, problem in enumerate(problems):
        versions = [k for k, other in enumerate(problems) if _differs_in_states_only(problem, other)]
        decides = position == min(versions, key=lambda k: estimates[k].bic)
        if decides and start_is_rejected(problem, options, estimates[position]):
            for k in versions:
                settled[k] = with_free_start(problems[k])
            free |= zip(
                versions, fit_all([settled[k] for k in versions], options, deepcopy(unused)), strict=True
            )
    return settled, [free.get(k, estimate) for k, estimate in enumerate(estimates)]


def fit_all(problems: Sequence[Problem], options: FitOptions, rng: np.random.Generator) -> list[Estimate]:
    """Each model also starts from the solution of its next smaller version."""
    estimates: dict[int, Estimate] = {}
    for position in sorted(range(len(problems)), key=lambda k: problems[k].spec.states):
        smaller = _next_smaller(problems[position], list(estimates.values()))
        estimates[position] = maximise(problems[position], options, rng, smaller)
    return [estimates[position] for position in range(len(problems))]


def _next_smaller(problem: Problem, estimates: Sequence[Estimate]) -> Estimate | None:
    smaller = [item for item in estimates if item.problem.spec.states < problem.spec.states]
    versions = [item for item in smaller if _differs_in_states_only(item.problem, problem)]
    return max(versions, key=lambda item: item.problem.spec.states, default=None)


def ranking_table(estimates: Sequence[Estimate]) -> pd.DataFrame:
    """Madsen's table, a row a model in the order given."""
    table = pd.DataFrame([_row(item, _next_smaller(item.problem, estimates)) for item in estimates])
    table.attrs["forms"] = [model_form(item.problem.spec) for item in estimates]
    return table


def _row(estimate: Estimate, smaller: Estimate | None) -> dict[str, Any]:
    gain = estimate.log_likelihood - smaller.log_likelihood if smaller else np.inf
    return {
        "model": describe(estimate.problem.spec),
        "states": estimate.problem.spec.states,
        "log_likelihood": estimate.log_likelihood,
        "transformed_log_likelihood": estimate.log_likelihood - estimate.log_jacobian,
        "n_parameters": estimate.n_parameters,
        "n_observations": estimate.problem.observations,
        "aic": estimate.aic,
        "bic": estimate.bic,
        "icl": _icl(estimate),
        "p_value": np.nan,
        "converged": estimate.converged,
        "adds_nothing": gain < _ADDS_NOTHING,
    }


def _icl(estimate: Estimate) -> float:
    """The integrated completed likelihood (Biernacki, Celeux and Govaert, 2000).

    It is BIC, with the Viterbi states of the observed steps taken as data.
    """
    problem = estimate.problem
    tensors = problem.layout.unpack(estimate.coefficients)
    completed = problem.varied(also_known=np.where(problem.scored, decode(problem, tensors), -1))
    losses = log_likelihoods(problem, tensors) - log_likelihoods(completed, tensors)
    return estimate.bic + 2 * float(losses.sum())


def model_names(estimates: Sequence[Estimate]) -> list[str]:
    """What a sentence calls each."""
    if all(_differs_in_states_only(estimates[0].problem, item.problem) for item in estimates):
        return [counted(item.problem.spec.states, "state") for item in estimates]
    return [f"model {position}" for position in range(len(estimates))]


def ranking_notes(table: pd.DataFrame, estimates: Sequence[Estimate], best: int) -> tuple[str, ...]:
    names, notes = model_names(estimates), []
    if table.states[best] == table.states.max() > table.states.min():
        notes.append("The winner is the largest model tried, so one with more states may fit better still.")
    notes += [f"With {names[k]}, the extra state adds nothing." for k in table.index[table.adds_nothing]]
    notes += [f"The fit of {names[k]} did not converge." for k in table.index[~table.converged]]
    for note in dict.fromkeys(note for item in estimates for note in item.notes):
        concerned = [name for name, item in zip(names, estimates, strict=True) if note in item.notes]
        notes.append(note if len(concerned) == len(names) else f"With {listed(concerned)}: {note}")
    if any(mask.any() for item in estimates for mask in item.problem.unscored.values()):
        notes.append(
            f"All models are fitted to the {table.n_observations[0]:,} observations that each can score; some "
            "could score more alone."
        )
    kinds = {(e.family.column, e.family.discrete) for item in estimates for e in item.problem.columns}
    if len(kinds) > len(estimates[0].problem.columns):
        notes.append(
            "Some models give a column probabilities and others a density. These compare only if its "
            "values are whole numbers."
        )
    return tuple(notes)


def model_forms(table: pd.DataFrame) -> pd.Series:
    """Each model's description without its number of states."""
    return pd.Series(table.attrs["forms"])


def figures_to_show(table: pd.DataFrame) -> pd.DataFrame:
    """Without what the notes say, and without a transformed log-likelihood that repeats the other."""
    shown = table.drop(columns=["model", "n_observations", "converged", "adds_nothing"])
    shown = shown.drop(columns=["p_value"] * bool(table.p_value.isna().all()))
    is_repeat = (table.log_likelihood == table.transformed_log_likelihood).all()
    return shown.drop(columns=["transformed_log_likelihood"] * bool(is_repeat)).rename(columns=_HEADINGS)


def ranking_text(table: pd.DataFrame) -> str:
    shown, legend = figures_to_show(table), ""
    if model_forms(table).nunique() > 1:
        shown.insert(0, "model", table.index)
        legend = "".join(f"\nmodel {k}: {model}" for k, model in enumerate(table.model))
    return shown.to_string(index=False, float_format="{:.2f}".format, na_rep="") + legend
