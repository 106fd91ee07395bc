"""From a model and a table of many groups to a Fleet."""

from typing import Any

from sojourn.api.arguments import generator
from sojourn.api.fit import Fit
from sojourn.api.fleet import Fleet
from sojourn.arrays import Seed
from sojourn.diagnostics.summaries.fleet import doubts, figures, gathered, unlabelled
from sojourn.errors import SojournError, warn
from sojourn.estimation.each_group import EachGroup
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.model.fleet import GroupModels
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.tables.groups import group_columns, grouped


def fit_each(
    spec: Spec,
    data: Any,
    by: Any,
    seed: Seed,
    options: FitOptions,
    earlier: GroupModels | None,
    executor: Any,
) -> Fleet[Fit]:
    """A group that has a model in `earlier` starts from it."""
    groups = grouped(data, by := group_columns(by))
    starts = {} if earlier is None else earlier.models_of(groups)
    outcomes, breakage = EachGroup(spec, groups, options, starts, generator(seed)).run(executor)
    failures = {label: item for label, item in outcomes.items() if isinstance(item, str)}
    estimates = {label: item for label, item in outcomes.items() if not isinstance(item, str)}
    failed = gathered(failures, len(outcomes), "could not be fitted")
    if not estimates:
        raise SojournError(*failed)
    models = {label: estimate.model for label, estimate in estimates.items()}
    fleet = GroupModels(
        spec, by, models, failures, {label: figures(item) for label, item in estimates.items()}
    )
    notes = [*failed, *doubts(fleet), *unlabelled(groups, "Left out")]
    notes += [f"The executor broke, so the rest ran on this machine: {breakage}"] * (breakage is not None)
    warn(["\n".join(notes)] if notes else [], depth=2)
    return Fleet(fleet, {label: Fit(estimate) for label, estimate in estimates.items()})
