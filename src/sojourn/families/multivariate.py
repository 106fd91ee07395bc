"""What the families of several columns have in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.families.options import check_ordered
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.response import Response


class Multivariate(Family, listed=False):
    """Parameter keys start with `name`: by default the columns joined by commas, or "first..last" for over three."""

    _margins: tuple[Family, ...]

    def name_columns(self, columns: Iterable[str], name: str | None) -> list[str]:
        """Settle `column`, and give the checked texts from which to make the margins."""
        check_ordered("columns", columns)
        texts = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else []
        if len(texts) < 2:
            raise SojournError(f"{self.name} takes a list of at least two columns, not {columns!r}.")
        if name is not None and not (isinstance(name, str) and name):
            raise SojournError(f"name must be text, not {name!r}.")
        names = [Response(text).column for text in texts]
        self._name = name
        self.column = name or (",".join(names) if len(names) < 4 else f"{names[0]}..{names[-1]}")
        return texts

    @property
    def margins(self) -> tuple[Family, ...]:
        return self._margins

    def read(self, scope: Scope) -> Array:
        return np.array([margin.read(scope) for margin in self.margins])

    def arguments(self) -> dict[str, Any]:
        own = {name: value for name, value in super().arguments().items() if name != "response"}
        named = {"name": self._name} if self._name else {}
        return {"columns": [margin.response.text for margin in self.margins]} | own | named

    def axis_labels(self, name: str) -> list[list[Any]]:
        return [[margin.column for margin in self.margins] for _ in super().axis_labels(name)]

    def sample_given(self, rng: np.random.Generator, y: Array, **values: Any) -> Array:
        """As `sample`, given the entries that one row, (columns,), has."""
        raise NotImplementedError
