"""Starts for a model with random effects, from the same model without them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.families.links import Logit
from sojourn.model.likelihood.problem import Problem
from sojourn.model.of_group import without_variance_components
from sojourn.model.parameters.values import shaped, squeezed
from sojourn.model.spec.groups import membership
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.timegrid.steps import Steps

_QUANTILES = 256  # of the typical group's values: fine enough for a start
_INSIDE = math.log(1e-3)  # a smaller probability or rate has too little gradient to grow again
_STEEPEST = 3.0  # logits for one sd of a covariate; more is a sign of separation


def pooled_layout(problem: Problem) -> Layout:
    """Without random effects, and with only the broadest basis functions of each smooth, which need no penalty."""
    spec = without_variance_components(problem.layout, problem.layout.random.variance_components)
    fixed = {squeezed(key): values for key, values in spec.fixed.items()}
    for sds, _ in problem.layout.random.penalties.members:
        block = problem.layout.keys[sds.like]
        slot = block.slots[sds.like]
        scales = np.nan_to_num(problem.predictors[block.key].scale, posinf=0)
        sizes = scales[slot.columns.start - 1 : slot.columns.stop - 1]
        penalised = block.design.penalised[slot.columns]
        least_broad = (0.5 if isinstance(block.link, Logit) else 0.15) * sizes[penalised].max()
        fine = penalised & (sizes <= least_broad)
        given = shaped(sds.like, fixed.get(squeezed(sds.like), np.nan), slot.shape)
        fixed[squeezed(sds.like)] = np.where(fine & np.isnan(given), 0, given).tolist()
    return Layout(replace(spec, fixed=fixed), random=False)


def pooled_problem(problem: Problem) -> Problem:
    return Problem(pooled_layout(problem), problem.steps, for_estimation=True, unscored=problem.unscored)


def levelled(problem: Problem) -> Steps | None:
    """The data with the differences between groups taken out, if some numeric response has random effects.

    Where groups lie further apart than states, a pooled fit takes the groups for the states. Here each value
    gives way to the typical group's value of the same rank.
    """
    layout, steps = problem.layout, problem.steps
    if not layout.random.groupings:
        return None
    codes = max((membership(steps, column).of_sequence for column in layout.random.groupings), key=np.max)
    owners = np.repeat(codes, steps.lengths)
    columns = {
        margin.column: _by_rank(np.asarray(steps.columns[margin.column]), owners)
        for family in problem.spec.emissions
        if any(item.random for block in layout.of_family(family).values() for item in block.design.formulas)
        for margin in family.margins
        # Counts that were moved would no longer suit their trials.
        if margin.kind in ("number", "count") and not family.sums_to_trials
    }
    return replace(steps, columns=steps.columns | columns) if columns else None


def _by_rank(values: Array, owners: Array) -> Array:
    present = np.flatnonzero(~np.isnan(values))
    order = present[np.lexsort((values[present], owners[present]))]
    group = pd.factorize(owners[order])[0]
    counts = np.bincount(group)
    starts = np.cumsum(counts) - counts
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    quantiles = values[order][starts[:, None] + (shares * counts[:, None]).astype(int)]
    typical = np.quantile(quantiles, 0.5, axis=0, method="lower")
    result = values.copy()
    ranks = (np.arange(len(order)) - starts[group] + 0.5) / counts[group]
    result[order] = typical[(ranks * _QUANTILES).astype(int)]
    return result


def off_the_edges(problem: Problem, tensors: Tensors) -> Array:
    """The flat vector for the user's tensors, with no probability or rate so small that it could not grow again."""
    layout = problem.layout
    tensors = {key: block.constant for key, block in layout.random.variance_components.items()} | tensors
    internal = layout.unpack(layout.pack(problem.to_internal(tensors)))
    for key, predictor in problem.predictors.items():
        block, tensor = predictor.block, internal[key]
        if isinstance(block.link, Logit):
            top = 0 if block.reference is None else tensor[..., :1].max(axis=1, keepdims=True)
            tensor[..., :1] = np.clip(tensor[..., :1], top + _INSIDE, top - _INSIDE)
            tensor[..., 0][np.isinf(block.constant[..., 0])] = -np.inf
            tensor[..., 1:] = np.clip(tensor[..., 1:], -_STEEPEST, _STEEPEST)
        elif block.link.has_edge and layout.ranges[key].may_be_zero and block.design.size == 1:
            internal[key] = np.maximum(tensor, _INSIDE)
    return layout.pack(internal)
