"""A model with random effects bound to data, in which some groups are known and some are new."""

from typing import TYPE_CHECKING

import numpy as np

from sojourn.arrays import Array
from sojourn.data.steps import Steps
from sojourn.model.problem import Problem
from sojourn.model.random.groups import Membership, known_labels, membership, positions
from sojourn.model.random.shifts import shifted

if TYPE_CHECKING:
    from sojourn.model.parameterised import Parameterised


def stored_effects(model: "Parameterised", column: str, labels: list) -> tuple[Array, Array]:
    """(labels, effects), zero for a group that the model does not know; and which groups it knows."""
    effects = np.zeros((len(labels), model.layout.random.groupings[column].size))
    if column not in model.effects:
        return effects, np.zeros(len(labels), bool)
    places = positions(labels, known_labels(model.spec, column))
    effects[places >= 0] = model.effects[column][places[places >= 0]]
    return effects, places >= 0


def memberships(model: "Parameterised", steps: Steps) -> dict[str, Membership]:
    return {column: membership(steps, column) for column in model.layout.random.groupings}


def drawn_effects(model: "Parameterised", steps: Steps, rng: np.random.Generator) -> dict[str, Array]:
    """(sequences, effects) by grouping column: a known group's own, and new draws for the others."""
    result = {}
    for column, members in memberships(model, steps).items():
        effects, known = stored_effects(model, column, members.labels)
        fresh = (
            rng.standard_normal(effects.shape) @ model.layout.random.groupings[column].root(model.tensors).T
        )
        result[column] = np.where(known[:, None], effects, fresh)[members.of_sequence]
    return result


def bind_groups(model: "Parameterised", steps: Steps) -> Problem:
    effects = {
        column: stored_effects(model, column, members.labels)[0][members.of_sequence]
        for column, members in memberships(model, steps).items()
    }
    return shifted(Problem(model.layout, steps, per_sequence=True), effects)
