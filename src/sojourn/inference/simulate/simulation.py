"""Drawing states and responses, from a sequence's start or on from a history."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family
from sojourn.families.categorical import draw_positions
from sojourn.families.inversion import LARGEST_COUNT
from sojourn.families.quantiles import Values, state_quantile
from sojourn.formulas.arithmetic import Scope
from sojourn.inference.feedback import Feedback
from sojourn.inference.simulate.lanes import SimulatedPaths, SimulationInputs
from sojourn.inference.simulate.overflow import check_recordable
from sojourn.kernels.recursions.sampling import add_autoregression, walk
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.random_effects.shifts import as_tensors
from sojourn.model.spec.layout import Tensors
from sojourn.timegrid.steps import Steps

Drawn = dict[str, Array]  # by response column, on the scale that the family models
Emit = Callable[[Family, slice], Array]  # a family's draws for a window of steps

_BLOCK_CELLS = 60_000  # drawn at once, to stay in cache
_WINDOW_CELLS = 1024  # iterated at once where steps depend on each other
_SHORTEST_WINDOW = 16  # with more lanes than that leaves room for, one step at a time is as quick


def draw(
    model: Parameterised, steps: Steps, rng: np.random.Generator, checked: bool = False
) -> tuple[Array, Drawn]:
    """A state and the responses for every step. Only the covariates of `steps` are read.

    A response is missing where a covariate that it needs is, and in a state that never shows it. A group that
    the model does not know draws new effects. Values may overflow, unless they are `checked`.
    """
    spec, feedback = model.spec, Feedback(model.layout)
    blank = {family.column: family.recorded(np.full(len(steps), np.nan)) for family in spec.margins}
    scope = spec.scope(replace(steps, columns=steps.columns | blank))
    tensors, grouped = _sequence_tensors(model, steps, rng), bool(model.layout.random.groupings)
    chain = model.constant_chain or model.layout.chain.bind(steps, scope, grouped).at(tensors)
    covariates, lead = SimulationInputs.of(feedback, scope), feedback.reach
    path, drawn = np.empty(len(steps), np.int64), {name: np.empty(len(steps)) for name in spec.responses}
    for chosen, grid, kept in _side_by_side(steps, lead):
        own = {key: tensor[chosen] if grouped else tensor[None] for key, tensor in tensors.items()}
        lanes = SimulatedPaths(feedback, covariates, own, grid, np.zeros(grid.shape, np.int64))
        lanes.y = {name: np.full(grid.shape, np.nan) for name in drawn}
        lanes.path[lead] = draw_positions(rng, chain.operator.initial_of(chosen))
        fill(lanes, lead + 1, dict.fromkeys(drawn, lead), rng)
        cells = grid[kept]
        path[cells] = lanes.states(slice(None))[kept]
        for name, y in lanes.y.items():
            drawn[name][cells] = y[kept]
    for name, family in feedback.family_of.items():
        lacking = lacks_covariate(feedback, family, scope)
        if silence := feedback.silences.get(family.column):
            lacking |= ~silence.shows[path]
        if checked:
            check_recordable(model, steps, path, feedback.margin_of[name], drawn[name], ~lacking)
        drawn[name][lacking] = np.nan
    return path, drawn


def _sequence_tensors(model: Parameterised, steps: Steps, rng: np.random.Generator) -> Tensors:
    """With random effects they have a leading axis of sequences."""
    if not model.layout.random.groupings:
        return model.tensors
    changes = Groups(model, steps).simulated(rng) @ model.layout.random.loadings
    return {key: model.tensors[key] + change for key, change in as_tensors(model.layout, changes).items()}


def _side_by_side(steps: Steps, lead: int) -> Iterator[tuple[Array, Array, Array]]:
    """Sequences of about one length as lanes: which they are, each cell's step, and the cells that are real."""
    lengths = steps.lengths
    sizes = np.log2(lengths).astype(int)
    for chosen in (np.flatnonzero(sizes == size) for size in np.flatnonzero(np.bincount(sizes))):
        places = np.arange(-lead, lengths[chosen].max())[:, None]
        grid = steps.starts[chosen] + np.minimum(np.maximum(places, 0), lengths[chosen] - 1)
        yield chosen, grid, (places >= 0) & (places < lengths[chosen])


def lacks_covariate(feedback: Feedback, family: Family, scope: Scope) -> Array:
    """A lag that reaches back before a sequence does not count."""
    lacking = np.zeros(scope.ends[-1], bool)
    for block in feedback.layout.of_family(family).values():
        for text, factor in block.design.factors.items():
            if text not in feedback.reads and (missing := np.isnan(factor.inputs(scope))).any():
                lacking |= missing & (scope.places >= max(lag for _, lag in factor.reads))
    return lacking


def fill(lanes: SimulatedPaths, first_move: int, firsts: Mapping[str, int], rng: np.random.Generator) -> None:
    """Draw the path from step `first_move` on, and each response from its own first step on."""
    feedback, (length, width) = lanes.feedback, lanes.path.shape
    order, in_turn = feedback.plan()
    for family in (family for family in order if family.ar):
        first = firsts[family.column]
        if np.isnan(lags := lanes.y[family.column][first - family.ar : first]).any():
            np.copyto(lags, lanes.resting_levels(family, first), where=np.isnan(lags))
    repeatable = all(len(family.margins) == 1 or feedback.has_own_noise(family) for family in order)
    stepwise = in_turn and (width * _SHORTEST_WINDOW > _WINDOW_CELLS or not repeatable)
    cuts = range(min(firsts.values()), length, 1 if stepwise else max(_BLOCK_CELLS // width, 1))
    with np.errstate(all="ignore"):
        for start, stop in pairwise(sorted({*cuts, *firsts.values(), first_move, length})):
            families = [family for family in order if firsts[family.margins[0].column] <= start]
            block = _Block(lanes, slice(start, stop), families, rng)
            block.fill(moves=start >= first_move, in_turn=in_turn and stop > start + 1)


class _Block:
    """A run of steps in which the same things are drawn."""

    def __init__(
        self, lanes: SimulatedPaths, steps: slice, families: list[Family], rng: np.random.Generator
    ) -> None:
        self.lanes, self.steps, self.families, self.rng = lanes, steps, families, rng
        self.shape = lanes.path[steps].shape

    def fill(self, moves: bool, in_turn: bool) -> None:
        uniforms = self.rng.random(self.shape) if moves else None
        if uniforms is not None and not (in_turn and self.lanes.feedback.steering):
            self._walk(self.steps, uniforms)
            uniforms = None
        if in_turn:
            self._settle(uniforms)
        else:
            self._emit(self.steps, self._fresh)

    def _walk(self, window: slice, uniforms: Array) -> None:
        lanes = self.lanes
        table, cases = lanes.moves(window)
        which = np.array(np.broadcast_to(cases, (len(uniforms), cases.shape[1])), order="C")
        by_case, successors = (
            np.ascontiguousarray(table.transpose(2, 0, 1)),
            lanes.feedback.layout.chain.successors,
        )
        walk(lanes.path[window.start - 1 : window.stop], by_case, successors, which, uniforms)

    def _fresh(self, family: Family, window: slice) -> Array:
        return self._sample(family, self.lanes.values(family, window, self.lanes.states(window)))

    def _sample(self, family: Family, values: Values) -> Array:
        try:
            return family.uncensored.checked_sample(self.rng, values)
        except SojournError:
            raise
        except ValueError as error:
            raise _ran_off(family) from error

    def _emit(self, window: slice, emit: Emit) -> None:
        """Draws are censored last, after whatever is added to them.

        In a silent state a response keeps its last value, as lags in the transitions do for a missing one.
        """
        lanes = self.lanes
        for family in self.families:
            for name, values in family.by_column(emit(family, window)).items():
                lanes.y[name][window] = values.reshape(-1, self.shape[1])
            y, silence = lanes.y[family.margins[0].column], lanes.feedback.silences.get(family.column)
            if family.ar and family.is_additive:
                lagged, slopes = y[window.start - family.ar : window.stop], lanes.ar_coefficients(family)
                if silence:
                    slopes[:, ~silence.shows] = np.eye(family.ar)[0]
                    y[window] = np.where(silence.shows[lanes.states(window)], y[window], 0)
                add_autoregression(lagged, lanes.states(window), slopes, lanes.owners, *family.limits)
                continue
            if family.uncensored is not family:
                np.clip(y[window], *family.limits, out=y[window])
            if silence and window.start:
                for margin in family.margins:
                    _hold(lanes.y[margin.column], window, silence.shows[lanes.states(window)])

    def _settle(self, uniforms: Array | None) -> None:
        """Repeat whole passes with the same random numbers, which is far quicker than a step at a time.

        A step is final once a pass has changed nothing before it, so the result is that of drawing in turn.
        """
        lanes, emit = self.lanes, self._repeatable()
        driven = [family for family in self.families if lanes.feedback.is_driven(family)]
        watched = [lanes.path, *(lanes.y[margin.column] for family in driven for margin in family.margins)]
        start, reached = self.steps.start, self.steps.start
        while start < self.steps.stop:
            window = slice(start, min(start + _WINDOW_CELLS // self.shape[1], self.steps.stop))
            before = [values[window].copy() for values in watched]
            if uniforms is not None:
                self._walk(window, uniforms[self._within(window)])
            self._emit(window, emit)
            pairs = zip(before, watched, strict=True)
            same = [np.isclose(old, new[window], rtol=1e-11, atol=0, equal_nan=True) for old, new in pairs]
            changed = ~np.all(same, axis=(0, 2))
            changed[min(reached - start, len(changed) - 1)] = True  # there was no earlier pass to agree with
            start, reached = start + int(changed.argmax()) + 1, window.stop
            for family in self.families:
                if family.discrete and lanes.y[family.margins[0].column][start - 1].max() >= LARGEST_COUNT:
                    raise _ran_off(family)

    def _within(self, window: slice) -> slice:
        return slice(window.start - self.steps.start, window.stop - self.steps.start)

    def _repeatable(self) -> Emit:
        """Draws that depend on nothing but the state and the parameters, however often they are asked for."""
        lanes, feedback = self.lanes, self.lanes.feedback
        noise = {f.column: self._noise_by_state(f) for f in self.families if feedback.has_own_noise(f)}
        inverted = {
            family.column: _Inversion(family.uncensored, self.rng.standard_normal(self.shape).ravel())
            for family in self.families
            if family.column not in noise
        }

        def emit(family: Family, window: slice) -> Array:
            states = lanes.states(window)
            cells = np.arange(states.size) + self._within(window).start * self.shape[1]
            values = lanes.values(family, window, states) if feedback.is_driven(family) else {}
            if family.column in inverted:
                return inverted[family.column].draws(cells, values)
            return noise[family.column][..., states.ravel(), cells] + values.get(family.parameters[0].name, 0)

        return emit

    def _noise_by_state(self, family: Family) -> Array:
        """(..., states, cells): a draw in every state, round zero if responses shift it."""
        draws, first = [], family.parameters[0].name
        for state in range(self.lanes.feedback.layout.spec.states):
            values = self.lanes.values(family, self.steps, np.full(self.shape, state))
            if self.lanes.feedback.is_driven(family):
                values[first] = np.zeros_like(values[first])
            draws.append(self._sample(family, values))
        return np.stack(draws, axis=-2)


class _Inversion:
    """Quantiles at fixed Normal scores. They are costly, so only those whose parameters changed are redone."""

    def __init__(self, family: Family, scores: Array) -> None:
        self._family, self._scores, self._draws = family, scores, np.empty(len(scores))
        self._last = np.full((sum(math.prod(item.shape) for item in family.parameters), len(scores)), np.nan)

    def draws(self, cells: Array, values: Values) -> Array:
        stacked = np.concatenate([value.reshape(-1, len(cells)) for value in values.values()])
        if len(changed := np.flatnonzero((stacked != self._last[:, cells]).any(axis=0))):
            own = {name: value[..., changed] for name, value in values.items()}
            self._draws[cells[changed]] = state_quantile(self._family, self._scores[cells[changed]], own)
            self._last[:, cells] = stacked
        return self._draws[cells]


def _hold(y: Array, window: slice, is_shown: Array) -> None:
    steps = np.where(is_shown, np.arange(window.start, window.stop)[:, None], window.start - 1)
    y[window] = np.take_along_axis(y, np.maximum.accumulate(steps), axis=0)


def _ran_off(family: Family) -> SojournError:
    return SojournError(
        f"Simulated {family.column!r} has left the range of {family.name}, as a formula drives a parameter too "
        "far. For past counts, try log1p(lag(...)) in place of lag(...)."
    )
