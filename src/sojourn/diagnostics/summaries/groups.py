"""Random effects and smooths in tables and notes."""

import numpy as np
import pandas as pd
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.summaries.tables import effect_names
from sojourn.estimation.laplace.estimate import MarginalEstimate
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.model.spec.groups import known_labels, no_random_effects


def random_effects_table(source: Estimate | Sampled) -> pd.DataFrame:
    """A row for each effect of each group, on the link scale, with its standard error and 95% interval."""
    if not source.model.effects:
        raise no_random_effects()
    layout, parts = source.problem.layout, []
    for column, values in source.model.effects.items():
        names = effect_names(layout, layout.random.groupings[column].members)
        labels = pd.Index(known_labels(layout.spec, column))
        columns = {
            "grouping": column,
            "group": labels.repeat(len(names)),
            "effect": np.tile(names, len(labels)),
            "estimate": values.ravel(),
        }
        uncertainty = zip(("standard_error", "lower", "upper"), _uncertainty(source, column), strict=True)
        parts.append(pd.DataFrame(columns | {name: array.ravel() for name, array in uncertainty}))
    return pd.concat(parts, ignore_index=True)


def _uncertainty(source: Estimate | Sampled, column: str) -> list[Array]:
    if isinstance(source, MarginalEstimate):
        values, errors = source.effects[column], source.effect_errors[column]
        return [errors, *(values + special.ndtri(tail) * errors for tail in (0.025, 0.975))]
    assert isinstance(source, Sampled)
    draws = source.effects[column]
    return [draws.std(axis=0), *np.quantile(draws, [0.025, 0.975], axis=0)]


def random_notes(estimate: Estimate) -> list[str]:
    if not isinstance(estimate, MarginalEstimate):
        return []
    notes = [
        f"{key} takes {df:.1f} effective degrees of freedom." for key, df in estimate.effective_df.items()
    ]
    if effects := estimate.effects:
        groups = " and ".join(f"{len(values):,} groups of {column}" for column, values in effects.items())
        notes.append(
            f"The effects of {groups} are integrated out by Laplace's approximation. The tables are for a group "
            "whose effects are zero, and the sds of effects are on the link scale."
        )
    return notes
