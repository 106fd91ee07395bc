"""Parameters that rest on a few values or on none, in a state that is otherwise sound."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mle.degeneracy import Degeneracy, spread_blocks
from sojourn.estimation.mle.local_optimiser import SAME_OPTIMUM, LocalOptimiser, Run
from sojourn.estimation.mle.search import StartSearch
from sojourn.estimation.uncertainty.whitening import whitening
from sojourn.families.links import Logit
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.identifiability import unshown_states
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors

_NO_INFORMATION = 1e-6  # of the most that any state has about the same parameter
_NO_LOSS = 1e-4  # in log-likelihood
_TRACE = 2e-3  # the most that a state gains from a trace of a value


def with_spreads_held(search: StartSearch, order_of: Callable[[Tensors], Array] | None = None) -> StartSearch:
    """The search, or a better one in which a state with few values of a column cannot collapse onto them.

    A held spread ties a state to its number, so the states are first put in their final order.
    """
    best, problem, climber = search, search.problem, search.climber
    for run in search.sparse:
        if run.flaw is None or best.is_hopeless(run):
            continue
        order = order_of(run.tensors) if order_of else np.arange(problem.spec.states)
        ordered = EStep(problem, problem.layout.permute(run.tensors, order))
        flaw = replace(run.flaw, state=order.tolist().index(run.flaw.state))
        narrower, tensors = _held(ordered, flaw)
        if narrower.layout.size == problem.layout.size:  # it was held already
            continue
        held = StartSearch(LocalOptimiser(narrower, climber.max_iterations, climber.tolerance), search.rng)
        held.tried, held.flaws = search.tried, [pair for pair in search.flaws if not pair[1].sparse_in]
        held.finish([Run(tensors)])
        for found in held.optima[:1]:
            unshown = unshown_states(EStep(narrower, found.tensors))
            if any(item.family.column == flaw.sparse_in and states[flaw.state] for item, states in unshown):
                # It has let go of its last value, so there is no spread to hold.
                held.problem, held.climber, held.sparse = problem, climber, []
                held.optima = [replace(found, tensors=problem.to_internal(narrower.to_user(found.tensors)))]
        if _best_value(held := with_spreads_held(held)) > _best_value(best) + SAME_OPTIMUM:
            best = held
    return best


def _best_value(search: StartSearch) -> float:
    return search.optima[0].log_likelihood if search.optima else -np.inf


def _held(evaluation: EStep, flaw: Degeneracy) -> tuple[Problem, Tensors]:
    """The problem in which the spread of the flawed state is held, and a start for it.

    The spread is that of the state's own values and one more, which is shared out over all of the column's.
    Its terms are held at 0.
    """
    problem = evaluation.problem
    emission = next(item for item in problem.emissions if item.family.column == flaw.sparse_in)
    dense = emission.scored & ~np.atleast_2d(emission.family.is_atom(emission.series))[0]
    with np.errstate(all="ignore"):
        guess = emission.estimate(evaluation.weights + dense / dense.sum())
    own = np.arange(problem.spec.states)[:, None, None] == flaw.state
    tensors = evaluation.tensors | {key: np.where(own, guess[key], evaluation.tensors[key]) for key in guess}
    tensors, held = problem.to_user(tensors), dict(problem.spec.held)
    for block in spread_blocks(emission):
        for key in (key for key in block.slots if key in problem.layout.keys and not block.is_shared):
            values = np.array(held.get(key, np.full(block.slots[key].shape, None)), object)
            is_term = key != block.key
            values[flaw.state] = 0.0 if is_term else block.natural(tensors[key])[flaw.state].tolist()
            held[key] = values.tolist()
    problem = problem.of(replace(problem.spec, held=held))
    return problem, problem.layout.unpack(problem.layout.pack(problem.to_internal(tensors)))


def _pooled_where_unshown(evaluation: EStep) -> EStep:
    """A state that has no value of a column takes the distribution of all of them, so that a later one tells little."""
    problem = evaluation.problem
    for emission, is_unshown in list(unshown_states(evaluation)):
        with np.errstate(all="ignore"):
            pooled = emission.estimate(np.full(evaluation.weights.shape, 1.0))
        tensors = dict(evaluation.tensors)
        for block in (block for block in emission.blocks if not block.is_shared):
            tensors[block.key] = np.where(
                is_unshown[:, None, None] & block.free, pooled[block.key], tensors[block.key]
            )
        if (trial := EStep(problem, tensors)).log_likelihood > evaluation.log_likelihood - _TRACE:
            evaluation = trial
    return evaluation


def without_runaways(evaluation: EStep) -> EStep:
    """Means, rates and spreads that the likelihood no longer depends on go back to those of all the data.

    Under a vanishing weight, as of a spare mixture component, they can run off far enough to spoil a forecast.
    """
    evaluation = _pooled_where_unshown(evaluation)
    problem = evaluation.problem
    information = np.append(whitening(evaluation, ridge=0)[1], 0)
    for emission in problem.emissions:
        pooled: Tensors = {}
        for block in emission.blocks:
            if block.is_shared or isinstance(block.link, Logit) or block.link.unused is not None:
                continue
            own = information[block.index[..., 0]]
            for entry in map(tuple, np.argwhere(block.free[..., 0] & (own < _NO_INFORMATION * own.max()))):
                with np.errstate(all="ignore"):
                    pooled = pooled or emission.estimate(np.full(evaluation.weights.shape, 1.0))
                tensor = evaluation.tensors[block.key].copy()
                if (
                    problem.layout.ranges[block.key].may_be_zero
                    and tensor[entry][0] < pooled[block.key][entry][0]
                ):
                    continue
                tensor[entry] = pooled[block.key][entry]
                trial = EStep(problem, evaluation.tensors | {block.key: tensor})
                evaluation = (
                    trial if trial.log_likelihood > evaluation.log_likelihood - _NO_LOSS else evaluation
                )
    return evaluation
