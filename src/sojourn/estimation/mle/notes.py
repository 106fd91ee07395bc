"""How a search ended and what it settled, in words."""

import numpy as np

from sojourn.errors import SojournError
from sojourn.estimation.mle.degeneracy import Degeneracy
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.identifiability import is_irreducible, never_left, unshown_states
from sojourn.model.spec.layout import Layout

COPIES = "No sound optimum improves on fewer states, so the last states are copies of one."


def rejections(rejected: list[Degeneracy], best: float) -> list[str]:
    """A note on the highest degenerate optimum, if it beats the `best` sound one, and on the highest on one value."""
    ranked = sorted(rejected, key=lambda item: -item.log_likelihood)
    worth_naming = [item for item in ranked if item.log_likelihood > best or item.is_tied]
    on_one_value = [item for item in ranked if item.is_tied]
    shown = dict.fromkeys(item.cause for item in worth_naming[:1] + on_one_value[:1])
    return [f"Degenerate optima were rejected, in which a state {' or '.join(shown)}."] if shown else []


def no_optimum(rejected: list[Degeneracy]) -> SojournError:
    if not rejected:
        return SojournError(
            "The data are impossible at every start. Check that forbid, fixed values, known states and start= "
            "allow them, and that the links keep each parameter in its range."
        )
    worst = max(rejected, key=lambda item: (item.is_tied, item.log_likelihood))
    return SojournError(
        f"Every start ended in a degenerate optimum: state {worst.state} {worst.cause}. Use fewer states, "
        "more starts, a family for counts or categories, censored_below= or zero_inflated=True, or mark "
        "such values as missing."
    )


def stop_reason(converged: bool, tolerance: float, max_iterations: int) -> str:
    if converged:
        return f"the log-likelihood settled to within {tolerance:g}"
    return f"it stopped at max_iterations={max_iterations} while the log-likelihood was still rising"


def state_doubts(e_step: EStep) -> list[str]:
    labels = e_step.problem.spec.labels
    empty = np.flatnonzero(e_step.weights.sum(axis=1) < 0.9)  # a state of one step has all but 1
    return (
        [f"State {labels[state]} is all but empty. Fewer states will do." for state in empty]
        + [
            f"No step follows state {labels[state]} in these data, so its transitions are arbitrary. If it is never "
            "left, forbid its moves."
            for state in never_left(e_step)
        ]
        + [
            f"No value of {emission.family.column} happens to fall in state {labels[state]}, so the data say "
            "nothing of its parameters there."
            for emission, is_unshown in unshown_states(e_step)
            for state in np.flatnonzero(is_unshown)
        ]
    )


def form_notes(layout: Layout) -> list[str]:
    """Where the data, and not the user, gave the model its form."""
    spec, notes = layout.spec, []
    if spec.latent_classes:
        notes.append(
            "Every sequence has one row, so no move is seen: this is a latent class model, and says nothing of "
            "time. If the rows are one series, leave sequence out."
        )
    elif spec.initial_unsaid and spec.initial == "free" and "initial" not in spec.fixed:
        if is_irreducible(layout):
            cause = "the first steps of the sequences clearly differ from its stationary distribution"
        else:
            cause = "some state cannot be reached again, so there is no stationary distribution to start from"
        notes.append(f"The start of the chain is free, as {cause}.")
    for term in dict.fromkeys(map(layout.chain.block.term_at, spec.aliased)):
        notes.append(
            f"No move leads into a sequence's first step, which leaves a coefficient of {term} without data. "
            "It is held at 0, and is no parameter."
        )
    for column, states in spec.silent.items():
        notes += [
            f"State {spec.labels[k]} never shows {column}, so it has no parameters for it." for k in states
        ]
    for key, values in (item for item in spec.held.items() if item[0] in layout.blocks):
        notes += [
            f"State {spec.labels[state]} has too few distinct values to estimate {key}, which is held at a value "
            "between theirs and the whole column's, and is no parameter."
            for state, value in enumerate(values)
            if not np.isnan(np.array(value, float)).all()
        ]
    return notes
