"""Transitions: a Markov chain in discrete time, as a user describes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from sojourn.errors import SojournError, whole_number
from sojourn.formulas.terms import Role
from sojourn.model.chains.chain import Chain
from sojourn.model.chains.layout import ChainContext, ChainLayout
from sojourn.model.chains.markov.first_order import KEY, MarkovChain
from sojourn.model.chains.markov.higher_order import HigherOrderChain
from sojourn.model.parameters.builder import BlockBuilder
from sojourn.model.recursions.dense import MAX_STATES

_MOST_ORDER = 8  # the limit on expanded states binds sooner, unless there is one state


@dataclass(frozen=True, repr=False)
class Transitions(Chain):
    """The hidden Markov chain of a model.

    Row i of the transition matrix is the softmax of logits in which staying is the reference. The covariates of
    row t drive the move from t - 1 into t.

    Parameters
    ----------
    formula : str, optional
        Terms that give each off-diagonal logit coefficients of its own.
    stay : str, optional
        Terms on the diagonal only, with one coefficient for each state.
    forbid : list of (from, to), optional
        Moves of probability 0, with states by number or by name.
    order : int, default 1
        How many past states a move depends on.

    Examples
    --------
    >>> sj.Model(3, sj.Normal("y"), sj.Transitions("x", forbid=[(0, 2)]))
    Model(states=3, emissions=[Normal('y')], transitions=Transitions(formula='x', forbid=[[0, 2]]))
    """

    formula: str | None = None
    stay: str | None = None
    forbid: Iterable[tuple[Any, Any]] = ()
    order: int = 1

    key: ClassVar = KEY
    roles: ClassVar = {"formula": Role.COVARIATE, "stay": Role.STAY}

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", whole_number("order", self.order, most=_MOST_ORDER))
        super().__post_init__()

    def prepare(self, builder: BlockBuilder, context: ChainContext) -> ChainLayout:
        kind = MarkovChain if self.order == 1 else HigherOrderChain
        return kind(builder, context, self.formulas, self.order)

    def check_states(self, states: int) -> None:
        if (size := states**self.order) > MAX_STATES:
            raise SojournError(
                f"Order {self.order} expands {states} states to {size:,}; the limit is {MAX_STATES}."
            )

    @property
    def phrase(self) -> str:
        return f"a chain of order {self.order}" if self.order > 1 else ""

    @property
    def is_conjugate(self) -> bool:
        return self.order == 1 and not any(formula.terms for formula in self.formulas)
