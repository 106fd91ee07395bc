"""What a posterior says, and whether its chains can be trusted."""

import numpy as np
import pandas as pd

from sojourn.diagnostics import text
from sojourn.diagnostics.summaries.summary import (
    Summary,
    data_notes,
    data_size,
    describe,
    fitted_states,
    parameters_text,
    result_text,
)
from sojourn.diagnostics.summaries.tables import entry_names, parameter_table
from sojourn.errors import interval_level
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.degeneracy import DegeneracyCheck
from sojourn.estimation.mle.notes import form_notes, state_doubts
from sojourn.families.links import wrapped
from sojourn.model.spec.groups import known_labels

MOST_R_HAT = 1.05  # a customary limit
_LEAST_EFFECTIVE = 100  # a mean's Monte Carlo error is then a tenth of the posterior sd


def posterior_table(sampled: Sampled, level: float = 0.95) -> pd.DataFrame:
    """A row for each entry of each parameter, with an equal-tailed interval."""
    level = interval_level(level)
    draws, tails = sampled.draws.items(), [0.5 - level / 2, 0.5 + level / 2]
    bounds = {key: np.quantile(values, tails, axis=(0, 1)) for key, values in draws}
    # Where coefficients were sampled, the model averages on the link scale, which the table does not.
    means = {key: values.mean(axis=(0, 1)) for key, values in draws}
    columns = {
        "mean": means if sampled.coefficients else sampled.model.parameters,
        "sd": {key: (values - values[0, 0]).std(axis=(0, 1)) for key, values in draws},
        "lower": {key: pair[0] for key, pair in bounds.items()},
        "upper": {key: pair[1] for key, pair in bounds.items()},
        "ess": sampled.effective_size,
        "r_hat": sampled.r_hat,
    }
    for key, block in sampled.problem.layout.blocks.items():
        for name in ("mean", "lower", "upper") if block.link.circular else ():
            columns[name][key] = wrapped(columns[name][key])
    return parameter_table(sampled.problem.layout, columns)


def draws_table(sampled: Sampled) -> pd.DataFrame:
    """A row a draw, and a column for each entry of each parameter."""
    index = pd.MultiIndex.from_product(list(map(range, sampled.shape)), names=["chain", "draw"])
    parts = [
        pd.DataFrame(values.reshape(len(index), -1), index, entry_names(sampled.problem.layout, key))
        for key, values in sampled.draws.items()
    ]
    return pd.concat(parts, axis=1).reset_index()


def _r_hats(sampled: Sampled) -> pd.Series:
    """By name: every parameter's, and the highest of each key among the groups of each column."""
    layout = sampled.problem.layout
    r_hats = parameter_table(layout, {"r_hat": sampled.r_hat}).r_hat.dropna()
    for column, by_key in sampled.group_r_hat.items():
        for key, values in ((k, v.reshape(len(v), -1)) for k, v in by_key.items() if not np.isnan(v).all()):
            group, entry = np.unravel_index(np.nanargmax(values), values.shape)
            label = known_labels(layout.spec, column)[group]
            r_hats[f"{entry_names(layout, key)[entry]} of {column} {label!r}"] = values[group, entry]
    return r_hats


def disagreement(sampled: Sampled) -> str | None:
    """Why the chains cannot be said to have converged, if they cannot."""
    r_hats = _r_hats(sampled)
    if r_hats.empty:
        return "There are too few draws to tell whether the chains have converged. Ask for more."
    if r_hats.max() <= MOST_R_HAT:
        return None
    who = "The chains" if sampled.shape[0] > 1 else "The chain's two halves"
    return (
        f"{who} disagree: R-hat is {r_hats.max():.3f} for {r_hats.idxmax()}, and should be at most {MOST_R_HAT}. "
        "Do not rely on these results. Try more draws and burn_in; if that does not help, the data support "
        "several solutions, and fewer states or firmer priors may settle on one."
    )


def doubts(sampled: Sampled) -> list[str]:
    """All that a user must be warned of."""
    of_run = " ".join(filter(None, [disagreement(sampled), *sampled.doubts]))
    found, at_mean = [of_run] * bool(of_run), sampled.at_mean()
    if degeneracy := DegeneracyCheck(sampled.problem).degeneracies(at_mean)[0]:
        state = sampled.problem.spec.labels[degeneracy.state]
        advice = " Use fewer states, or mark such values as missing or censored."
        found.append(
            f"State {state} has {degeneracy.cause}, so only the prior sets its spread."
            + advice * (degeneracy.sparse_in is None)
        )
    return [*found, *state_doubts(at_mean)]


def posterior_notes(sampled: Sampled) -> list[str]:
    notes = doubts(sampled)
    sizes = parameter_table(sampled.problem.layout, {"ess": sampled.effective_size}).ess.dropna()
    if len(sizes) and sizes.min() < _LEAST_EFFECTIVE:
        notes.append(
            f"The draws of {sizes.idxmin()} are worth only {sizes.min():.0f} independent ones. Ask for more."
        )
    return [*notes, *sampled.notes, *form_notes(sampled.problem.layout), *data_notes(sampled.problem)]


def posterior_summary(sampled: Sampled) -> Summary:
    """The run, the states at the posterior mean, `posterior_table` and the notes."""
    problem, (chains, draws) = sampled.problem, sampled.shape
    table = posterior_table(sampled)
    r_hats = _r_hats(sampled)
    of_groups = " with the groups' own; the population's" if problem.spec.groups else ","
    figures = (
        f"R-hat at most {r_hats.max():.3f}{of_groups} effective sample size at least {table.ess.min():,.0f}"
    )
    heading = [
        describe(problem.spec),
        f"{sampled.sampler} sampler{', INTERRUPTED' * sampled.interrupted}: {text.counted(chains, 'chain')} of "
        f"{draws:,} draws, after a burn-in of {sampled.burn_in:,}; {data_size(problem)}",
        f"{'NOT converged' if disagreement(sampled) else 'Converged'}: "
        f"{figures if len(r_hats) else 'too few draws to tell'}.",
    ]
    states = fitted_states(sampled)
    return Summary("\n".join(heading), states, table, tuple(posterior_notes(sampled)))


def posterior_text(sampled: Sampled, parameters: bool = False) -> str:
    summary = posterior_summary(sampled)
    table = summary.parameters
    shown = table.assign(ess=table.ess.round(), r_hat=table.r_hat.map("{:.3f}".format, na_action="ignore"))
    listed = parameters_text(shown) if parameters else ""
    return result_text(summary.heading, summary.states, summary.notes, listed)
