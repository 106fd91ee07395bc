"""The factors of a term. Each reads one number a step from the data, and turns it into design columns.

What a factor learns from the fitted data (levels, range, its columns' means) is kept as JSON-ready `facts`,
so that new data get the same columns.
"""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, whole_number
from sojourn.formulas.arithmetic import Scope, evaluate, numbers, reads
from sojourn.formulas.levels import checked_levels, level_codes, observed_levels
from sojourn.formulas.penalised import open_smooth, periodic_smooth
from sojourn.formulas.splines import open_basis, periodic_basis
from sojourn.formulas.syntax import arguments, column_name, function_name, parse, quote, render
from sojourn.timegrid.steps import Kind
from sojourn.timegrid.times.clock import Step, period_length

Facts = Mapping[str, Any]
MAX_COLUMNS = 500  # of a design, whose information matrix grows with their square


def checked_facts(text: str, facts: Facts) -> Facts:
    """Facts from a model file, which may be damaged."""
    for name, value in facts.items():
        match name, value:
            case "levels", list() if all(isinstance(level, str | int | float) for level in value):
                pass
            case "typical", int() | float() if abs(value) < 1e300:
                pass
            case "means", dict() if all(
                isinstance(m, int | float) and abs(m) < 1e300 for m in value.values()
            ):
                pass
            case "range", [int() | float() as low, int() | float() as high] if -1e300 < low <= high < 1e300:
                pass
            case "advance", None | int() | float() if value is None or 0 < value < 1e300:
                pass
            case _:
                raise SojournError(f"The {name} stored for {text!r} is damaged.")
    return facts


class Factor:
    """A column or arithmetic on columns: one design column, or dummies if it holds labels."""

    period: str | float | None = None
    penalised = 0  # how many of its last columns have a prior that shrinks them

    def __init__(self, text: str, operand: ast.expr, facts: Facts) -> None:
        self.text, self.operand, self.facts = text, operand, facts
        self.reads = tuple(dict.fromkeys(reads(operand)))
        if not self.reads:
            raise SojournError(f"The term {text!r} reads no column. A column called pi is written `pi`.")

    @property
    def levels(self) -> list[Any] | None:
        return self.facts.get("levels")

    @property
    def typical(self) -> float:
        """The input to use where none is known: its value at `means`, or the first level.

        Where that is undefined, and in files of format 1, it is the input's own mean.
        """
        return float(self.facts.get("typical", 0.0))

    @property
    def means(self) -> Mapping[str, float]:
        """Of the columns that it reads, in the fitted data; empty if they are not known."""
        return self.facts.get("means", {})

    @property
    def is_at_means(self) -> bool:
        return bool(self.means) and bool(np.isclose(self._at(self.means), self.typical, 1e-9, 0))

    @property
    def operand_text(self) -> str:
        return column_name(self.operand) or render(self.operand)

    def _at(self, values: Mapping[str, float]) -> float:
        columns = {name: np.array([values.get(name, np.nan)]) for name, _ in self.reads}
        try:
            return float(numbers(self.operand, Scope(columns, np.ones(1, int), str, steady=True))[0])
        except SojournError:
            return np.nan

    @property
    def kind(self) -> Kind:
        """How its columns are best read."""
        return "label" if self.levels and column_name(self.operand) else "either"

    def learn(self, scope: Scope) -> Facts:
        values = evaluate(self.operand, scope)
        if isinstance(values, pd.Categorical):
            return {"levels": observed_levels(values, self.text)}
        return self._describe(values, scope)

    def _describe(self, values: Array, scope: Scope) -> Facts:
        values = values[~np.isnan(values)]
        if not len(values):
            raise SojournError(f"The term {self.text!r} has no value in any row. Leave it out.")
        means = {name: float(np.nanmean(numbers(parse(quote(name)), scope))) for name, _ in self.reads}
        typical = float(np.nan_to_num(self._at(means), nan=values.mean()))
        return {"typical": typical, "range": [float(values.min()), float(values.max())], "means": means}

    def inputs(self, scope: Scope) -> Array:
        """One number a step, NaN where it is missing."""
        if self.levels is None:
            return numbers(self.operand, scope)
        return level_codes(evaluate(self.operand, scope), self.levels, self.text, scope.name_row)

    def labels(self, full: bool) -> list[str]:
        """A name for each design column. `full` gives the first level a column too."""
        return [""] if self.levels is None else [str(level) for level in self.levels[not full :]]

    def columns(self, inputs: Array, full: bool) -> Array:
        """(design columns, n) for inputs that are all present."""
        if self.levels is None:
            return inputs[None]
        return (inputs == np.arange(int(not full), len(self.levels))[:, None]).astype(float)


class Offset(Factor):
    """offset(x): a column whose coefficient is 1."""

    def __init__(self, text: str, call: ast.expr, facts: Facts) -> None:
        super().__init__(text, arguments(call)[0], facts)

    def learn(self, scope: Scope) -> Facts:
        return self._describe(numbers(self.operand, scope), scope)


class Levels(Factor):
    """factor(x, levels=None): dummies, also for numbers."""

    def __init__(self, text: str, call: ast.expr, facts: Facts) -> None:
        operand, options = arguments(call, levels=None)
        if options["levels"] is not None:
            facts = {"levels": checked_levels(options["levels"], text)}
        super().__init__(text, operand, facts)

    @property
    def kind(self) -> Kind:
        return "label" if column_name(self.operand) else "either"

    def learn(self, scope: Scope) -> Facts:
        return self.facts or {"levels": observed_levels(evaluate(self.operand, scope), self.text)}

    def labels(self, full: bool) -> list[str]:
        if self.levels is None:
            raise SojournError(f"Without data, {self.text!r} needs its levels: factor(x, levels=['a', 'b']).")
        return super().labels(full)


class Basis(Factor):
    """A factor that is `df` functions of one number."""

    def __init__(self, text: str, operand: ast.expr, facts: Facts, df: int, least: int) -> None:
        super().__init__(text, operand, facts)
        self.df = whole_number(f"df in {text!r}", df, least, MAX_COLUMNS)

    def labels(self, full: bool) -> list[str]:
        return [str(k + 1) for k in range(self.df)]


class Cyclic(Basis):
    """cyclic(x, period, df=4). Its input is the phase, from 0 to 1."""

    default_df = 4

    def __init__(self, text: str, call: ast.expr, facts: Facts) -> None:
        operand, options = arguments(call, period=..., df=self.default_df)
        super().__init__(text, operand, facts, options["df"], least=1)
        self.period = options["period"]
        if not isinstance(self.period, str | int | float) or not 0 < period_length(self.period) < 1e300:
            raise SojournError(f"The period in {text!r} must be a positive number or a length such as '1D'.")
        self.length = period_length(self.period)

    def learn(self, scope: Scope) -> Facts:
        if isinstance(self.period, str) and Step.parse(self.period).unit == "number":
            raise SojournError(f"The period in {self.text!r} needs a unit, as '24h', or no quotes.")
        return {"advance": self.advance(scope)}

    def advance(self, scope: Scope | None) -> float | None:
        """How far x moves in a step, if it moves evenly. With no data at all, 1."""
        if "advance" in self.facts or scope is None:
            return self.facts.get("advance", 1.0)
        moves = np.delete(np.diff(numbers(self.operand, scope)), scope.ends[:-1] - 1) % self.length
        moves = moves[~np.isnan(moves)]
        usual = float(np.median(moves)) if len(moves) else 1.0
        even = np.abs(moves - usual) <= 0.2 * usual
        if usual == 0 or even.sum() < 0.75 * len(moves):
            return None
        return float(moves[even].mean()) if len(moves) else usual

    def phase(self, values: Array) -> Array:
        return values % self.length / self.length

    def inputs(self, scope: Scope) -> Array:
        stamped = any(name == scope.stamped for name, _ in self.reads)
        if stamped != isinstance(self.period, str):
            raise SojournError(
                f"In {self.text!r}, give time stamps a period with a unit, such as '1D', and name their column "
                "in time=. A column of numbers takes a number in its own units, such as period=24."
            )
        return self.phase(numbers(self.operand, scope))

    def columns(self, inputs: Array, full: bool) -> Array:
        # Less their mean, so that the intercept is the average over the cycle.
        return periodic_basis(inputs, self.df + 1)[1:] - 1 / (self.df + 1)


class Spline(Basis):
    """spline(x, df=4, range=None): cubic B-splines over the fitted range, zero at its middle."""

    def __init__(self, text: str, call: ast.expr, facts: Facts) -> None:
        operand, options = self._arguments(call)
        if (ends := options["range"]) is not None:
            match ends:
                case [int() | float() as low, int() | float() as high] if low < high:
                    facts = {"typical": (low + high) / 2, **facts, "range": [low, high]}
                case _:
                    raise SojournError(f"The range in {text!r} must be [low, high].")
        super().__init__(text, operand, facts, options["df"], least=3)

    @staticmethod
    def _arguments(call: ast.expr) -> tuple[ast.expr, dict[str, Any]]:
        return arguments(call, df=4, range=None)

    def learn(self, scope: Scope) -> Facts:
        facts = dict(self._describe(numbers(self.operand, scope), scope))
        facts["range"] = self.facts.get("range", facts["range"])
        return facts | {"typical": float(np.clip(facts["typical"], *facts["range"]))}

    @property
    def range(self) -> list[float]:
        if "range" not in self.facts:
            raise SojournError(f"Without data, {self.text!r} needs range=[low, high].")
        return self.facts["range"]

    def inputs(self, scope: Scope) -> Array:
        values, (low, high) = numbers(self.operand, scope), self.range
        for step in np.flatnonzero((values < low) | (values > high))[:1]:
            raise SojournError(
                f"{self.text!r} is defined from {low:g} to {high:g}, but {scope.name_row(step)} has "
                f"{values[step]:g}. Fit it with a wider range=[low, high]."
            )
        return values

    def columns(self, inputs: Array, full: bool) -> Array:
        low, high = self.range
        basis = open_basis(np.append((inputs - low) / ((high - low) or 1), 0.5), self.df + 1)[1:]
        return basis[:, :-1] - basis[:, -1:]


class PeriodicSmooth(Cyclic):
    """smooth(x, period, df=10): a penalised spline round a cycle."""

    default_df = 10

    def __init__(self, text: str, call: ast.expr, facts: Facts) -> None:
        super().__init__(text, call, facts)
        self.penalised = self.df

    def columns(self, inputs: Array, full: bool) -> Array:
        return periodic_smooth(inputs, self.df)


class Smooth(Spline):
    """smooth(x, df=10, range=None): a penalised spline with mean zero over its range, and straight beyond it."""

    def __init__(self, text: str, call: ast.expr, facts: Facts) -> None:
        super().__init__(text, call, facts)
        self.penalised = self.df - 1

    @staticmethod
    def _arguments(call: ast.expr) -> tuple[ast.expr, dict[str, Any]]:
        return arguments(call, period=None, df=PeriodicSmooth.default_df, range=None)

    def inputs(self, scope: Scope) -> Array:
        return numbers(self.operand, scope)

    def columns(self, inputs: Array, full: bool) -> Array:
        low, high = self.range
        return open_smooth((inputs - low) / ((high - low) or 1), self.df)


def _smooth(text: str, call: ast.expr, facts: Facts) -> Factor:
    is_periodic = Smooth._arguments(call)[1]["period"] is not None
    return (PeriodicSmooth if is_periodic else Smooth)(text, call, facts)


KINDS: dict[str, Callable[[str, ast.expr, Facts], Factor]] = {
    "C": Levels,
    "cyclic": Cyclic,
    "factor": Levels,
    "offset": Offset,
    "smooth": _smooth,
    "spline": Spline,
}


def make_factor(text: str, facts: Facts) -> Factor:
    tree = parse(text)
    return KINDS.get(function_name(tree) or "", Factor)(text, tree, facts)
