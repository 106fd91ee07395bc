"""How parameters differ between the groups of a random effect."""

from dataclasses import dataclass

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import intercept_rows
from sojourn.errors import unknown
from sojourn.families.links import wrapped
from sojourn.inference.at_covariates import setting_scope, values_at
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.shifts import as_tensors
from sojourn.model.spec.groups import no_random_effects

_NEW_GROUPS = 4000  # simulated, which leaves 100 beyond each limit


@dataclass(frozen=True)
class Variation:
    """One parameter at typical covariates. Its entries are raveled, and angles are unwrapped round `typical`."""

    key: str
    column: str
    typical: Array  # (entries,) for a group whose effects are zero
    limits: Array  # (2, entries): what 95% of all groups, seen or not, lie between
    groups: Array  # (fitted groups, entries)


def variations(
    model: Parameterised, column: str | None = None, parameter: str | None = None
) -> list[Variation]:
    """For each parameter that varies by this grouping column, or by any."""
    groupings = model.layout.random.groupings
    if not groupings:
        raise no_random_effects()
    if column is not None and column not in groupings:
        raise unknown("grouping column", column, groupings)
    found = []
    for name, grouping in groupings.items():
        if column not in (None, name):
            continue
        normals = np.random.default_rng(0).standard_normal((_NEW_GROUPS // 2, grouping.size))
        new = np.concatenate([normals, -normals]) @ grouping.root(model.tensors).T
        effects = np.concatenate([0 * new[:1], new, model.effects.get(name, new[:0])])
        for key in dict.fromkeys(sd.like for sd, _ in grouping.members):
            values = _values(model, key, effects @ grouping.loadings).reshape(len(effects), -1)
            if model.layout.keys[key].link.circular and key in model.layout.blocks:
                values = values[0] + wrapped(values - values[0])
            limits = np.quantile(values[1 : len(new) + 1], [0.025, 0.975], axis=0)
            found.append(Variation(key, name, values[0], limits, values[len(new) + 1 :]))
    if parameter not in (None, *(item.key for item in found)):
        raise unknown("parameter with random effects called", parameter, [item.key for item in found])
    return [item for item in found if parameter in (None, item.key)]


def _values(model: Parameterised, key: str, changes: Array) -> Array:
    block = model.layout.keys[key]
    tensor = model.tensors[block.key] + as_tensors(model.layout, changes)[block.key]
    tensor[:, list(block.silent)] = np.nan
    if key != block.key:
        return tensor[block.slots[key].where]
    return values_at(block, tensor, intercept_rows(block, setting_scope(model.spec, None)))
