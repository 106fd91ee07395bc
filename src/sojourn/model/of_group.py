"""A group's own model: the population's with its effects added, and no random effects left."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sojourn.errors import unknown
from sojourn.families.base import Family
from sojourn.formulas.levels import positions
from sojourn.formulas.terms import without_random
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.values import squeezed
from sojourn.model.random_effects.shifts import as_tensors
from sojourn.model.spec.groups import known_labels
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec


def _without_random(formulas: Mapping[str, str | None]) -> dict[str, Any]:
    return {name: without_random(text) for name, text in formulas.items()}


def without_variance_components(layout: Layout, keys: Iterable[str]) -> Spec:
    """The spec with the same designs, but no effects by group and no mention of these keys."""
    spec, chain = layout.spec, layout.spec.transitions
    dropped = set(map(squeezed, keys))

    def plain(family: Family) -> Family:
        shared = [name for name in family.shared if squeezed(f"{family.column}.{name}") not in dropped]
        return family.replace(shared=shared, **_without_random(family.formulas))

    return replace(
        spec,
        emissions=tuple(map(plain, spec.emissions)),
        transitions=replace(chain, **_without_random(chain.formula_texts)),
        fixed={key: values for key, values in spec.fixed.items() if squeezed(key) not in dropped},
        learned={text: facts for text, facts in spec.learned.items() if text in spec.factors},
    )


@lru_cache(maxsize=8)
def _plain_layout(layout: Layout) -> Layout:
    of_groups = layout.random.variance_components.keys() - layout.random.smooth_keys
    return Layout(without_variance_components(layout, of_groups))


def of_group(model: Parameterised, labels: Mapping[str, Any]) -> Parameterised:
    """The model of a known group, named by its label in some grouping columns. Other effects are zero."""
    changes = np.zeros(model.layout.size)
    for column, label in labels.items():
        if column not in model.spec.groups:
            raise unknown("grouping column", column, model.spec.groups)
        known = known_labels(model.spec, column)
        if (place := positions([label], known)[0]) < 0:
            raise unknown(f"fitted group of {column!r} called", label, known[:20])
        if column in model.effects:
            changes += model.effects[column][place] @ model.layout.random.groupings[column].loadings
    layout, shifts = _plain_layout(model.layout), as_tensors(model.layout, changes)
    return Parameterised(layout, {key: model.tensors[key] + shifts[key] for key in layout.blocks})
