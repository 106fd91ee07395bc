"""Choosing the fastest emission that serves a family."""

from collections.abc import Mapping

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope
from sojourn.model.emissions.emission import Emission
from sojourn.model.emissions.linear_multinomial import LinearMultinomial
from sojourn.model.emissions.linear_multivariate import LinearMultivariate
from sojourn.model.emissions.linear_normal import LinearNormal
from sojourn.model.emissions.mixture import MixtureEmission
from sojourn.model.emissions.proportional_odds import ProportionalOdds
from sojourn.model.emissions.stable import Stable
from sojourn.model.parameters.block import Block


def bind_emission(
    family: Family,
    blocks: dict[str, Block],
    scope: Scope,
    groups: Array,
    for_estimation: bool,
    unscored: Mapping[str, Array],
) -> Emission:
    """`unscored` masks steps by response column."""
    mask = _mask(family, unscored)
    if MixtureEmission.serves(family, blocks, groups):
        mixed = MixtureEmission(family, blocks, scope, groups, for_estimation, mask)
        mixed.bind_components(
            lambda base, folded: bind_emission(base, folded, scope, groups, False, unscored)
        )
        return mixed
    if ProportionalOdds.serves(family, groups):
        return ProportionalOdds(family, blocks, scope, groups, for_estimation, mask)
    kind = next(
        (kind for kind in (LinearNormal, LinearMultivariate, LinearMultinomial) if kind.serves(family)),
        Emission,
    )
    emission = kind(family, blocks, scope, groups, for_estimation, mask)
    return Stable(emission) if family.stable and for_estimation else emission


def _mask(family: Family, unscored: Mapping[str, Array]) -> Array | None:
    if not unscored:
        return None
    masks = [unscored.get(margin.column, np.zeros(1, bool)) for margin in family.margins]
    if not any(mask.any() for mask in masks):
        return None
    return masks[0] if len(masks) == 1 else np.array(np.broadcast_arrays(*masks))
