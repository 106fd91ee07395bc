"""Problem: a spec bound to data, once."""

import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.formulas.arithmetic import Scope
from sojourn.formulas.levels import level_codes
from sojourn.kernels.densities.cases import gather
from sojourn.kernels.threads import one_thread
from sojourn.model.chains.bound import BoundChain, ChainValues
from sojourn.model.emissions.binding import bind_emission
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.emission import Emission
from sojourn.model.emissions.mixture import MixtureEmission
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods, TabulatedLikelihoods
from sojourn.model.recursions.forward_backward import Pass, forward_backward
from sojourn.model.spec.derived import derived_columns, totals
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.gridding.arrange import arrange
from sojourn.timegrid.steps import Steps
from sojourn.timegrid.tables.frames import has_column

# Simulated frames name their sequence column here, so that a model without one does not join them.
SEQUENCE_MARK = "sojourn.sequence"
_MOST_TABULATED = 50_000  # densities, so that their table stays in cache
_LEAST_SHARED = 50_000  # densities and moves in a pass; with fewer, threads mostly wait for the interpreter


@dataclass(eq=False)
class Problem:
    """Nothing changes it once made. `varied` gives a relative that shares its bound emissions and chain."""

    layout: Layout
    steps: Steps
    _: KW_ONLY
    # Whether its functions take an optimiser's coefficients, which `to_user` and `to_internal` convert.
    for_estimation: bool = False
    per_sequence: bool = False  # whether coefficients may carry a leading axis of sequences, as gradients do
    # By response column, a mask of the steps that are conditioned on but not scored.
    unscored: Mapping[str, Array] = field(default_factory=dict)
    solved: tuple[Tensors, ChainValues] | None = None  # the chain at some coefficients, if known already
    parent: "Problem | None" = None
    shifts: Tensors | None = None  # each sequence's random effects, as changes to the parent's coefficients
    also_known: Array | None = None  # each step's state beside those in the data, or -1
    frequencies: Array | None = None  # how many times each sequence counts in an E-step
    runs = 1  # more in a `Stack`

    def __post_init__(self) -> None:
        self.spec, self.ends = self.layout.spec, self.steps.ends
        self.scope: Scope = self.parent.scope if self.parent else self.spec.scope(self.steps)
        self.emissions = self._bound_emissions()
        self.columns = [column for emission in self.emissions for column in emission.columns]  # by response
        # Each step's state, or -1; None if none is known.
        self.known: Array | None = self.parent.known if self.parent else self._known_states()
        if self.also_known is not None:
            known = -1 if self.known is None else self.known
            self.known = np.maximum(self.also_known, known).astype(np.int32)

    def varied(self, **changes: Any) -> "Problem":
        """With `shifts`, with states `also_known`, or with other names for the states in `layout` and `steps`."""
        changes = {"shifts": None, "also_known": None, **changes}
        return replace(self, parent=self, **changes)

    def _bound_emissions(self) -> list[Emission]:
        if self.parent:
            return [item.shifted(self.shifts) if self.shifts else item for item in self.parent.emissions]
        groups = np.append(0, self.ends) if self.per_sequence else np.array([0, len(self.steps)])
        return [
            bind_emission(
                family, self.layout.of_family(family), self.scope, groups, self.for_estimation, self.unscored
            )
            for family in self.spec.emissions
        ]

    def of(self, spec: Spec) -> "Problem":
        """Another model, bound for estimation to the same scored steps."""
        layout = Layout(spec, random=bool(self.layout.random))
        return Problem(layout, self.steps, for_estimation=True, unscored=self.unscored)

    @cached_property
    def chain(self) -> BoundChain:
        if self.parent:
            return self.parent.chain.shifted(self.shifts) if self.shifts else self.parent.chain
        return self.layout.chain.bind(self.steps, self.scope, self.per_sequence, self.for_estimation)

    def chain_at(self, tensors: Tensors) -> ChainValues:
        return self.solved[1] if self.solved and tensors is self.solved[0] else self.chain.at(tensors)

    def run_pass(self, tensors: Tensors, keep: int) -> Pass:
        """The forward or the forward-backward algorithm. Its log-likelihoods leave out `log_jacobian`."""
        return forward_backward(self.chain_at(tensors).operator, self.emission_likelihoods(tensors), keep)

    def threads(self) -> AbstractContextManager[None]:
        """Within it, many passes over this problem share the cores only if each is long enough to gain."""
        size = self.layout.chain.size
        work = len(self.steps) * len(self.columns) + self.chain.cases * size
        return one_thread() if work * size < _LEAST_SHARED else nullcontext()

    @property
    def predictors(self) -> dict[str, Predictor]:
        """By the key of their block."""
        of_emissions = [item for emission in self.emissions for item in emission.predictors.values()]
        return {item.block.key: item for item in (*self.chain.all_predictors, *of_emissions)}

    def _known_states(self) -> Array | None:
        column = self.spec.known_states
        if column is None or column not in self.steps.columns:
            return None
        values, labels = self.steps.columns[column], self.spec.labels
        if not any(isinstance(label, str) for label in getattr(values, "categories", ())):
            labels = list(range(self.spec.states))
        remedy = "It holds known states, so correct it, or give the model (or select) enough states."
        codes = level_codes(values, labels, column, self.steps.name_row, remedy)
        return np.nan_to_num(codes, nan=-1).astype(np.int32)

    @property
    def scored(self) -> Array:
        """Whether some response is scored at each step."""
        return np.any([emission.scored for emission in self.emissions], axis=0)

    @property
    def observed(self) -> Array:
        """Whether some response has a value at each step, scored or not."""
        return np.any([~pd.isna(self.steps.columns[name]) for name in self.spec.responses], axis=0)

    @cached_property
    def observations(self) -> int:
        return int(self.scored.sum())

    @property
    def log_jacobian(self) -> Array:
        """What the transforms of the responses add to each sequence's log-likelihood."""
        first, *others = (emission.log_jacobian for emission in self.emissions)
        return sum(others, first)

    def to_internal(self, tensors: Tensors) -> Tensors:
        return tensors | {
            key: predictor.to_internal(tensors[key]) for key, predictor in self.predictors.items()
        }

    def to_user(self, tensors: Tensors) -> Tensors:
        return tensors | {key: predictor.to_user(tensors[key]) for key, predictor in self.predictors.items()}

    def densities(self, tensors: Tensors) -> Densities:
        """The joint log-density of a block of steps, for each expanded state."""
        first, *others = (emission.densities(tensors) for emission in self.emissions)
        if (known := self.known) is not None:
            allowed = np.where(np.eye(self.spec.states), 0, -np.inf).repeat(self.runs, axis=0)
            others.append(lambda steps: gather(allowed, known[steps]))
        others += [partial(_unless_shown, item) for item in self.emissions if item.blocks[0].silent]
        chain = self.layout.chain

        def joint(steps: slice) -> Array:
            block = first(steps)
            for other in others:
                block += other(steps)
            return block.reshape(chain.states, -1)[chain.state_of] if chain.is_expanded else block

        return joint

    @property
    def _is_bare(self) -> bool:
        """Whether `densities` are the emissions' own, with no state ruled out or repeated."""
        return self.known is None and not self.spec.silent and not self.layout.chain.is_expanded

    def emission_likelihoods(self, tensors: Tensors, for_viterbi: bool = False) -> EmissionLikelihoods:
        """`densities`, in the cheapest form that the recursions take."""
        if self.joint_cases is not None:
            return TabulatedLikelihoods(self._joint_table(tensors), self.joint_cases, self.ends)
        first, *others = self.emissions
        # A lone mixture hands over its components, which spares a log and its undoing.
        if isinstance(first, MixtureEmission) and self._is_bare and not (others or for_viterbi):
            return EmissionLikelihoods(first.summands(tensors), self.spec.states, self.ends)
        return EmissionLikelihoods(self.densities(tensors), self.layout.chain.size, self.ends)

    @cached_property
    def joint_cases(self) -> Array | None:
        """Each step's combination of the emissions' cases, from -1; None unless all are discrete and few."""
        cases = [item.case_of_step for item in self.emissions if item.family.discrete]
        numbered = [codes for codes in cases if codes is not None]
        if len(numbered) < len(self.emissions) or not self._is_bare:
            return None
        if math.prod(item.cases + 1 for item in self.emissions) * self.spec.states > _MOST_TABULATED:
            return None
        joint = numbered[0]
        for emission, codes in zip(self.emissions[1:], numbered[1:], strict=True):
            joint = (joint + 1) * (emission.cases + 1) + codes
        return joint

    def _joint_table(self, tensors: Tensors) -> Array:
        """The log-densities of `joint_cases`, (states, combinations)."""
        table, *others = (emission.padded_log_densities(tensors) for emission in self.emissions)
        for other in others:
            table = (table[:, :, None] + other[:, None]).reshape(len(table), -1)
        return table


def _unless_shown(emission: Emission, steps: slice) -> Array:
    """Log-densities that rule out the states that never show a column wherever it has a value."""
    ruled_out = (
        np.isin(np.arange(emission.states), emission.blocks[0].silent)[:, None] & emission.present[steps]
    )
    return np.where(ruled_out, -np.inf, 0)


def steps_of(
    spec: Spec, data: Any, also: Iterable[str] = (), real: tuple[str, ...] = (), derive: bool = True
) -> Steps:
    """The user's data on the model's grid, with `also` any columns of numbers that the model does not read.

    A differenced response's column holds its differences, if `derive`. In the columns `real`, no value is taken
    for a missing-value code.
    """
    if isinstance(data, Steps):
        return data
    request = spec.request
    absent = totals(spec)
    derive = derive and bool(absent or request.readings)
    if spec.known_states and not has_column(data, spec.known_states):
        absent.append(spec.known_states)
    if also or absent or real:
        columns = request.columns | {name: request.columns.get(name, "number") for name in also}
        columns = {name: kind for name, kind in columns.items() if name not in absent}
        request = replace(request, columns=columns, real_values=request.real_values + real)
    if not request.sequence and (marked := _marked_column(data)):
        request = replace(request, sequence=(marked,))
        if isinstance(data, list | tuple):  # a frame of one simulated sequence has no such column
            data = [part if has_column(part, marked) else part.assign(**{marked: 0}) for part in data]
    steps = arrange(data, request)
    if not derive:
        return steps
    scope = Scope(steps.columns, steps.ends, steps.name_row)
    return replace(steps, columns=steps.columns | derived_columns(spec, scope))


def _marked_column(data: Any) -> str | None:
    """The sequence column of a simulated frame, or of any in a list of frames."""
    if isinstance(data, pd.DataFrame):
        return mark if (mark := data.attrs.get(SEQUENCE_MARK)) and has_column(data, mark) else None
    if isinstance(data, list | tuple) and all(isinstance(table, pd.DataFrame) for table in data):
        return next(filter(None, map(_marked_column, data)), None)
    return None
