"""What a fit found, and what was done to the data on the way."""

from collections.abc import Sequence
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
from sojourn.families.per_column import as_written
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.spec import Spec

_MOST_ROWS = 120  # that are printed, about two screens


@dataclass(frozen=True)
class Summary:
    """What `Fit.summary` gives: the states, each estimate with its interval, and notes.

    Where a table depends on covariates, its `attrs["caption"]` says at which it holds.

    Attributes
    ----------
    heading : str
        The model, its log-likelihood, AIC and BIC, and how the search ended.
    states : pandas.DataFrame
        A row a state: its share of the data, its emission parameters and its transition probabilities.
    parameters : pandas.DataFrame
        A row for each estimated entry, with estimate, standard_error, lower, upper and boundary.
    notes : tuple of str
        Reasons for doubt, and what was done to the data on the way.

    Examples
    --------
    Of a fit to simulated data:

    >>> summary = fit.summary()
    >>> summary.states.columns.tolist()
    ['share', 'y.mean', 'y.sd', 'to 0', 'to 1']
    >>> row = summary.parameters.loc["y.mean[1]"]
    >>> bool(row.lower < row.estimate < row.upper)
    True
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
        return result_text(self.heading, self.states, self.notes, parameters)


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


def states_text(states: pd.DataFrame) -> str:
    probabilities = states.attrs.get("probabilities", ())
    rounded = {name: states[name].map("{:.3f}".format, na_action="ignore") for name in probabilities}
    return _captioned(states, text.folded_table(states.assign(**rounded).reset_index()))


def result_text(heading: str, states: pd.DataFrame, notes: Sequence[str], parameters: str = "") -> str:
    return text.paragraphs(heading, states_text(states), parameters, text.bullets(notes))


def describe(spec: Spec) -> str:
    """The model in one line."""
    return f"{count_of_states(spec)}, {model_form(spec)}"


def model_form(spec: Spec) -> str:
    """The same without its number of states."""
    parts = list(as_written(spec.emissions, abridged=True))
    parts += [repr(spec.transitions)] * bool(spec.transitions.arguments())
    if spec.initial != ("free" if spec.latent_classes else "stationary"):
        parts.append(f"initial={spec.initial!r}")
    return ", ".join(parts)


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
    dropped = " (the weak ones were dropped early)" if estimate.starts > 1 else ""
    return (
        f"{describe(problem.spec)}\n"
        f"Log-likelihood {estimate.log_likelihood:.3f}{scale}{transformed if estimate.log_jacobian else ''}, "
        f"AIC {estimate.aic:.2f}, BIC {estimate.bic:.2f}\n"
        f"{round(estimate.n_parameters, 1):g} parameters, {data_size(problem)}\n"
        f"{'Converged' if estimate.converged else 'NOT converged'}: {estimate.reason}.\n"
        f"{estimate.starts_at_optimum} of {estimate.starts} starts reached this optimum{dropped}."
    )


def summarise(estimate: Estimate, level: float = 0.95) -> Summary:
    model, bounds = estimate.model, Intervals(estimate.uncertainty, level).of_parameters()
    columns = {"estimate": model.parameters, "standard_error": estimate.uncertainty.standard_errors}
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
