"""How the user describes the hidden chain."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sojourn.errors import SojournError, whole_number
from sojourn.formulas.design import factors_of
from sojourn.formulas.terms import Formula, Role, read_formula


@dataclass(frozen=True)
class Transitions:
    """Row i of the transition matrix is the softmax of logits in which staying is the reference.

    `formula` gives each off-diagonal logit its own coefficients; `stay` adds terms to the diagonal only.
    `forbid` lists (from, to) moves of probability 0, by number or name. With `order=k` a move depends on the
    last k states. The covariates of row t drive the move from t - 1 into t.
    """

    formula: str | None = None
    stay: str | None = None
    forbid: Iterable[tuple[Any, Any]] = ()
    order: int = 1

    def __post_init__(self) -> None:
        try:
            moves = tuple((origin, target) for origin, target in self.forbid)
        except (TypeError, ValueError) as error:
            raise SojournError(
                f"forbid must list (from, to) pairs, as [(2, 0)], not {self.forbid!r}."
            ) from error
        object.__setattr__(self, "forbid", moves)
        object.__setattr__(self, "order", whole_number("order", self.order, most=8))
        factors_of(self.formulas, {})

    @property
    def formulas(self) -> tuple[Formula, Formula]:
        return read_formula(self.formula), read_formula(self.stay, Role.STAY)

    def arguments(self) -> dict[str, Any]:
        """JSON-ready arguments that make this again."""
        every = {"formula": self.formula, "stay": self.stay, "forbid": [list(move) for move in self.forbid]}
        order = {"order": self.order} if self.order > 1 else {}
        return {name: value for name, value in every.items() if value} | order

    def __repr__(self) -> str:
        return f"Transitions({', '.join(f'{name}={value!r}' for name, value in self.arguments().items())})"
