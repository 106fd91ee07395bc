"""Scoring models on observations that they were not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.selection.ranking import fit_all, unshared_observations
from sojourn.errors import SojournError
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.estimation.mle.estimate import Estimate
from sojourn.inference.states.decoding import log_likelihoods
from sojourn.model.likelihood.estimable import check_estimable
from sojourn.model.likelihood.problem import Problem, steps_of
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.spec.groups import learn_groups
from sojourn.model.spec.layout import Layout
from sojourn.timegrid.steps import Steps


@dataclass(frozen=True)
class HeldOut:
    scores: tuple[float, ...]  # each model's log-likelihood of them, as recorded, given all that came before
    what: str  # completes "On ..."


def _score(model: Parameterised, steps: Steps, unscored: Mapping[str, Array]) -> float:
    if model.layout.random.groupings:
        return Groups(model, steps, unscored).log_likelihood()
    return float(log_likelihoods(Problem(model.layout, steps, unscored=unscored), model.tensors).sum())


def is_amount(holdout: Any) -> bool:
    """Whether it says how much of the data to hold out, as against being other data."""
    return isinstance(holdout, Real)


def score_other_data(estimates: Sequence[Estimate], data: Any) -> HeldOut:
    """The fitted models on new sequences."""
    problems = [Problem(item.problem.layout, steps_of(item.problem.spec, data)) for item in estimates]
    masks = unshared_observations(problems)
    scores = [
        _score(item.model, p.steps, mask) for item, p, mask in zip(estimates, problems, masks, strict=True)
    ]
    count = Problem(problems[0].layout, problems[0].steps, unscored=masks[0]).observations
    return HeldOut(tuple(scores), f"the {count:,} held-out observations")


def score_last_part(
    problems: Sequence[Problem], amount: float, options: FitOptions, rng: np.random.Generator
) -> HeldOut:
    """Fit each model afresh to the data up to a cut, and score the rest."""
    first = problems[0]
    cut = _cut(first, amount)
    held_rows = first.steps.to_counted(np.arange(len(first.steps)) >= cut)
    earlier = [_before(problem, held_rows) for problem in problems]
    scores = [
        _score(estimate.model, whole.steps, whole.unscored)
        - _score(estimate.model, part.steps, part.unscored)
        for estimate, whole, part in zip(fit_all(earlier, options, rng), problems, earlier, strict=True)
    ]
    count, sequences = first.scored[cut:].sum(), np.count_nonzero(first.ends > cut)
    of = f" (the last {sequences:,} of {len(first.ends):,} sequences)" if cut in first.ends else ""
    return HeldOut(tuple(scores), f"the last {count:,} observations{of}, held out")


def _cut(problem: Problem, amount: float) -> int:
    """The first held-out step. A share goes to the nearest end of a sequence, if that changes it little."""
    scored = np.flatnonzero(problem.scored)
    is_count = isinstance(amount, Integral)
    if isinstance(amount, bool) or not 0 < amount < (len(scored) if is_count else 1):
        raise SojournError(
            f"holdout must be a share between 0 and 1, a number of observations below {len(scored):,}, or other "
            f"data, not {amount!r}."
        )
    held = int(amount) if is_count else min(max(round(amount * len(scored)), 1), len(scored) - 1)
    misses = np.abs(len(scored) - scored.searchsorted(problem.ends) - held)
    if misses[:-1].min(initial=held) <= (0 if is_count else held / 4):
        return int(problem.ends[misses[:-1].argmin()])
    return int(scored[-held])


def _before(problem: Problem, held_rows: Array) -> Problem:
    """The problem without the held-out rows. Levels and knots stay those of all the data."""
    steps = problem.steps
    step_of_row = steps.to_counted(np.arange(len(steps)))
    cut = int(step_of_row[~held_rows].max()) + 1
    if step_of_row[held_rows].min() < cut:
        raise SojournError(
            "These models put the rows in different orders, so they have no last part in common."
        )
    ends = np.append(steps.ends[steps.ends < cut], cut)
    # `sequences` takes only the steps up to the last end.
    earlier = replace(steps, ends=ends).sequences(np.arange(len(ends)))
    learned = {**problem.spec.learned, **learn_groups(problem.spec.groups, earlier)}
    unscored = {name: mask[:cut] for name, mask in problem.unscored.items()}
    part = Problem(
        Layout(replace(problem.spec, learned=learned)), earlier, for_estimation=True, unscored=unscored
    )
    try:
        check_estimable(part)
    except SojournError as error:
        raise SojournError(
            f"Without the held-out part the model cannot be fitted, so hold out less. {error}"
        ) from error
    return part
