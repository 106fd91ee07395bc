"""What a fit found, and what was done to the data on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from sojourn.diagnostics import text
from sojourn.diagnostics.inspection import Inspection
from sojourn.diagnostics.summaries.captions import reference_levels
from sojourn.diagnostics.summaries.groups import random_notes
from sojourn.diagnostics.summaries.tables import count_of_states, parameter_table, state_table
from sojourn.errors import interval_level
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.uncertainty.intervals import Bounds, Intervals
from sojourn.estimation.uncertainty.standard_errors import is_slow
from sojourn.families.per_column import in_brief
from sojourn.model.likelihood.estimable import is_constant
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.spec import Spec

_MOST_ROWS = 120  # that are printed, about two screens
_MOST_NOTED = 5  # columns that have a note each; more would bury the other notes
_MOST_ACROSS = 24  # columns of parameters, which fill three folds of a table; more go down the page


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
        A row for each estimated entry, with estimate, standard_error, lower, upper and boundary. If only the
        estimates of a large model were printed, the rest is worked out when this is first read.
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
    _printed: pd.DataFrame
    notes: tuple[str, ...]
    _in_full: Callable[[], "Summary"] | None = None  # if `_printed` lacks the standard errors

    @cached_property
    def parameters(self) -> pd.DataFrame:
        return self._printed if self._in_full is None else self._in_full().parameters

    def __repr__(self) -> str:
        shown = with_boundaries_marked(self._printed.head(_MOST_ROWS))
        parameters = parameters_text(shown)
        if left_out := len(self._printed) - len(shown):
            parameters += f"\n... and {left_out} more"
        return result_text(self.heading, self.states, self.notes, parameters)


def _captioned(table: pd.DataFrame, body: str) -> str:
    return "\n".join(filter(None, [text.wrapped(table.attrs.get("caption", "")), body]))


def parameters_text(table: pd.DataFrame) -> str:
    return _captioned(table, text.table(table.rename_axis(None), index=True)) if len(table) else ""


def with_boundaries_marked(table: pd.DataFrame) -> pd.DataFrame:
    """For showing: an estimate on an edge is rounded onto it, and the column is left out if there is none."""
    if "boundary" not in table:
        return table
    if "approximate" in table:
        table = table.assign(approximate=table.approximate.map({True: "yes", False: ""}))
    if not table.boundary.any():
        return table.drop(columns="boundary")
    return table.assign(
        estimate=table.estimate.mask(table.boundary, table.estimate.round(5)),
        boundary=table.boundary.map({True: "yes", False: ""}),
    )


def turned_if_wide(states: pd.DataFrame, most: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of the states and no other; or, if it is too wide, without its emissions and then those.

    The second has a row for each of the first `most` entries, and a column for each state.
    """
    entries = states.attrs.get("emissions", [])
    if len(entries) <= max(_MOST_ACROSS, len(states)):
        return states, pd.DataFrame()
    turned = pd.DataFrame(states[entries[:most]].to_numpy().T, columns=list(map(str, states.index)))
    turned.insert(0, states.index.name, entries[:most], allow_duplicates=True)
    turned.attrs["caption"] = f"The first {most:,} of {len(entries):,} entries." * (len(entries) > most)
    return states.drop(columns=entries), turned


def states_text(states: pd.DataFrame) -> str:
    states, turned = turned_if_wide(states, _MOST_ROWS)
    probabilities = (name for name in states.attrs.get("probabilities", ()) if name in states)
    rounded = {name: states[name].map("{:.3f}".format, na_action="ignore") for name in probabilities}
    across = _captioned(states, text.folded_table(states.assign(**rounded).reset_index()))
    return text.paragraphs(across, _captioned(turned, text.folded_table(turned))) if len(turned) else across


def result_text(heading: str, states: pd.DataFrame, notes: Sequence[str], parameters: str = "") -> str:
    return text.paragraphs(heading, states_text(states), parameters, text.bullets(notes))


def describe(spec: Spec) -> str:
    """The model in one line."""
    return f"{count_of_states(spec)}, {model_form(spec)}"


def model_form(spec: Spec) -> str:
    """The same without its number of states."""
    parts = list(in_brief(spec.emissions))
    parts += [repr(spec.transitions)] * bool(spec.transitions.arguments())
    if spec.initial != ("free" if spec.latent_classes else "stationary"):
        parts.append(f"initial={spec.initial!r}")
    return ", ".join(parts)


def fitted_states(source: Estimate | Sampled) -> pd.DataFrame:
    return state_table(source.model, Inspection(source.model, source, source.problem.steps).shares)


def _column_counts(counts: dict[str, int], extra: int = 0) -> list[tuple[list[str], str]]:
    """The columns whose count is not 0: one by one, or many together with the range of their counts."""
    found = {label: count + extra for label, count in counts.items() if count}
    if len(found) <= _MOST_NOTED:
        return [([label], f"{count:,}") for label, count in found.items()]
    ends = dict.fromkeys(f"{count:,}" for count in (min(found.values()), max(found.values())))
    return [(list(found), " to ".join(ends))]


def data_notes(problem: Problem) -> list[str]:
    """All that was filled, averaged or left unscored, and how labels were coded."""
    notes = list(problem.steps.notes)
    omitted = int(problem.steps.omitted_lengths.sum())
    missing = {item.family.response.label: int(np.isnan(item.series).sum()) for item in problem.columns}
    unscored = {
        label: int((~item.scored).sum()) - absent
        for item, (label, absent) in zip(problem.columns, missing.items(), strict=True)
    }
    for labels, count in _column_counts(missing, omitted):
        notes.append(
            f"{text.some(labels)} {'is' if len(labels) == 1 else 'are each'} missing at {count} of "
            f"{len(problem.steps) + omitted:,} steps, which stay in the chain."
        )
    for labels, count in _column_counts(unscored):
        notes.append(
            f"{count} value{'s' * (count != '1')} of {'each of ' * (len(labels) > 1)}{text.some(labels)} went "
            "unscored, for lack of a lag or a covariate."
        )
    if constant := [item.family.response.label for item in problem.columns if is_constant(item)]:
        verbs = ("has", "says") if len(constant) == 1 else ("each have", "say")
        notes.append(
            f"{text.some(constant)} {verbs[0]} one value throughout, and {verbs[1]} nothing of the states."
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


def is_too_large(estimate: Estimate) -> bool:
    """Whether standard errors would take so long that they wait until they are asked for."""
    return "uncertainty" not in vars(estimate) and is_slow(estimate.problem)


def summarise(estimate: Estimate, level: float = 0.95, standard_errors: bool | None = None) -> Summary:
    model, level = estimate.model, interval_level(level)
    columns = {"estimate": model.parameters}
    notes = [*estimate.notes, *random_notes(estimate), *data_notes(estimate.problem)]
    for family in model.spec.emissions:
        notes += family.notes(model.parameters, model.spec.labels)
    if standard_errors is None and is_too_large(estimate):
        standard_errors = False
        notes.append(
            f"Standard errors and intervals are left out, as those of {model.layout.size:,} parameters may take "
            "minutes and gigabytes. Ask for them with summary(standard_errors=True), or with --standard-errors."
        )
    if standard_errors is not None and not standard_errors:
        estimates, in_full = parameter_table(model.layout, columns), partial(summarise, estimate, level, True)
        return Summary(_heading(estimate), fitted_states(estimate), estimates, tuple(notes), in_full)
    bounds = Intervals(estimate.uncertainty, level).of_parameters()
    columns["standard_error"] = estimate.uncertainty.standard_errors
    columns |= {name: {key: getattr(own, name) for key, own in bounds.items()} for name in Bounds._fields}
    parameters = parameter_table(model.layout, columns)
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
