"""One cell of a live reading, as a value that the model can use."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.factors import Factor
from sojourn.model.spec.derived import totals
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Column
from sojourn.timegrid.tables.columns import cell_number, plain_label
from sojourn.timegrid.tables.text import MISSING_LABELS

MISSING, UNREADABLE, OUT_OF_RANGE = "missing", "unreadable", "out of range"
_LONGEST_LABEL = 1000  # characters; labels are kept, so memory is bounded only if they are
NO_LAG, NO_COVARIATE = "lacks a lag", "lacks a covariate"
Row = dict[str, Any]  # numbers and labels by column; one that is missing is left out


class Memo:
    """Remembers a function's results, as labels, counts and phases recur. Unlike lru_cache it can be pickled."""

    def __init__(self, function: Callable[..., Any], size: int = 4096) -> None:
        self._function, self._size = function, size
        self._results: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        if (result := self._results.get(arguments)) is None:
            if len(self._results) >= self._size:
                self._results.clear()
            result = self._results[arguments] = self._function(*arguments)
        return result


def is_blank(cell: Any) -> bool:
    return cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and cell != cell)


def read_number(cell: Any) -> tuple[Any, str | None]:
    """The number, or else what is wrong."""
    number = math.nan if is_blank(cell) else cell_number(cell)
    if number is None:
        return None, UNREADABLE
    return (number, None) if math.isfinite(number) else (None, MISSING if number != number else OUT_OF_RANGE)


def read_label(cell: Any, levels: frozenset[Any] | None = None) -> tuple[Any, str | None]:
    """Given the `levels` that the model knows, other text that spells a number is that number."""
    if not isinstance(cell, str):
        label = None if is_blank(cell) else plain_label(cell)
        if label in (math.inf, -math.inf):
            return None, OUT_OF_RANGE
        return (None, MISSING) if is_blank(label) else (label, None)
    if cell in (levels or ()) or (cell := cell.strip()) in (levels or ()):
        return cell, None
    if cell.lower() in MISSING_LABELS:
        return None, MISSING
    if len(cell) > _LONGEST_LABEL:
        return None, UNREADABLE
    number = {"true": True, "false": False}.get(cell.lower(), read_number(cell)[0])
    return cell if number is None or levels is None else plain_label(number), None


def _of_cells(function: Memo, names: tuple[str, ...], row: Row) -> float:
    return function(*map(row.get, names))


class Cells:
    """Reads the model's columns, and evaluates its responses and factors on single rows."""

    def __init__(self, spec: Spec) -> None:
        stamped = any(isinstance(factor.period, str) for factor in spec.factors.values())
        self.spec, self._stamped = spec, spec.time if stamped else None
        self._margins = dict(zip(spec.responses, spec.margins, strict=True))
        labelled = [family for family in spec.margins if family.kind == "label" or family.is_binary]
        levels = {family.column: list(family.levels or ()) for family in labelled}
        for factor in spec.factors.values():
            for name, _ in factor.reads if factor.levels else ():
                if name in spec.covariates:
                    levels.setdefault(name, []).extend(factor.levels or ())
        if spec.known_states:
            levels[spec.known_states] = spec.labels
        self._levels = {name: frozenset(labels) for name, labels in levels.items()}
        self.reach = max((lag for factor in spec.factors.values() for _, lag in factor.reads), default=0)
        unread = {*spec.groups} - {*spec.covariates} | {*totals(spec)}
        self.names = [name for name in spec.request.columns if name not in unread]
        self.labels = [name for name in self.names if name in self._levels]
        self.numbers = [name for name in self.names if name not in self._levels]
        self.differenced = {item.column: item.response for item in spec.margins if item.response.level}
        self._totals = {item.total: [m.column for m in item.margins] for item in spec.emissions if item.total}
        self.derives = bool(self.differenced or self._totals)
        self.responses = {name: self._response_reader(family) for name, family in self._margins.items()}
        self.factor_input = Memo(self._factor_input)

    def read(self, reading: Mapping[str, Any], flags: list[str]) -> Row:
        row = {}
        for name in self.names:
            cell = reading.get(name)
            value, fault = read_label(cell, self._levels[name]) if name in self._levels else read_number(cell)
            if fault is None:
                row[name] = value
            elif name != self.spec.known_states or not self.responses:
                flags.append(f"{name}: {fault}")
        return row

    def derive(self, row: Row, previous: Row, flags: list[str]) -> Row:
        """Gives the row its differences and totals, as `derived_columns` would. Returns the readings it replaced."""
        # That function takes 18 us for one row's total, against 1.5 here, and cannot flag one column alone.
        readings = {}
        for name, response in self.differenced.items():
            if name not in row:
                continue
            both = np.array([previous.get(name, math.nan), row.pop(name)])
            try:
                change = response.differences(Scope({name: both}, np.array([2]), lambda _: "a reading"))[1]
            except SojournError:
                flags.append(f"{name}: {OUT_OF_RANGE}")
                continue
            readings[name] = float(both[1])
            if name in previous:
                row[name] = float(change)
            else:
                flags.append(f"{name}: {NO_LAG}")
        for total, names in self._totals.items():
            if all(name in row for name in names):
                row[total] = sum(row[name] for name in names)
        return readings

    def scope(self, columns: Mapping[str, list[Any]], steady: bool = False) -> Scope:
        """Cells as one sequence, with None for missing."""
        length = len(next(iter(columns.values()), [None]))
        converted = {name: self.column(name, cells) for name, cells in columns.items()}
        return Scope(converted, np.array([length]), lambda _: "a reading", self._stamped, steady)

    def column(self, name: str, cells: list[Any]) -> Column:
        if name in self._levels:
            labels = list(dict.fromkeys(cell for cell in cells if cell is not None))
            return pd.Categorical(cells, pd.Index(labels, object))
        values = np.array(cells, float)
        return self._margins[name].as_measured(values) if name in self._margins else values

    def _response_reader(self, family: Family) -> Callable[[Row], float]:
        is_plain = type(family).read is Family.read and type(family).in_support is Family.in_support
        if is_plain and not family.response.transformed:
            return itemgetter(family.column)
        names = (family.column, *(item.source for item in family.parameters if item.source))
        return partial(_of_cells, Memo(partial(self._response, family, names)), names)

    def _response(self, family: Family, names: tuple[str, ...], *cells: Any) -> float:
        """NaN if the family cannot give it."""
        try:
            y = family.read(self.scope({name: [cell] for name, cell in zip(names, cells, strict=True)}))
        except SojournError:
            return math.nan
        return float(y[0]) if family.in_support(y)[0] else math.nan

    def _factor_input(self, factor: Factor, cells: tuple[Any, ...]) -> float:
        """From a cell for each of the factor's `reads`; NaN where it is not defined."""
        lags = {lag for _, lag in factor.reads}
        steady = len(lags) == 1  # then one row will do, which each lag leaves as it is
        length = 1 if steady else max(lags) + 1
        columns: dict[str, list[Any]] = {name: [None] * length for name, _ in factor.reads}
        for (name, lag), cell in zip(factor.reads, cells, strict=True):
            columns[name][0 if steady else -1 - lag] = cell
        try:
            return float(factor.inputs(self.scope(columns, steady))[-1])
        except SojournError:
            return math.nan
