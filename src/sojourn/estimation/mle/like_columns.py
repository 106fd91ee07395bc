"""Searching with like columns joined into one emission, so that the interpreter's work does not grow with them."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.initialisation.from_other_models import given_start
from sojourn.estimation.mle.estimate import Estimate
from sojourn.families.base import Family
from sojourn.families.independent import Independent
from sojourn.model.emissions.independent import likeness
from sojourn.model.likelihood.e_step import evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.values import squeezed

Search = Callable[[Problem, Parameterised | None, Estimate | None], Estimate]
_FEWEST = 8  # like columns; with fewer, each is better as a feature of its own for the starts
_FEW_VALUES = 10  # of a column in a state, onto which it could collapse


def with_columns_joined(
    search: Search, problem: Problem, start: Parameterised | None, smaller: Estimate | None
) -> Estimate:
    """What `search(problem, start, smaller)` finds, by way of a problem with the same likelihood in fewer emissions.

    A column that a state all but never shows needs parameters of its own form, and so the problem as it is.
    """
    if (joined := _joined(problem)) is None:
        return search(problem, start, smaller)
    places, lesser = _places(problem, joined), smaller
    if smaller is not None:
        fewer = _joined(smaller.problem)
        if fewer is None or fewer.layout.blocks.keys() != joined.layout.blocks.keys():
            return search(problem, start, smaller)
        order = _places(smaller.problem, fewer).argsort()
        lesser = replace(smaller, problem=fewer, coefficients=smaller.coefficients[order])
    begun = start
    if start is not None:
        flat = problem.layout.pack(given_start(problem, start))[places.argsort()]
        begun = Parameterised(joined.layout, joined.to_user(joined.layout.unpack(flat)))
    shown = np.array([column.scored for column in problem.columns])
    has_gaps = bool((shown != shown[0]).any())
    try:
        found = search(joined, begun, lesser)
    except SojournError:
        if not has_gaps:
            raise
        return search(problem, start, smaller)
    if found.problem.spec.held != joined.spec.held or (has_gaps and _is_sparse(found, shown)):
        return search(problem, start, smaller)
    return replace(found, problem=problem, coefficients=found.coefficients[places])


def _joined(problem: Problem) -> Problem | None:
    layout, spec = problem.layout, problem.spec
    if len(spec.emissions) < _FEWEST or layout.random:
        return None
    ordering = squeezed(spec.order_by or "")  # if it is a key, it must stay one
    groups: dict[Hashable, list[Family]] = {}
    for family in spec.emissions:
        is_apart = bool(ordering) and ordering.startswith(squeezed(f"{family.column}."))
        kind = None if is_apart else likeness(family, layout.of_family(family))
        groups.setdefault(kind or family.column, []).append(family)
    parts = ([Independent(group)] if len(group) >= _FEWEST else group for group in groups.values())
    emissions = tuple(family for part in parts for family in part)
    if len(emissions) == len(spec.emissions):
        return None
    fixed = {key: values for key, values in spec.fixed.items() if not np.isnan(np.array(values, float)).all()}
    return problem.of(replace(spec, emissions=emissions, fixed=fixed))


def _places(problem: Problem, joined: Problem) -> Array:
    """For each of the problem's coefficients, its place in the flat vector of the joined one."""
    indices = {key: block.index for key, block in joined.layout.blocks.items()}
    for family in (item for item in joined.spec.emissions if isinstance(item, Independent)):
        for name, block in joined.layout.of_family(family).items():
            indices |= {f"{m.column}.{name}": block.index[:, k, None] for k, m in enumerate(family.margins)}
    places = np.zeros(problem.layout.size, int)
    for key, block in problem.layout.blocks.items():
        places[block.index[block.free]] = indices[key][block.free]
    return places


def _is_sparse(found: Estimate, shown: Array) -> bool:
    """Whether some state has few values of a column, as it mostly lacks it."""
    weights = evaluate(found.problem, found.coefficients).weights
    return bool((shown @ weights.T < np.minimum(weights @ found.problem.scored / 2, _FEW_VALUES)).any())
