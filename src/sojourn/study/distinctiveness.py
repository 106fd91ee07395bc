"""How far apart the states' emissions are, and moving them together or apart.

The measure is the total variation distance between two states' distributions of one step's responses, averaged
over all pairs of states. It is E[max(0, 1 - q(y) / p(y))] for y drawn from p, so any family's density gives it.
"""

from numbers import Real
from typing import Any

import numpy as np
import scipy

from sojourn.arrays import Array
from sojourn.diagnostics.covariates import intercept_rows
from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.families.links import LOG, Softmax, mean_direction, wrapped
from sojourn.formulas.design import distinct_rows
from sojourn.inference.at_covariates import predictor_at, setting_scope
from sojourn.model.parameterised import Parameterised
from sojourn.model.parameters.block import Block

_DRAWS = 20_000  # which keep the Monte Carlo error below 0.004
_PRESAMPLE = 100  # steps for which an autoregression runs in a state before it is compared
_FARTHEST = 256.0  # times as far apart as they are


def distinctiveness(model: Parameterised) -> float:
    pairs = distances(model)[np.triu_indices(model.spec.states, 1)]
    return float(pairs.mean()) if len(pairs) else 0.0


def distances(model: Parameterised) -> Array:
    """(states, states). Covariates are typical, and random effects zero."""
    with np.errstate(all="ignore"):
        one_way = np.array([_distances_from(model, state) for state in range(model.spec.states)])
    return (one_way + one_way.T) / 2


def _distances_from(model: Parameterised, state: int) -> Array:
    # The same stream for each state keeps the figure smooth in the parameters, and blind to the states' order.
    rng, families = np.random.default_rng(0), model.spec.emissions
    drawn = [_draw(model, family, state, rng) for family in families]
    logs: Any = sum(
        family.log_density(y, **values) for family, (y, values) in zip(families, drawn, strict=True)
    )
    gaps = np.nan_to_num(-np.expm1(np.minimum(logs - logs[state], 0)))
    if all(family.discrete and not family.ar for family in families):
        # Where the draws show nearly every outcome, their probabilities are better weights than their counts.
        shown = distinct_rows(np.vstack([y for y, _ in drawn]), _DRAWS)[0]
        if (weights := np.exp(logs[state, shown])).sum() > 0.995:
            return gaps[:, shown] @ weights / weights.sum()
    return gaps.mean(axis=1)


def _draw(
    model: Parameterised, family: Family, state: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """Responses from one state, and the parameters of every state at each of them."""
    blocks = model.layout.of_family(family)
    scope = setting_scope(model.spec, None)
    predictors = {
        name: predictor_at(model.tensors[b.key], intercept_rows(b, scope)) for name, b in blocks.items()
    }
    # What is data, such as a Binomial's trials, is a whole number.
    predictors |= {p.name: np.maximum(predictors[p.name].round(), 1) for p in family.parameters if p.source}
    first, lags = family.parameters[0].name, np.zeros((0, 1))
    ar = model.parameters[family.ar_key] if family.ar else np.zeros((model.spec.states, 0))
    if family.ar:
        reversion = 1 - ar[state].sum()
        typical = list(blocks[first].design.factors.values())[-1].typical
        level = (
            predictors[first][state, 0, 0] / reversion if reversion > 0 and family.is_additive else typical
        )
        lags = np.full((family.ar, _DRAWS), level)
    for _ in range(_PRESAMPLE if family.ar else 1):
        moved = predictors | ({first: predictors[first] + (ar @ lags)[:, None]} if family.ar else {})
        values = {name: b.link.inverse(moved[name]).reshape(*b.shape, -1) for name, b in blocks.items()}
        y = family.sample(
            rng, **{n: np.broadcast_to(v[state], (*v.shape[1:-1], _DRAWS)) for n, v in values.items()}
        )
        lags = np.vstack([y, lags[:-1]]) if family.ar else lags
    return y, values


def with_distinctiveness(model: Parameterised, target: Any) -> Parameterised:
    if not isinstance(target, Real) or not 0 <= float(target) < 1:
        raise SojournError(f"distinctiveness must be a number from 0 to below 1, not {target!r}.")
    goal, (low, high) = float(target), (0.0, 1.0)

    def reached(factor: float) -> float:
        return distinctiveness(_rescaled(model, factor))

    if (least := reached(low)) >= goal:
        if least > goal + 1e-6:
            raise SojournError(f"What this model fixes keeps its distinctiveness at {least:.3f} or more.")
        return _rescaled(model, low)
    while reached(high) < goal:
        if high >= _FARTHEST:
            raise SojournError(
                f"Moving these states apart takes their distinctiveness no further than "
                f"{distinctiveness_range(model)[1]:.3f}. Start from emissions that differ more."
            )
        low, high = high, 2 * high
    return _rescaled(
        model, scipy.optimize.brentq(lambda factor: reached(factor) - goal, low, high, xtol=1e-7)
    )


def distinctiveness_range(model: Parameterised) -> tuple[float, float]:
    """What `with_distinctiveness` can give."""
    least, *others = (distinctiveness(_rescaled(model, factor)) for factor in (0, 1, 4, _FARTHEST))
    return least, max(others)


def _rescaled(model: Parameterised, factor: float) -> Parameterised:
    """Below 1, all emission parameters move towards their mean over the states. Above, the locations move away."""
    tensors = dict(model.tensors)
    for family in model.spec.emissions:
        blocks = [block for block in model.layout.of_family(family).values() if block.free.any()]
        with np.errstate(all="ignore"):
            if factor > 1:
                moved = _locations_apart(model, family, blocks, factor)
            else:
                moved = {block: _together(model, block, factor) for block in blocks}
            for block, tensor in moved.items():  # a probability of zero stays so, even as a row's reference
                tensors[block.key] = np.where(np.isinf(tensor), tensor, block.constrained(tensor))
    return Parameterised(model.layout, tensors)


def _locations_apart(
    model: Parameterised, family: Family, blocks: list[Block], factor: float
) -> dict[Block, Array]:
    """The first parameter in which the states differ. The sd of a positive family keeps its ratio to the mean."""
    differing = [block for block in blocks if np.ptp(_levels(model, family, block), axis=0).any()]
    moved = {block: _apart(model, family, block, factor) for block in differing[:1]}
    mean, sd = map(model.layout.of_family(family).get, ("mean", "sd"))
    if mean in moved and sd in blocks and mean.link is sd.link is LOG and not sd.is_shared:
        moved[sd] = model.tensors[sd.key].copy()
        moved[sd][..., 0] += (moved[mean] - model.tensors[mean.key])[..., 0]
    return moved


def _departures(block: Block, values: Array) -> Array:
    """From the mean over the states."""
    if block.link.circular:
        return wrapped(values - mean_direction(values))
    return values - values.mean(axis=0)


def _together(model: Parameterised, block: Block, factor: float) -> Array:
    """Intercepts are mixed on their natural scale, where a probability of zero can grow."""
    tensor = model.tensors[block.key]
    natural, terms = block.link.inverse(tensor[..., :1]), tensor[..., 1:]
    intercepts = block.link.forward(natural - (1 - factor) * _departures(block, natural))
    return np.concatenate([intercepts, terms - (1 - factor) * (terms - terms.mean(axis=0))], axis=-1)


def _mean_reversion(model: Parameterised, family: Family, block: Block) -> Array | float:
    """An autoregression's intercept, divided by this, is its long-run mean."""
    first = model.layout.of_family(family)[family.parameters[0].name]
    if not (family.ar and family.is_additive and block is first):
        return 1.0
    reversion = 1 - model.parameters[family.ar_key].sum(axis=1)[:, None, None]
    return reversion if (reversion > 0).all() else 1.0


def _levels(model: Parameterised, family: Family, block: Block) -> Array:
    return block.link.inverse(model.tensors[block.key][..., :1] / _mean_reversion(model, family, block))


def _apart(model: Parameterised, family: Family, block: Block, factor: float) -> Array:
    """On the link scale, which keeps each value in its range."""
    tensor, levels = model.tensors[block.key].copy(), _levels(model, family, block)
    own = block.link.forward(levels)
    if block.link.has_edge:
        away = own - block.link.forward(levels.mean(axis=0, keepdims=True))
    else:
        away = _departures(block, own)
    step = (factor - 1) * np.nan_to_num(away, nan=0, posinf=0, neginf=0)
    if block.link.has_edge and not isinstance(block.link, Softmax):
        step = np.clip(step, -20, 20)
    tensor[..., :1] = (own + step) * _mean_reversion(model, family, block)
    return tensor
