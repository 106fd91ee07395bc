"""Choosing the fastest emission that serves a family."""

from collections.abc import Mapping

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope
from sojourn.model.block import Block
from sojourn.model.emission import Emission
from sojourn.model.linear_normal import LinearNormal


def bind_emission(
    family: Family,
    blocks: dict[str, Block],
    scope: Scope,
    groups: Array,
    standardise: bool,
    unscored: Mapping[str, Array],
) -> Emission:
    """`unscored` masks steps by response column."""
    kind = LinearNormal if LinearNormal.serves(family) else Emission
    return kind(family, blocks, scope, groups, standardise, _mask(family, unscored))


def _mask(family: Family, unscored: Mapping[str, Array]) -> Array | None:
    masks = [unscored.get(margin.column, np.zeros(1, bool)) for margin in family.margins]
    if not any(mask.any() for mask in masks):
        return None
    return masks[0] if len(masks) == 1 else np.array(np.broadcast_arrays(*masks))
