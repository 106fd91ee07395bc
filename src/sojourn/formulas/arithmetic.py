"""Arithmetic on columns: which trees are allowed, what they read, and their values."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown, whole_number
from sojourn.formulas.syntax import OPERATORS, arguments, column_name, function_name, render
from sojourn.timegrid.steps import Column, EndToEnd
from sojourn.timegrid.tables.columns import cell_number

MAX_LAG = 1000  # bounds what a tracker or a simulation must remember
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": lambda x: x,
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "logit": lambda x: np.log(x) - np.log1p(-x),
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


@dataclass(frozen=True)
class Scope(EndToEnd):
    """The columns that formulas can read."""

    columns: Mapping[str, Column]
    ends: Array
    name_row: Callable[[int], str]
    stamped: str | None = None  # the column that holds time stamps, as seconds on the local clock
    steady: bool = False  # rows are separate settings, not steps, so a lag equals the present value


def boxcox_parts(call: ast.expr) -> tuple[ast.expr, float]:
    """The operand and the power of boxcox(x, power)."""
    for item in getattr(call, "keywords", ()):
        item.arg = "power" if item.arg in ("lambda", "lmbda") else item.arg
    operand, options = arguments(call, power=...)
    if not isinstance(options["power"], int | float) or not abs(options["power"]) <= 100:
        raise SojournError(f"The power in {render(call)!r} must be a number between -100 and 100.")
    return operand, float(options["power"])


def boxcox(x: Any, power: float) -> Any:
    return np.expm1(power * np.log(x)) / power if power else np.log(x)


@lru_cache(256)  # a live feed asks at every reading
def _lag_parts(call: ast.expr) -> tuple[ast.expr, int]:
    operand, options = arguments(call, k=1)
    return operand, whole_number(f"The lag in {render(call)!r}", options["k"], most=MAX_LAG)


def reads(node: ast.expr, lag: int = 0) -> Iterator[tuple[str, int]]:
    """Each column in a tree, with its lag. Refuses a tree that is not arithmetic."""
    function = function_name(node)
    if name := column_name(node):
        yield name, lag
    elif function == "lag":
        operand, k = _lag_parts(node)
        yield from reads(operand, lag + k)
    elif function == "boxcox":
        yield from reads(boxcox_parts(node)[0], lag)
    elif function is not None:
        if function not in (*FUNCTIONS, "diff"):
            error = unknown("function", function, [*FUNCTIONS, "boxcox", "diff", "lag"])
            raise SojournError(f"{error} If {render(node)!r} is a column's name, put it in backticks.")
        yield from reads(arguments(node)[0], lag)
    elif isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
        yield from reads(node.left, lag)
        yield from reads(node.right, lag)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        yield from reads(node.operand, lag)
    elif not isinstance(node, ast.Name) and not _is_number(node):
        raise SojournError(f"{render(node)!r} is not a column, a number or arithmetic on them.")


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float) and abs(node.value) < 1e300


def constant(node: ast.expr) -> float:
    """The value of a tree that reads no column."""
    return float(evaluate(node, Scope({}, np.ones(1, int), lambda _: "every row")))


def evaluate(node: ast.expr, scope: Scope) -> Any:
    """A checked tree's value at each step: numbers with NaN for missing, or labels."""
    if name := column_name(node):
        return scope.columns[name]
    function = function_name(node)
    if function == "lag":
        operand, k = _lag_parts(node)
        return lagged(evaluate(operand, scope), k, scope)
    if function == "diff":  # such a column holds its differences already
        return scope.columns[next(reads(node))[0]]
    if function == "boxcox":
        operand, power = boxcox_parts(node)
        return _apply(lambda x: boxcox(x, power), [operand], node, scope)
    if function is not None:
        return _apply(FUNCTIONS[function], [arguments(node)[0]], node, scope)
    if isinstance(node, ast.BinOp):
        return _apply(OPERATORS[type(node.op)], [node.left, node.right], node, scope)
    if isinstance(node, ast.UnaryOp):
        return _apply(np.negative, [node.operand], node, scope)
    return np.float64(cast(float, node.value) if isinstance(node, ast.Constant) else np.pi)


def numbers(node: ast.expr, scope: Scope) -> Any:
    """As `evaluate`, where labels will do only if they are numbers."""
    values = evaluate(node, scope)
    if not isinstance(values, pd.Categorical):
        return values
    spelt = [cell_number(label) for label in values.categories]
    if None in spelt:
        label = values.categories[spelt.index(None)]
        raise SojournError(f"{render(node)!r} holds labels such as {label!r}, where the model needs numbers.")
    return np.array([*spelt, np.nan], float)[values.codes]


def _apply(function: Callable[..., Any], operands: list[ast.expr], node: ast.expr, scope: Scope) -> Any:
    values = [numbers(operand, scope) for operand in operands]
    with np.errstate(all="ignore"):
        result = function(*values)
    if np.count_nonzero(undefined := ~np.isfinite(result)):
        missing = np.any(np.broadcast_arrays(*map(np.isnan, values)), axis=0)
        if (undefined := undefined & ~missing).any():
            raise _undefined(node, np.flatnonzero(undefined), scope)
    return result


def _differences_in(node: ast.expr) -> list[ast.Call]:
    return [item for item in ast.walk(node) if isinstance(item, ast.Call) and function_name(item) == "diff"]


def _undefined(node: ast.expr, steps: Array, scope: Scope) -> SojournError:
    step = int(steps[0])
    spelt = {next(reads(item))[0]: render(item) for item in _differences_in(node)}
    found = ", ".join(
        f"{spelt.get(name, name)} is {float(scope.columns[name][step if scope.steady else step - lag]):g}"
        for name, lag in dict.fromkeys(reads(node))
    )
    others = f" and in {len(steps) - 1:,} more" if len(steps) > 1 else ""
    return SojournError(
        f"{render(node)} is undefined in {scope.name_row(step)}{f' (where {found})' if found else ''}{others}. "
        "log needs a positive value, sqrt one that is not negative, and logit one between 0 and 1: "
        "change the shift, or mark such values as missing."
    )


def lagged(values: Any, k: int, scope: Scope) -> Any:
    if scope.steady or np.ndim(values) == 0:
        return values
    if isinstance(values, pd.Categorical):
        codes = lagged(values.codes.astype(float), k, scope)
        return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), dtype=values.dtype)
    result = np.roll(values, k)
    early = scope.starts[:, None] + np.arange(k)
    result[early[early < scope.ends[:, None]]] = np.nan
    return result
