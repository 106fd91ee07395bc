"""What a table must say of itself: at which covariates it holds, and what in it is not estimated."""

from collections.abc import Iterable

import numpy as np

from sojourn.diagnostics import text
from sojourn.diagnostics.covariates import own_factors
from sojourn.formulas.factors import Factor, Smooth, Spline
from sojourn.inference.at_covariates import typical_inputs
from sojourn.model.parameters.block import Block
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.times.clock import to_stamps


def _value(spec: Spec, name: str, value: float) -> str:
    if name == spec.time and spec.has_stamps:
        return f"{to_stamps(np.array([round(value) * 10**6]))[0]:%Y-%m-%d %H:%M}"
    return text.number(value)


def _cycle(factor: Factor) -> str:
    return f"the average of the cycle in {factor.reads[0][0]}"


def _typical(spec: Spec, factor: Factor, value: float) -> list[str]:
    if factor.period:
        return [_cycle(factor)]
    if factor.levels:
        return [f"{factor.text} = {factor.levels[int(value)]}"]
    if factor.is_at_means:
        return [f"{name} = {_value(spec, name, mean)} (its mean)" for name, mean in factor.means.items()]
    return [f"{factor.operand_text} = {text.number(value)}"]


def typical_setting(layout: Layout, blocks: Iterable[Block]) -> str:
    """Such as "x = 0.98 (its mean) and arm = control": where these blocks are shown by default. It may be empty."""
    parts: list[str] = []
    for block in blocks:
        inputs = typical_inputs(block, 1)
        for factor in own_factors(layout, block):
            parts += _typical(layout.spec, factor, inputs[factor.text][0])
    return text.some(dict.fromkeys(parts), 12) if parts else ""


def _zero(spec: Spec, factor: Factor, is_full: bool) -> str:
    if factor.period:
        return _cycle(factor)
    if factor.levels:
        return f"no level of {factor.text}" if is_full else f"{factor.text} = {factor.levels[0]}"
    if isinstance(factor, Smooth):
        return f"the average of the curve in {factor.operand_text}"
    if isinstance(factor, Spline):
        return f"{factor.operand_text} = {_value(spec, factor.operand_text, sum(factor.range) / 2)}"
    return f"{factor.operand_text} = 0"


def intercept_setting(layout: Layout) -> str:
    """Where every term is 0, so that the parameters themselves hold."""
    parts = [
        _zero(layout.spec, factor, (factor.text,) in {t.term for t in block.design.terms if all(t.full)})
        for block in layout.blocks.values()
        if block.free[..., 0].any()
        for factor in own_factors(layout, block)
    ]
    return text.some(dict.fromkeys(parts), 12) if parts else ""


def reference_levels(layout: Layout) -> dict[str, object]:
    """By the text of each factor that has one."""
    return {
        name: levels[0]
        for block in layout.blocks.values()
        for term in block.design.terms
        for name, is_full in zip(term.term, term.full, strict=True)
        if not is_full and (levels := block.design.factors[name].levels)
    }
