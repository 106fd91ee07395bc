"""How a search ended and what it settled, in words.

`flaws` are those of the rejected runs, with their log-likelihoods.
"""

import numpy as np

from sojourn.errors import SojournError
from sojourn.estimation.mle.degeneracy import Degeneracy
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.identifiability import is_irreducible, never_left, unshown_states
from sojourn.model.spec.layout import Layout

COPIES = "No sound optimum improves on fewer states, so the last states are copies of one."


def rejections(flaws: list[tuple[float, Degeneracy]], best: float) -> list[str]:
    flaws = sorted(flaws, key=lambda pair: -pair[0])
    worth_naming = [flaw for value, flaw in flaws if value > best or flaw.is_tied]
    on_one_value = [flaw for flaw in worth_naming if flaw.is_tied]
    shown = dict.fromkeys(flaw.cause for flaw in worth_naming[:1] + on_one_value[:1])
    return [f"Degenerate optima were rejected, in which a state {' or '.join(shown)}."] if shown else []


def no_optimum(flaws: list[tuple[float, Degeneracy]]) -> SojournError:
    if not flaws:
        return SojournError(
            "The data are impossible at every start. Check that forbid, fixed values, known states and start= "
            "allow them, and that the links keep each parameter in its range."
        )
    flaw = max(flaws, key=lambda pair: (pair[1].is_tied, pair[0]))[1]
    return SojournError(
        f"Every start ended in a degenerate optimum: state {flaw.state} {flaw.cause}. Use fewer states, "
        "more starts, a family for counts or categories, censored_below= or zero_inflated=True, or mark "
        "such values as missing."
    )


def stop_reason(converged: bool, tolerance: float, max_iterations: int) -> str:
    if converged:
        return f"the log-likelihood settled to within {tolerance:g}"
    return f"it stopped at max_iterations={max_iterations} while the log-likelihood was still rising"


def state_doubts(evaluation: EStep) -> list[str]:
    labels = evaluation.problem.spec.labels
    empty = np.flatnonzero(evaluation.weights.sum(axis=1) < 0.9)  # a state of one step has all but 1
    return (
        [f"State {labels[state]} is all but empty. Fewer states will do." for state in empty]
        + [
            f"No step follows state {labels[state]} in these data, so its transitions are arbitrary. If it is never "
            "left, forbid its moves."
            for state in never_left(evaluation)
        ]
        + [
            f"No value of {emission.family.column} happens to fall in state {labels[state]}, so the data say "
            "nothing of its parameters there."
            for emission, is_unshown in unshown_states(evaluation)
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
        notes.append(
            "The start of the chain is free, as "
            + (
                "the first steps of the sequences clearly differ from its stationary distribution."
                if is_irreducible(layout)
                else "some state cannot be reached again, so there is no stationary distribution to start from."
            )
        )
    for term in dict.fromkeys(map(layout.blocks["transitions"].term_at, spec.aliased)):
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
