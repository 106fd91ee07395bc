"""A list of terms as the columns of a design matrix."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.factors import MAX_COLUMNS, Factor, Facts, Offset, make_factor
from sojourn.formulas.terms import Formula, Role, Term

Inputs = dict[str, Array]  # each factor's number at each step, by the factor's text
_FEW_ROWS = 10_000  # up to so many, a search for repeats costs little even if it finds none


@dataclass(frozen=True)
class TermColumns:
    """Where a term stands among a block's coefficients, of which number 0 is the intercept."""

    term: Term
    role: Role  # of the formula that holds it
    full: tuple[bool, ...]  # for each factor, whether its first level has a column
    labels: tuple[str, ...]
    columns: slice
    is_offset: bool
    penalised: Array  # for each column, whether it is a penalised one of a smooth

    @property
    def name(self) -> str:
        return ":".join(self.term)


def factors_of(formulas: Iterable[Formula], learned: Mapping[str, Facts]) -> dict[str, Factor]:
    texts = dict.fromkeys(text for formula in formulas for term in formula.terms for text in term)
    return {text: make_factor(text, learned.get(text, {})) for text in texts}


class Design:
    """The columns of one or more formulas, side by side after one intercept."""

    def __init__(self, formulas: Iterable[Formula], learned: Mapping[str, Facts]) -> None:
        self.formulas = tuple(formulas)
        self.factors = factors_of(self.formulas, learned)
        self.terms: list[TermColumns] = []
        self.size = 1
        for formula in self.formulas:
            spanned: list[set[str]] = [set()] if formula.intercept else []
            for term in sorted(formula.terms, key=len):
                self._add(term, formula.role, spanned)

    def _add(self, term: Term, role: Role, spanned: list[set[str]]) -> None:
        factors = [self.factors[text] for text in term]
        # A factor drops its first level only if the model holds the term without it.
        full = tuple(set(term) - {text} not in spanned for text in term)
        spanned += [set(term), *(set(term) - {f.text} for f in factors if f.levels)]
        parts = [factor.labels(whole) for factor, whole in zip(factors, full, strict=True)]
        stop = self.size + math.prod(map(len, parts))
        if stop == self.size:
            raise SojournError(f"The term {':'.join(term)!r} has one level only. Leave it out.")
        if stop > MAX_COLUMNS:
            raise SojournError(f"With {':'.join(term)!r} a design passes the limit of {MAX_COLUMNS} columns.")
        labels = tuple(":".join(filter(None, names)) for names in itertools.product(*parts))
        is_offset = all(isinstance(factor, Offset) for factor in factors)
        shrunk = [np.arange(len(part))[::-1] < f.penalised for f, part in zip(factors, parts, strict=True)]
        penalised = np.array([any(flags) for flags in itertools.product(*shrunk)])
        columns = slice(self.size, stop)
        self.terms.append(TermColumns(term, role, full, labels, columns, is_offset, penalised))
        self.size = stop

    @property
    def penalised(self) -> Array:
        """For each column, whether a prior shrinks it."""
        return np.concatenate([[False], *(term.penalised for term in self.terms)])

    def inputs(self, scope: Scope) -> Inputs:
        return {text: factor.inputs(scope) for text, factor in self.factors.items()}

    def typical_inputs(self, count: int = 1) -> Inputs:
        return {text: np.full(count, factor.typical) for text, factor in self.factors.items()}

    def matrix(self, inputs: Inputs, count: int) -> Array:
        """(columns but the intercept, count), for inputs that are all present."""
        matrix = np.empty((self.size - 1, count))
        for term in self.terms:
            first, *others = (
                self.factors[text].columns(inputs[text], full)
                for text, full in zip(term.term, term.full, strict=True)
            )
            for columns in others:
                first = (first[:, None] * columns).reshape(len(first) * len(columns), count)
            matrix[term.columns.start - 1 : term.columns.stop - 1] = first
        return matrix


def distinct_rows(columns: Iterable[Array], count: int) -> tuple[Array, Array]:
    """A row that shows each distinct combination, in order of appearance, and each row's combination.

    Many rows that hardly ever repeat are all kept, as finding the few that do would cost more than it saves.
    """
    columns = list(columns)
    if count > _FEW_ROWS:
        # If each row had one twin, 32 pairs would be expected among these.
        sample = np.random.default_rng(0).choice(count, int(8 * count**0.5), replace=False)
        if any(len(np.unique(values[sample])) == len(sample) for values in columns):
            return np.arange(count), np.arange(count)
    codes, size = np.zeros(count, np.int64), min(count, 1)
    for position, values in enumerate(columns):
        codes_here, seen = pd.factorize(values)
        codes, seen = pd.factorize(codes * len(seen) + codes_here) if position else (codes_here, seen)
        size = len(seen)
    examples = np.empty(size, np.int64)
    examples[codes] = np.arange(count)
    return examples, codes
