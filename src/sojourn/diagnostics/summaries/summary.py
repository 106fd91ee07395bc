"""What a fit found, and what was done to the data on the way."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.diagnostics import text
from sojourn.diagnostics.inspection import Inspection
from sojourn.diagnostics.summaries.captions import reference_levels
from sojourn.diagnostics.summaries.groups import random_notes
from sojourn.diagnostics.summaries.tables import count_of_states, parameter_table, state_table
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.uncertainty.intervals import Bounds, Intervals
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.spec import Spec

_MOST_ROWS = 120


@dataclass(frozen=True)
class Summary:
    """`states` has a row a state; `parameters` has estimate, standard_error, lower, upper and boundary.

    Where a table depends on covariates, its `attrs["caption"]` says at which it holds.
    """

    heading: str
    states: pd.DataFrame
    parameters: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        shown = with_boundaries_marked(self.parameters.head(_MOST_ROWS))
        parameters = parameters_text(shown)
        if left_out := len(self.parameters) - len(shown):
            parameters += f"\n... and {left_out} more"
        return text.paragraphs(self.heading, states_text(self.states), parameters, text.bullets(self.notes))


def _captioned(table: pd.DataFrame, body: str) -> str:
    return "\n".join(filter(None, [text.wrapped(table.attrs.get("caption", "")), body]))


def parameters_text(table: pd.DataFrame) -> str:
    return _captioned(table, text.table(table.rename_axis(None), index=True)) if len(table) else ""


def with_boundaries_marked(table: pd.DataFrame) -> pd.DataFrame:
    """For showing: an estimate on an edge is rounded onto it, and the column is left out if there is none."""
    if "approximate" in table:
        table = table.assign(approximate=table.approximate.map({True: "yes", False: ""}))
    if not table.boundary.any():
        return table.drop(columns="boundary")
    return table.assign(
        estimate=table.estimate.mask(table.boundary, table.estimate.round(5)),
        boundary=table.boundary.map({True: "yes", False: ""}),
    )


def probability_columns(states: pd.DataFrame) -> list[str]:
    return [name for name in states if re.fullmatch(r"share|to .*|.*\.probs?(\[.*\])?", name)]


def states_text(states: pd.DataFrame) -> str:
    rounded = {
        name: states[name].map("{:.3f}".format, na_action="ignore") for name in probability_columns(states)
    }
    return _captioned(states, text.folded_table(states.assign(**rounded).reset_index()))


def describe(spec: Spec) -> str:
    """The model in one line."""
    parts = [count_of_states(spec), *map(repr, spec.emissions)]
    parts += [repr(spec.transitions)] * bool(spec.transitions.arguments())
    return ", ".join(
        parts
        + [f"initial={spec.initial!r}"] * (spec.initial != ("free" if spec.latent_classes else "stationary"))
    )


def fitted_states(source: Estimate | Sampled) -> pd.DataFrame:
    return state_table(source.model, Inspection(source.model, source, source.problem.steps).shares)


def data_notes(problem: Problem) -> list[str]:
    """All that was filled, averaged or left unscored, and how labels were coded."""
    notes = list(problem.steps.notes)
    omitted = int(problem.steps.omitted_lengths.sum())
    for emission in problem.columns:
        missing = int(np.isnan(emission.series).sum())
        unscored = int((~emission.scored).sum()) - missing
        if missing:
            notes.append(
                f"{emission.family.response.label} is missing at {missing + omitted:,} of "
                f"{len(problem.steps) + omitted:,} steps, which stay in the chain."
            )
        if unscored:
            notes.append(
                f"{text.counted(unscored, 'value')} of {emission.family.response.label} went unscored, for "
                "lack of a lag or a covariate."
            )
    if problem.chain.filled:
        notes.append(
            f"At {problem.chain.filled:,} steps a missing transition covariate took its last value in the sequence."
        )
    references = reference_levels(problem.layout)
    return notes + [f"The reference level of {name} is {level}." for name, level in references.items()]


def data_size(problem: Problem) -> str:
    has_several = len(problem.ends) > 1 and not problem.spec.latent_classes
    sequences = f" in {len(problem.ends):,} sequences" if has_several else ""
    return f"{problem.observations:,} observations{sequences}"


def _heading(estimate: Estimate) -> str:
    problem = estimate.problem
    transformed = f" ({estimate.log_likelihood - estimate.log_jacobian:.3f} on the transformed scale)"
    differences = [item.response.quantity for item in problem.spec.margins if item.response.level]
    scale = f" on the scale of {text.some(differences)}" if differences else ""
    return "\n".join(
        [
            describe(problem.spec),
            f"Log-likelihood {estimate.log_likelihood:.3f}{scale}{transformed if estimate.log_jacobian else ''}, "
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
    notes = [*estimate.notes, *random_notes(estimate), *data_notes(estimate.problem)]
    for family in model.spec.emissions:
        notes += family.notes(model.parameters, model.spec.labels)
    if parameters.boundary.any():
        notes.append(
            "An estimate marked boundary lies on the edge of its range. It has an interval, but no standard error."
        )
    if len(loose := parameters.index[np.isinf(parameters.standard_error)]):
        notes.append(f"The data do not determine {text.some(loose)}.")
    if parameters.approximate.any():
        notes.append(
            "An interval marked approximate may be too narrow. It called for the profile likelihood, which ran out "
            "of its allowance of work or did not settle."
        )
    else:
        parameters = parameters.drop(columns="approximate")
    return Summary(_heading(estimate), fitted_states(estimate), parameters, tuple(notes))


def outline(estimate: Estimate) -> tuple[str, pd.DataFrame, tuple[str, ...]]:
    """The heading, the states and the notes: the summary without what needs standard errors."""
    return _heading(estimate), fitted_states(estimate), estimate.notes


def brief(estimate: Estimate) -> str:
    heading, states, notes = outline(estimate)
    return text.paragraphs(heading, states_text(states), text.bullets(notes))
