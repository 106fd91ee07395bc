"""Parameters that rest on a few values or on none, in a state that is otherwise sound."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mle.degeneracy import scale_blocks
from sojourn.estimation.mle.local_optimiser import SAME_OPTIMUM, LocalOptimiser, Run
from sojourn.estimation.mle.start_search import StartSearch
from sojourn.estimation.uncertainty.whitening import own_information
from sojourn.families.links import Logit
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.identifiability import unshown_states
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors

_NO_INFORMATION = 1e-6  # of the most that any state has about the same parameter
NO_LOSS = 1e-4  # in log-likelihood: a hundredth of what tells two optima apart
_TRACE = 2e-3  # the most that a state gains from a trace of a value


def with_scales_held(search: StartSearch, order_of: Callable[[Tensors], Array] | None = None) -> StartSearch:
    """The search, or a better one in which a state with few values of a column cannot collapse onto them.

    A held scale ties a state to its number, so the states are first put in their final order.
    """
    chosen, problem, optimiser = search, search.problem, search.optimiser
    for run in search.sparse:
        if run.degeneracy is None or chosen.is_hopeless(run):
            continue
        order = order_of(run.tensors) if order_of else np.arange(problem.spec.states)
        column, state = run.degeneracy.sparse_in, order.tolist().index(run.degeneracy.state)
        narrower, tensors = _held(EStep(problem, problem.layout.permute(run.tensors, order)), column, state)
        if narrower.layout.size == problem.layout.size:  # it was held already
            continue
        held = StartSearch(
            LocalOptimiser(narrower, optimiser.max_iterations, optimiser.tolerance), search.rng
        )
        held.tried, held.rejected = search.tried, [item for item in search.rejected if not item.sparse_in]
        held.finish([Run(tensors)])
        for found in held.optima[:1]:
            unshown = unshown_states(EStep(narrower, found.tensors))
            if any(item.family.column == column and states[state] for item, states in unshown):
                # It has let go of its last value, so there is no scale to hold.
                held.problem, held.optimiser, held.sparse = problem, optimiser, []
                held.optima = [replace(found, tensors=problem.to_internal(narrower.to_user(found.tensors)))]
        if (held := with_scales_held(held)).best > chosen.best + SAME_OPTIMUM:
            chosen = held
    return chosen


def _held(e_step: EStep, column: str | None, state: int) -> tuple[Problem, Tensors]:
    """The problem in which the state's scale parameter of this column is held, and a start for it.

    The scale is that of the state's own values and one more, which is shared out over all of the column's.
    Its terms are held at 0.
    """
    problem = e_step.problem
    emission = next(item for item in problem.emissions if item.family.column == column)
    dense = emission.scored & ~np.atleast_2d(emission.family.is_atom(emission.series))[0]
    with np.errstate(all="ignore"):
        guess = emission.estimate(e_step.weights + dense / dense.sum())
    own = np.arange(problem.spec.states)[:, None, None] == state
    tensors = e_step.tensors | {key: np.where(own, guess[key], e_step.tensors[key]) for key in guess}
    tensors, held = problem.to_user(tensors), dict(problem.spec.held)
    for block in scale_blocks(emission):
        for key in (key for key in block.slots if key in problem.layout.keys and not block.is_shared):
            values = np.array(held.get(key, np.full(block.slots[key].shape, None)), object)
            is_term = key != block.key
            values[state] = 0.0 if is_term else block.natural(tensors[key])[state].tolist()
            held[key] = values.tolist()
    problem = problem.of(replace(problem.spec, held=held))
    return problem, problem.layout.unpack(problem.layout.pack(problem.to_internal(tensors)))


def without_runaways(e_step: EStep) -> EStep:
    """Parameters that the likelihood no longer depends on go back to the estimates from all the data.

    A state that has no value of a column takes the distribution of all of them, so that a later one tells little.
    Under a vanishing weight, as of a spare mixture component, a mean can run off far enough to spoil a forecast.
    """
    problem = e_step.problem

    @cache
    def pooled(emission: Emission) -> Tensors:
        with np.errstate(all="ignore"):
            return emission.estimate(np.ones(e_step.weights.shape))

    def reset(emission: Emission, entries: dict[str, Array], loss: float) -> EStep:
        changes = {k: np.where(own, pooled(emission)[k], e_step.tensors[k]) for k, own in entries.items()}
        trial = EStep(problem, e_step.tensors | changes)
        return trial if trial.log_likelihood > e_step.log_likelihood - loss else e_step

    for emission, is_unshown in list(unshown_states(e_step)):
        entries = {b.key: is_unshown[:, None, None] & b.free for b in emission.blocks if not b.is_shared}
        e_step = reset(emission, entries, _TRACE)
    information = own_information(e_step)
    for emission in problem.emissions:
        for block in emission.blocks:
            if block.is_shared or isinstance(block.link, Logit) or block.link.unused is not None:
                continue
            key, index = block.key, block.index[..., :1]
            # Each column has its own units.
            by_column = len(emission.columns) > 1 and emission.family.components == 1
            most = information[index].max(axis=0 if by_column else None)
            has_run_off = (index >= 0) & (information[index] < _NO_INFORMATION * most)
            if has_run_off.any() and problem.layout.ranges[key].may_be_zero:  # then 0 is an estimate
                has_run_off &= ~(e_step.tensors[key][..., :1] < pooled(emission)[key][..., :1])
            for place in index[has_run_off]:
                e_step = reset(emission, {key: index == place}, NO_LOSS)
    return e_step
