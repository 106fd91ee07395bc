"""Choosing the fastest emission that serves a family."""

from collections.abc import Mapping

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope
from sojourn.model.emissions.emission import Emission
from sojourn.model.emissions.frequencies import Frequencies
from sojourn.model.emissions.independent import IndependentCounts, IndependentNormals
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
    emission = _fastest(family, blocks, groups)(family, blocks, scope, groups, for_estimation, unscored)
    if isinstance(emission, MixtureEmission):
        emission.bind_components(lambda base, own: bind_emission(base, own, scope, groups, False, unscored))
    return Stable(emission) if family.stable and for_estimation else emission


def _fastest(family: Family, blocks: dict[str, Block], groups: Array) -> type[Emission]:
    if MixtureEmission.serves(family, blocks, groups):
        return MixtureEmission
    if Frequencies.serves(family, blocks, groups):
        return Frequencies
    if ProportionalOdds.serves(family, groups):
        return ProportionalOdds
    if IndependentNormals.serves(family, blocks, groups):
        return IndependentNormals
    linear = (IndependentCounts, LinearNormal, LinearMultivariate, LinearMultinomial)
    return next((kind for kind in linear if kind.serves(family)), Emission)
