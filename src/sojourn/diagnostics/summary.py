"""What a fit found, and what was done to the data on the way."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.diagnostics import text
from sojourn.diagnostics.groups import random_notes
from sojourn.diagnostics.tables import parameter_table, state_table
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.intervals import Bounds, Intervals
from sojourn.inference.settings import model_cycle, stationary
from sojourn.model.evaluate import evaluate
from sojourn.model.parameterised import Parameterised
from sojourn.model.problem import Problem
from sojourn.model.spec import Spec

_MOST_ROWS = 120


@dataclass(frozen=True)
class Summary:
    """`states` has a row a state; `parameters` has estimate, standard_error, lower, upper and boundary."""

    heading: str
    states: pd.DataFrame
    parameters: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        shown = with_boundaries_marked(self.parameters.head(_MOST_ROWS))
        parameters = text.table(shown.rename_axis(None), index=True)
        if left_out := len(self.parameters) - len(shown):
            parameters += f"\n... and {left_out} more"
        return text.paragraphs(self.heading, states_text(self.states), parameters, text.bullets(self.notes))


def with_boundaries_marked(table: pd.DataFrame) -> pd.DataFrame:
    """For showing: an estimate on an edge is rounded onto it, and the column is left out if there is none."""
    if not table.boundary.any():
        return table.drop(columns="boundary")
    return table.assign(
        estimate=table.estimate.mask(table.boundary, table.estimate.round(6)),
        boundary=table.boundary.map({True: "yes", False: ""}),
    )


def probability_columns(states: pd.DataFrame) -> list[str]:
    return [name for name in states if re.fullmatch(r"share|to .*|.*\.probs?(\[.*\])?", name)]


def states_text(states: pd.DataFrame) -> str:
    shown = states.assign(**{name: states[name].map("{:.3f}".format) for name in probability_columns(states)})
    return text.folded_table(shown.reset_index())


def describe(spec: Spec) -> str:
    """The model in one line."""
    parts = [text.counted(spec.states, "state"), *map(repr, spec.emissions)]
    parts += [repr(spec.transitions)] * bool(spec.transitions.arguments())
    return ", ".join(parts + [f"initial={spec.initial!r}"] * (spec.initial != "stationary"))


def has_stationary_shares(model: Parameterised) -> bool:
    """Whether the long run is well defined: no covariate but a cycle, and no forbidden way back."""
    is_regular = model.layout.blocks["transitions"].design.size == 1 or model_cycle(model) is not None
    return is_regular and (model.spec.initial == "stationary" or model.parameters["transitions"].min() > 0)


def state_shares(model: Parameterised, weights: Array) -> Array:
    """The stationary share of each state, averaged over any cycle; failing that, its share of the data."""
    return stationary(model).to_numpy().mean(axis=0) if has_stationary_shares(model) else weights.mean(axis=1)


def data_notes(problem: Problem) -> list[str]:
    """All that was filled, averaged or left unscored."""
    notes = list(problem.steps.notes)
    omitted = int(problem.steps.omitted_lengths.sum())
    for emission in problem.columns:
        missing = int(np.isnan(emission.series).sum())
        unscored = int((~emission.scored).sum()) - missing
        if missing:
            notes.append(
                f"{emission.family.column} is missing at {missing + omitted:,} of "
                f"{len(problem.steps) + omitted:,} steps, which stay in the chain."
            )
        if unscored:
            notes.append(
                f"{text.counted(unscored, 'value')} of {emission.family.column} went unscored, for "
                "lack of a lag or a covariate."
            )
    if problem.chain.filled:
        notes.append(
            f"At {problem.chain.filled:,} steps a missing transition covariate took its last value in the sequence."
        )
    return notes


def data_size(problem: Problem) -> str:
    sequences = f" in {len(problem.ends):,} sequences" if len(problem.ends) > 1 else ""
    return f"{problem.observations:,} observations{sequences}"


def _heading(estimate: Estimate) -> str:
    problem = estimate.problem
    transformed = f" ({estimate.log_likelihood - estimate.log_jacobian:.3f} on the transformed scale)"

    return "\n".join(
        [
            describe(problem.spec),
            f"Log-likelihood {estimate.log_likelihood:.3f}{transformed if estimate.log_jacobian else ''}, "
            f"AIC {estimate.aic:.2f}, BIC {estimate.bic:.2f}",
            f"{round(estimate.n_parameters, 1):g} parameters, {data_size(problem)}",
            f"{'Converged' if estimate.converged else 'NOT converged'}: {estimate.reason}.",
            f"{estimate.starts_at_optimum} of {estimate.starts} starts reached this optimum"
            + (" (the weak ones were dropped early)." if estimate.starts > 1 else "."),
        ]
    )


def summarise(estimate: Estimate, level: float = 0.95) -> Summary:
    model, bounds = estimate.model, Intervals(estimate.uncertainty, level).of_parameters()
    columns = {"estimate": model.parameters, "standard_error": estimate.standard_errors}
    columns |= {name: {key: getattr(own, name) for key, own in bounds.items()} for name in Bounds._fields}
    parameters = parameter_table(model.layout, columns)
    rough = parameters.index[parameters.pop("rough")]
    weights = evaluate(estimate.problem, estimate.coefficients).weights
    notes = [*estimate.notes, *random_notes(estimate), *data_notes(estimate.problem)]
    for family in model.spec.emissions:
        notes += family.notes(model.parameters, model.spec.labels)
    if parameters.boundary.any():
        notes.append(
            "An estimate marked boundary lies on the edge of its range. It has an interval, but no standard error."
        )
    if len(loose := parameters.index[np.isinf(parameters.standard_error)]):
        notes.append(f"The data do not determine {text.some(loose)}.")
    if len(rough):
        notes.append(
            f"The intervals of {text.some(rough)} may be too narrow. They call for the profile likelihood, which "
            "ran out of its allowance of work or did not settle."
        )
    if not has_stationary_shares(model):
        notes.append(
            "A state's share is its share of these data, and the first table is for typical covariates."
        )
    return Summary(
        _heading(estimate), state_table(model, state_shares(model, weights)), parameters, tuple(notes)
    )


def outline(estimate: Estimate) -> tuple[str, pd.DataFrame, tuple[str, ...]]:
    """The heading, the states and the notes: the summary without what needs standard errors."""
    weights = evaluate(estimate.problem, estimate.coefficients).weights
    states = state_table(estimate.model, state_shares(estimate.model, weights))
    return _heading(estimate), states, estimate.notes


def brief(estimate: Estimate) -> str:
    heading, states, notes = outline(estimate)
    return text.paragraphs(heading, states_text(states), text.bullets(notes))
