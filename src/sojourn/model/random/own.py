"""A group's own model: the population's with its effects added, and no random effects left."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import unknown
from sojourn.families.base import Family
from sojourn.formulas.terms import without_random
from sojourn.model.block import squeezed
from sojourn.model.layout import Layout
from sojourn.model.parameterised import Parameterised
from sojourn.model.problem import Problem
from sojourn.model.random.groups import known_labels, positions
from sojourn.model.random.shifts import as_tensors
from sojourn.model.spec import Spec


def without_spreads(layout: Layout, keys: Iterable[str]) -> Spec:
    """The spec with the same designs, but no effects by group and no mention of these keys."""
    spec, chain = layout.spec, layout.spec.transitions
    dropped = set(map(squeezed, keys))

    def plain(family: Family) -> Family:
        shared = [name for name in family.shared if squeezed(f"{family.column}.{name}") not in dropped]
        return family.replace(
            shared=shared, **{k: without_random(text) for k, text in family.formulas.items()}
        )

    return replace(
        spec,
        emissions=tuple(map(plain, spec.emissions)),
        transitions=replace(chain, formula=without_random(chain.formula), stay=without_random(chain.stay)),
        fixed={key: values for key, values in spec.fixed.items() if squeezed(key) not in dropped},
        learned={text: facts for text, facts in spec.learned.items() if text in spec.factors},
    )


@lru_cache(maxsize=8)
def _plain_layout(layout: Layout) -> Layout:
    return Layout(without_spreads(layout, layout.random.spreads.keys() - layout.random.smooth_keys))


def _with_changes(model: Parameterised, changes: Mapping[str, Array]) -> Parameterised:
    layout = _plain_layout(model.layout)
    return Parameterised(layout, {key: model.tensors[key] + changes.get(key, 0) for key in layout.blocks})


def with_effects(model: Parameterised, effects: Mapping[str, Array]) -> Parameterised:
    """The model of a group with these effects, (effects,) by grouping column; any left out are zero."""
    layout = model.layout
    changes = np.zeros(layout.size)
    for column, values in effects.items():
        changes += values @ layout.random.groupings[column].loadings
    return _with_changes(model, as_tensors(layout, changes))


def of_group(model: Parameterised, labels: Mapping[str, Any]) -> Parameterised:
    """The model of a known group, named by its label in one or more grouping columns."""
    effects = {}
    for column, label in labels.items():
        if column not in model.spec.groups:
            raise unknown("grouping column", column, model.spec.groups)
        known = known_labels(model.spec, column)
        if (place := positions([label], known)[0]) < 0:
            raise unknown(f"fitted group of {column!r} called", label, known[:20])
        if column in model.effects:
            effects[column] = model.effects[column][place]
    return with_effects(model, effects)


def of_sequence(model: Parameterised, problem: Problem, sequence: int) -> Parameterised:
    """The model of one sequence of `model.bind(data)`. A model without groups is its own."""
    if not model.spec.groups:
        return model
    shifts = {key: p.shift[sequence] for key, p in problem.predictors.items() if p.shift is not None}
    return _with_changes(model, shifts)
