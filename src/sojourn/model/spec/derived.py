"""Columns that are worked out from the data, once: the differences of a response, and the total of a row."""

import ast
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.syntax import column_name, function_name, render
from sojourn.model.spec.spec import Spec


def totals(spec: Spec) -> list[str]:
    """The covariates that are the sum of an emission's columns, so that data need not hold them."""
    return [family.total for family in spec.emissions if family.total]


def total_hint(spec: Spec, wanted: list[str]) -> str:
    """A sentence to add where covariates are wanted, if one of them is among the `totals`."""
    hints = (f" For rows that total 20, that is {{{name!r}: 20}}." for name in totals(spec) if name in wanted)
    return next(hints, "")


def derived_columns(spec: Spec, scope: Scope) -> dict[str, Array]:
    """The differences, which take the place of their column's readings, and the `totals`."""
    columns = {item.column: item.response.differences(scope) for item in spec.margins if item.response.level}
    scope = replace(scope, columns={**scope.columns, **columns})
    for family in spec.emissions:
        if family.total:
            columns[family.total] = np.sum([margin.read(scope) for margin in family.margins], axis=0)
    return columns


def check_differences(spec: Spec) -> None:
    """Formulas see a differenced column through its own diff(...) alone, and no other column through one."""
    quantities = {item.column: item.response.quantity for item in spec.margins if item.response.level}
    for family in spec.emissions:
        sources = [item.source for item in family.parameters if item.source not in (None, family.total)]
        if sources and any(margin.response.level for margin in family.margins):
            raise SojournError(
                f"With {sources[0]!r} in a column, {family.name} takes no diff(...), as that column may count from "
                "another time. Give the differences a column of their own."
            )
    for factor in spec.factors.values():
        _check(factor.operand, factor.text, quantities)


def _check(node: ast.AST, term: str, quantities: dict[str, str]) -> None:
    if (name := column_name(node)) in quantities:
        raise SojournError(
            f"The term {term!r} reads {name!r}, of which the model keeps only {quantities[name]}. Use "
            f"lag({quantities[name]}), or copy the column under another name to have its level as a covariate."
        )
    if function_name(node) != "diff":
        for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
            _check(child, term, quantities)
    elif isinstance(node, ast.Call) and render(node) not in quantities.values():
        _check(operand := node.args[0], term, quantities)
        raise SojournError(
            f"In a formula, diff(...) can only repeat a response. For {render(node)}, write "
            f"I(({render(operand)}) - lag({render(operand)}))."
        )
