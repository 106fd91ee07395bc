"""The order of states that the model's constraints barely tell apart: one rule for fits and posteriors.

Fixed initial probabilities bear on one step of each sequence, so other labels give almost the same likelihood, and the
highest is a matter of chance. The states take the standard order, unless another is twenty times as likely.
Forbidden moves leave a choice if the data show no sign of some other move either.
"""

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.mle.local_optimiser import SAME_OPTIMUM, LocalOptimiser, Run
from sojourn.estimation.mle.sparse_data import NO_LOSS
from sojourn.estimation.relabelling.ordering import keeping_known, ordering_values, standard_order
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.model.spec.permutations import Allows, allowed_orders, best_match, is_exchangeable

STRONG_EVIDENCE = math.log(20)  # a Bayes factor that is "strong" for Kass and Raftery (1995)
_MOST_TO_TRY = 24  # orders, at a pass over the data each


def unequal_initial(layout: Layout) -> Array | None:
    """The initial probabilities, if all are fixed and some differ."""
    if "initial" not in layout.blocks:
        return None
    initial = layout.blocks["initial"].constraints["initial"]
    return initial if np.ptp(initial) > 0 else None


def order_under_initial(
    problem: Problem, tensors: Tensors, values: Array, allows: Allows | None = None
) -> Array:
    """The order of a model with an `unequal_initial`, near its optimum. `values` are what states are sorted by.

    `allows` stands in for the model's own test of an order, if priors rule out more.
    """
    initial = problem.layout.blocks["initial"].constraints["initial"]
    is_open = keeping_known(problem, allows or partial(is_exchangeable, problem.layout))
    orders = list(allowed_orders(values, is_open))
    cannot_tell = initial.max() <= initial.min() * math.exp(STRONG_EVIDENCE / len(problem.ends))
    if cannot_tell or len(orders) == 1:
        return orders[0]
    firsts = _first_states(problem, tensors)
    # Among many states, the likeliest order need not be one of those listed.
    orders.append(best_match(np.outer(initial, firsts.sum(axis=1)), is_open))
    log_likelihoods = np.array([np.log(initial @ firsts[order] + 1e-300).sum() for order in orders])
    return orders[np.argmax(log_likelihoods >= log_likelihoods.max() - STRONG_EVIDENCE)]


def _first_states(problem: Problem, tensors: Tensors) -> Array:
    """(states, sequences), at the optimum with a uniform start, which depends on no labels, seed or estimator."""
    fixed = {key: values for key, values in problem.spec.fixed.items() if key != "initial"}
    neutral = problem.of(replace(problem.spec, initial="uniform", fixed=fixed))
    start = neutral.to_internal(
        problem.to_user(tensors) | {"initial": neutral.layout.blocks["initial"].constant}
    )
    run = LocalOptimiser(neutral, max_iterations=200, tolerance=1e-6).polish(Run(start))
    return EStep(neutral, run.tensors if run.is_sound else start).weights[:, problem.steps.starts]


def in_standard_order(optimiser: LocalOptimiser, run: Run) -> Run:
    """An optimum with its states in order. Under an `unequal_initial` that may be another, slightly lower one."""
    problem, layout = optimiser.problem, optimiser.problem.layout
    e_step = EStep(problem, run.tensors)
    values = ordering_values(problem, run.tensors, e_step.weights)
    if unequal_initial(layout) is not None:
        order = order_under_initial(problem, run.tensors, values)
        if not layout.is_symmetric(order):
            moved = layout.unpack(layout.pack(layout.permute(run.tensors, order)))
            other = optimiser.polish(replace(run, tensors=moved))
            # The order was chosen at a uniform start, which misleads if that merges states.
            if other.is_sound and other.log_likelihood > e_step.log_likelihood - 2 * STRONG_EVIDENCE:
                return other
    if problem.spec.transitions.forbid:
        return replace(run, tensors=_order_under_forbid(e_step, values))
    return replace(run, tensors=layout.permute(run.tensors, standard_order(problem, values)))


def _order_under_forbid(e_step: EStep, values: Array) -> Tensors:
    """In the most sorted order that is as likely, because the moves that it forbids do not occur."""
    problem, layout, states = e_step.problem, e_step.problem.layout, len(values)
    moves = e_step.moves
    origins, targets = np.transpose(problem.spec.forbidden)
    orders = allowed_orders(values, lambda order: moves[order[origins], order[targets]].sum() < SAME_OPTIMUM)
    for order in itertools.islice(orders, _MOST_TO_TRY):
        if (order == np.arange(states)).all():
            break
        moved = layout.unpack(layout.pack(layout.permute(e_step.tensors, order)))
        if EStep(problem, moved).log_likelihood > e_step.log_likelihood - NO_LOSS:
            return moved
    return layout.permute(e_step.tensors, standard_order(problem, values))


def order_cost(best: Run, ordered: Run) -> list[str]:
    """A note, if `in_standard_order` gave up some likelihood."""
    loss = best.log_likelihood - ordered.log_likelihood
    note = (
        f"With the fixed initial probabilities on other states, the log-likelihood is higher by {loss:.2f}: too "
        'little to change the order of the states. start= sets another order, and initial="free" leaves it open.'
    )
    return [note] * bool(loss > SAME_OPTIMUM)
