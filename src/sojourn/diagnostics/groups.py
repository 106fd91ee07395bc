"""Random effects and smooths in tables and notes."""

import numpy as np
import pandas as pd
from scipy import special

from sojourn.diagnostics.tables import effect_names
from sojourn.errors import SojournError
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.laplace.estimate import MarginalEstimate
from sojourn.model.random.groups import known_labels


def effects_table(estimate: Estimate) -> pd.DataFrame:
    """A row for each effect of each group, on the link scale, with its standard error and 95% interval."""
    if not isinstance(estimate, MarginalEstimate) or not estimate.effects:
        raise SojournError("This model has no random effects. Add a term such as (1 | id) to a formula.")
    layout, parts = estimate.problem.layout, []
    for column, values in estimate.effects.items():
        names = effect_names(layout, layout.random.groupings[column].members)
        labels = pd.Index(known_labels(layout.spec, column))
        errors = estimate.uncertainty.effect_errors[column]
        columns = {
            "grouping": column,
            "group": labels.repeat(len(names)),
            "effect": np.tile(names, len(labels)),
        }
        parts.append(pd.DataFrame(columns | {"estimate": values.ravel(), "standard_error": errors.ravel()}))
    table = pd.concat(parts, ignore_index=True)
    margin = special.ndtri(0.975) * table.standard_error
    return table.assign(lower=table.estimate - margin, upper=table.estimate + margin)


def random_notes(estimate: Estimate) -> list[str]:
    if not isinstance(estimate, MarginalEstimate):
        return []
    notes = [
        f"{key} takes {df:.1f} effective degrees of freedom." for key, df in estimate.effective_df.items()
    ]
    if estimate.effects:
        groups = " and ".join(
            f"{len(values):,} groups of {column}" for column, values in estimate.effects.items()
        )
        notes.append(
            f"The effects of {groups} are integrated out by Laplace's approximation. The tables are for a group "
            "whose effects are zero, and the sds of effects are on the link scale."
        )
    return notes
