"""A response: one column or its differences, or a monotone transform of that."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.arithmetic import Scope, boxcox_parts, constant, evaluate, lagged, numbers, reads
from sojourn.formulas.syntax import arguments, column_name, function_name, parse, render

_DIGITS = 14  # of a reading, that its differences keep


@dataclass(frozen=True)
class _Stage:
    """One invertible operation on `operand`, with the log of its absolute derivative there."""

    operand: ast.expr
    inverse: Callable[[Any], Any]
    log_jacobian: Callable[[Any], Any]
    increasing: bool = True


_INVERTIBLE: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "I": (lambda z: z, lambda x: 0 * x),
    "log": (np.exp, lambda x: -np.log(x)),
    "log10": (lambda z: 10.0**z, lambda x: -np.log(x * math.log(10))),
    "log1p": (np.expm1, lambda x: -np.log1p(x)),
    "log2": (np.exp2, lambda x: -np.log(x * math.log(2))),
    "logit": (lambda z: 1 / (1 + np.exp(-z)), lambda x: -np.log(x) - np.log1p(-x)),
    "sqrt": (lambda z: np.maximum(z, 0) ** 2, lambda x: -np.log(2 * np.sqrt(x))),
}


def _boxcox_stage(operand: ast.expr, power: float) -> _Stage:
    if power == 0:
        return _Stage(operand, *_INVERTIBLE["log"])
    return _Stage(
        operand, lambda z: np.maximum(power * z + 1, 0) ** (1 / power), lambda x: (power - 1) * np.log(x)
    )


def _affine_stage(operand: ast.expr, scale: float, shift: float) -> _Stage:
    return _Stage(operand, lambda z: (z - shift) / scale, lambda x: 0 * x + math.log(abs(scale)), scale > 0)


def _stage(node: ast.expr) -> _Stage | None:
    function = function_name(node)
    if function == "boxcox":
        return _boxcox_stage(*boxcox_parts(node))
    if function in _INVERTIBLE:
        return _Stage(arguments(node)[0], *_INVERTIBLE[function])
    if isinstance(node, ast.UnaryOp):
        return _affine_stage(node.operand, -1, 0)
    if not isinstance(node, ast.BinOp):
        return None
    on_left = any(reads(node.left))
    operand, number = (node.left, constant(node.right)) if on_left else (node.right, constant(node.left))
    match node.op:
        case ast.Add():
            return _affine_stage(operand, 1, number)
        case ast.Sub():
            return _affine_stage(operand, 1, -number) if on_left else _affine_stage(operand, -1, number)
        case ast.Mult() if number:
            return _affine_stage(operand, number, 0)
        case ast.Div() if number and on_left:
            return _affine_stage(operand, 1 / number, 0)
    return None


def _scale(sizes: Array) -> Array:
    """The power of ten that makes a whole number of the digits that are kept."""
    return 10 ** np.maximum(_DIGITS - np.ceil(np.log10(np.maximum(sizes, 1e-200))), 0)


class Response:
    """The left-hand side of an emission, such as log(co2 - 350) or 100 * diff(log(price)).

    Its `quantity` is what counts as recorded: the column, or its diff(...). Steps hold that under the column's
    name, and only what stands round it is a transform. `level` is what diff(...) is taken of, if anything.
    """

    def __init__(self, text: str) -> None:
        self.tree = node = parse(text)
        self.text = render(node)
        self._stages: list[_Stage] = []  # outermost first
        single = len(list(reads(node))) == 1
        while single and (stage := _stage(node)):
            self._stages.append(stage)
            node = stage.operand
        self.quantity = render(node)
        self.level = Response(render(arguments(node)[0])) if function_name(node) == "diff" else None
        column = self.level.column if self.level and not self.level.level else column_name(node)
        if column is None:
            raise SojournError(
                f"The response {text!r} must be one column, or log, sqrt, logit or boxcox of it with a shift "
                "and a scale, and at most one diff(...). If it is a column's name, put it in backticks."
            )
        self.column: str = column
        self.label = self.quantity if self.level else column  # for a reader
        self.transformed = bool(self._stages)
        self.increasing = sum(not stage.increasing for stage in self._stages) % 2 == 0

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Response, (self.text,)

    def transform(self, recorded: Array) -> Array:
        """From the recorded scale to the one that the family models."""
        return evaluate(self.tree, self._scope(recorded))

    def inverse(self, values: Array) -> Array:
        """Back to the recorded scale. What lies beyond the transform's range goes to its end."""
        with np.errstate(all="ignore"):
            for stage in self._stages:
                values = stage.inverse(values)
        return values

    def log_jacobian(self, recorded: Array) -> Array:
        """Each value's term in the log-Jacobian."""
        scope = self._scope(recorded)
        with np.errstate(all="ignore"):
            terms = [stage.log_jacobian(evaluate(stage.operand, scope)) for stage in self._stages]
            return sum(terms, np.zeros(np.shape(recorded)))

    def differences(self, scope: Scope) -> Array:
        """The `quantity`, from readings. It is missing at a sequence's first step, and after a missing one."""
        assert self.level is not None
        now = numbers(self.level.tree, scope)
        before = lagged(now, 1, scope)
        # Rounded, so that a meter's equal steps are ties whatever it stood at.
        scale = _scale(np.maximum(np.abs(now), np.abs(before)))
        return np.rint((now - before) * scale) / scale + 0.0

    def readings(self, differences: Array) -> Array:
        """The inverse of `differences`, for (sequences, steps). Each sequence's `level` starts at 0."""
        assert self.level is not None
        changes = np.nan_to_num(differences)
        changes[:, 0] = 0
        # A change too small for the digits of a reading would be read back as none.
        changes = np.sign(changes) * np.maximum(np.abs(changes), 2 / _scale(np.abs(changes.cumsum(axis=1))))
        return np.where(np.isnan(differences), np.nan, self.level.inverse(changes.cumsum(axis=1)))

    def _scope(self, recorded: Array) -> Scope:
        return Scope({self.column: recorded}, np.array([np.size(recorded)]), lambda step: f"value {step}")
