"""The posterior of one conjugate problem, as the sweeps take it."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.estimation.mcmc.conjugate.columns import (
    COLUMNS,
    CategoricalColumn,
    ConjugateColumn,
    NormalColumn,
    PoissonColumn,
)
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.mcmc.sampled import tensors_of_draws
from sojourn.estimation.mle.degeneracy import Degeneracy, DegeneracyCheck
from sojourn.estimation.relabelling.label_switching import Symmetry
from sojourn.formulas.factors import Offset
from sojourn.kernels.assignment import permute_tables
from sojourn.kernels.gibbs.records import FIXED, FREE, STATIONARY
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Parameters, Tensors
from sojourn.model.spec.spec import Spec

_MAX_GAP_STEPS = 2_000_000  # each costs as much as a step of data, so more are likely a wrong time stamp
Kind = TypeVar("Kind", bound=ConjugateColumn)


def is_conjugate(spec: Spec) -> bool:
    """Whether Gibbs sweeps can sample the model.

    That takes a first-order chain without covariates; plain Categorical, Poisson and Normal emissions, where
    only a Normal's mean has terms; and nothing fixed but forbidden moves and the initial distribution.
    """
    return (
        spec.transitions.is_conjugate
        and not (spec.fixed or spec.held or spec.silent)
        and not spec.initial_formula.terms
        and all(formula.intercept and not formula.random for formula in spec.formulas)
        and not any(factor.penalised or isinstance(factor, Offset) for factor in spec.factors.values())
        and all(family.conjugacy and family.formulas.keys() <= {"mean"} for family in spec.emissions)
    )


class ConjugatePosterior:
    """Parameters are tables of (slots, states), laid out as `sojourn.kernels.gibbs.records` describes."""

    def __init__(self, problem: Problem, priors: GivenPriors) -> None:
        self.problem, self.given, self.states = problem, priors, problem.spec.states
        columns = [COLUMNS[emission.family.conjugacy](emission, priors) for emission in problem.emissions]
        columns.sort(key=lambda column: not isinstance(column, CategoricalColumn))
        bounds = accumulate((column.prior.shape[1] for column in columns), initial=self.states + 1)
        self.columns = {column: slice(*ends) for column, ends in zip(columns, pairwise(bounds), strict=True)}
        self._restore_gaps()
        initial = problem.spec.initial
        self.initial_kind = {"stationary": STATIONARY, "free": FREE}.get(str(initial), FIXED)
        self._set_priors(priors)

    def _restore_gaps(self) -> None:
        """The sweeps sample a state at every step, so gaps that were shortened get their steps back."""
        steps, self.positions = self.problem.steps, self.problem.steps.positions
        self.ends = self.positions[steps.ends - 1] + 1
        self.steps = int(self.ends[-1])
        if self.steps - len(steps) > _MAX_GAP_STEPS:
            raise SojournError(
                f"The gaps in time come to {self.steps - len(steps):,} steps, too many to sample a state for each. "
                "Check the time stamps, or use sequence= to treat the stretches between long gaps as independent."
            )

    def by_step(self, values: Array, missing: Any = 0) -> Array:
        """Values by step of the problem, as values by step of the sweeps."""
        if len(values) == self.steps:
            return values
        filled = np.full((self.steps, *values.shape[1:]), missing, values.dtype)
        filled[self.positions] = values
        return filled

    def _set_priors(self, priors: GivenPriors) -> None:
        m = self.states
        chain = np.ones((2, m + 1, m))
        chain[0, :m] = priors.concentration("transitions").T
        chain[0, m] = priors.concentration("initial") if self.initial_kind == FREE else 0
        self.prior = np.concatenate(
            [chain, *(column.prior for column in self.columns), np.zeros((2, 1, m))], axis=1
        )
        self.drawn = np.flatnonzero(self.prior[0].any(axis=1))
        self.missing_slot = self.prior.shape[1] - 1
        self.shared = np.zeros(self.prior.shape[1], bool)
        for column, slots in self.columns.items():
            self.shared[slots] = column.is_shared
        self.simplexes = np.array(
            [(0, m), *((s.start, s.stop) for s in self.of_kind(CategoricalColumn).values())]
        )

    def of_kind(self, kind: type[Kind]) -> dict[Kind, slice]:
        """The columns of one family, with their slots."""
        return {column: slots for column, slots in self.columns.items() if isinstance(column, kind)}

    @cached_property
    def shape(self) -> Any:
        """Equal for posteriors whose chains can share a batch."""
        unknowns = tuple(column.unknowns.tobytes() for column in self.of_kind(NormalColumn))
        kinds = tuple((type(column), slots.stop, column.is_shared) for column, slots in self.columns.items())
        chain = self.ends.tobytes(), self.initial_kind, self.drawn.tobytes(), self.swaps.tobytes()
        return self.states, chain, kinds, unknowns, self.problem.known is None

    @cached_property
    def codes(self) -> Array:
        """(steps, categorical columns): the slot of each category seen."""
        missing, columns = self.missing_slot, self.of_kind(CategoricalColumn).items()
        codes = [
            np.where(column.values < 0, missing, column.values + slots.start) for column, slots in columns
        ]
        return self.by_step(np.hstack(codes), missing)

    def values(self, kind: type[PoissonColumn | NormalColumn]) -> Array:
        """(steps, rows) for all columns of a family."""
        return self.by_step(np.hstack([column.values for column in self.of_kind(kind)]))

    @cached_property
    def allowed(self) -> Array | None:
        """(steps, states), if any state is known."""
        if (known := self.problem.known) is None:
            return None
        return self.by_step((known[:, None] < 0) | (known[:, None] == np.arange(self.states)), True)

    @cached_property
    def fixed_initial(self) -> Array | None:
        if self.initial_kind != FIXED:
            return None
        return self.problem.layout.blocks["initial"].constraints["initial"]

    @cached_property
    def symmetry(self) -> Symmetry:
        """Fixed initial probabilities count only as zero or not: the sweeps exchange the others freely."""
        possible = [] if self.fixed_initial is None else [("initial", self.fixed_initial > 0)]
        return Symmetry.of(self.problem, self.given.statements() + possible, but_for_initial=True)

    @cached_property
    def swaps(self) -> Array:
        """(n, 2): the pairs of states that only their fixed initial probabilities can tell apart."""
        if self.fixed_initial is None:
            return np.zeros((0, 2), np.int64)
        groups = self.symmetry.groups
        unequal = np.isin(groups, groups[self.fixed_initial != self.fixed_initial[groups]])
        return np.ascontiguousarray(np.argwhere(np.triu((groups[:, None] == groups) & unequal, 1)))

    @cached_property
    def told_apart(self) -> Array:
        """(states, states): where a chain may have two states under each other's labels, and stay so."""
        groups, initial = self.symmetry.groups, self.fixed_initial
        return (groups[:, None] != groups) | (initial is not None and initial[:, None] != initial)

    def unswapped(self, table: Array) -> Array:
        """The same draw, relabelled so that each state has the initial probability that the model fixes for it."""
        if self.fixed_initial is None:
            return table
        groups, order, tables = self.symmetry.groups, np.empty(self.states, np.int64), table[None].copy()
        order[np.lexsort((self.fixed_initial, groups))] = np.lexsort((table[self.states], groups))
        permute_tables(tables, order[None])
        return tables[0]

    def table(self, tensors: Tensors) -> Array:
        """From the problem's internal coefficients. The initial distribution is left to `as_start`."""
        transitions = self.problem.layout.blocks["transitions"].natural(tensors["transitions"]).T
        ones = np.ones((1, self.states))
        return np.concatenate([transitions, ones, *(column.table(tensors) for column in self.columns), ones])

    def as_start(self, tables: Array) -> Array:
        """Tables with the model's constraints imposed, and no probability or rate so near 0 as to trap a chain.

        The sweeps work out a stationary start for themselves.
        """
        tables, m = tables.copy(), self.states
        tables[..., self.drawn, :] = (tables[..., self.drawn, :] + 1e-4) * (self.prior[0, self.drawn] > 0)
        for first, end in self.simplexes:
            tables[..., first:end, :] /= tables[..., first:end, :].sum(axis=-2, keepdims=True)
        tables[..., m, :] = 1 / m if self.fixed_initial is None else self.fixed_initial
        return tables

    def log_prior(self, tables: Array) -> Array:
        """Up to a constant, as a density of the logs of positive parameters, which a value near 0 cannot inflate."""
        values, (shape, rate) = tables[..., self.drawn, :], self.prior[:, self.drawn]
        copies = np.where(self.shared[self.drawn, None], self.states, 1)  # a shared value counts once
        gammas = ((shape * np.log(values + 1e-300) - rate * values) / copies).sum(axis=(-2, -1))
        return gammas + sum(column.log_prior(tables[..., slots, :]) for column, slots in self.columns.items())

    @cached_property
    def _degeneracy(self) -> DegeneracyCheck:
        return DegeneracyCheck(self.problem)

    def spike(self, table: Array) -> Degeneracy | None:
        """The state that these parameters put on tied values, if any."""
        return self._degeneracy.spike(self.evaluate(table)) if self._degeneracy.has_ties else None

    def evaluate(self, table: Array) -> EStep:
        return EStep(self.problem, self.tensors(table))

    def tensors(self, table: Array) -> Tensors:
        """The problem's internal coefficients."""
        layout = self.problem.layout
        tensors = {key: own[0] for key, own in tensors_of_draws(layout, self.named(table[None])).items()}
        if len(self.swaps):  # the table's states may bear one another's initial probabilities
            link = layout.blocks["initial"].link
            tensors["initial"] = link.forward(link.inside(table[None, self.states, :, None]))
        return self.problem.to_internal(tensors)

    def features(self, tables: Array) -> Array:
        """(..., features, states): what relabelling goes by."""
        parts = [column.features(tables[..., slots, :]) for column, slots in self.columns.items()]
        staying = tables[..., : self.states, :].diagonal(axis1=-2, axis2=-1)
        return np.concatenate([*parts, staying[..., None, :]], axis=-2)

    def named(self, tables: Array) -> Parameters:
        m = self.states
        named = {"transitions": tables[..., :m, :].swapaxes(-1, -2), "initial": tables[..., m, :]}
        if self.fixed_initial is not None:
            named["initial"] = np.broadcast_to(self.fixed_initial, named["initial"].shape)
        for column, slots in self.columns.items():
            named |= column.named(tables[..., slots, :])
        return {key: np.ascontiguousarray(named[key]) for key in self.problem.layout.keys}
