"""The order of states that only fixed initial probabilities tell apart: one rule for fits and posteriors.

Such probabilities bear on one step of each sequence, so other labels give almost the same likelihood, and the
highest is a matter of chance. The states take the standard order, unless another is twenty times as likely.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from sojourn.arrays import Array
from sojourn.estimation.climbing import SAME_OPTIMUM, Climber, Run
from sojourn.estimation.ordering import ordering_values, standard_order
from sojourn.model.evaluate import Evaluation
from sojourn.model.layout import Layout, Tensors
from sojourn.model.problem import Problem
from sojourn.model.random.order import is_exchangeable

STRONG_EVIDENCE = math.log(20)  # where Kass and Raftery's scale of Bayes factors begins to say "strong"
_MOST_TO_ENUMERATE = 6  # states


def unequal_initial(layout: Layout) -> Array | None:
    """The initial probabilities, if all are fixed and some differ."""
    if "initial" not in layout.blocks:
        return None
    initial = layout.blocks["initial"].constraints["initial"]
    return initial if np.ptp(initial) > 0 else None


def order_under_initial(
    problem: Problem, tensors: Tensors, values: Array, allows: Callable[[Array], bool] | None = None
) -> Array:
    """The order of a model with an `unequal_initial`, near its optimum. `values` are what states are sorted by.

    `allows` rules out more orders than the model does.
    """
    layout, each = problem.layout, np.arange(len(values))
    initial = layout.blocks["initial"].constraints["initial"]
    known = np.isin(each, () if problem.known is None else problem.known)

    def is_open(order: Array) -> bool:
        return (
            is_exchangeable(layout, order) and (order == each)[known].all() and (not allows or allows(order))
        )

    by_value, is_few = np.argsort(values, kind="stable"), len(each) <= _MOST_TO_ENUMERATE
    # Permutations of a sorted list come in order of their sortedness.
    orders = list(
        filter(is_open, map(np.array, itertools.permutations(by_value) if is_few else [by_value, each]))
    )
    cannot_tell = initial.max() <= initial.min() * math.exp(STRONG_EVIDENCE / len(problem.ends))
    if cannot_tell or (is_few and len(orders) == 1):
        return orders[0]
    firsts = _first_states(problem, tensors)
    if not is_few:
        likeliest = scipy.optimize.linear_sum_assignment(
            np.outer(initial, firsts.sum(axis=1)), maximize=True
        )[1]
        orders += filter(is_open, [likeliest])
    heights = np.array([np.log(initial @ firsts[order] + 1e-300).sum() for order in orders])
    return orders[np.argmax(heights >= heights.max() - STRONG_EVIDENCE)]


def _first_states(problem: Problem, tensors: Tensors) -> Array:
    """(states, sequences), at the optimum with a uniform start, which depends on no labels, seed or estimator."""
    fixed = {key: values for key, values in problem.spec.fixed.items() if key != "initial"}
    neutral = problem.of(replace(problem.spec, initial="uniform", fixed=fixed))
    start = neutral.to_internal(
        problem.to_user(tensors) | {"initial": neutral.layout.blocks["initial"].constant}
    )
    run = Climber(neutral, max_iterations=200, tolerance=1e-6).polish(Run(start))
    return Evaluation(neutral, run.tensors if run.is_sound else start).weights[:, problem.steps.starts]


def in_standard_order(climber: Climber, run: Run) -> Run:
    """An optimum with its states in order. Under an `unequal_initial` that may be another, slightly lower one."""
    problem, layout = climber.problem, climber.problem.layout
    evaluation = Evaluation(problem, run.tensors)
    values = ordering_values(problem, run.tensors, evaluation.weights)
    if unequal_initial(layout) is not None:
        order = order_under_initial(problem, run.tensors, values)
        if not layout.is_symmetric(order):
            moved = layout.unpack(layout.pack(layout.permute(run.tensors, order)))
            other = climber.polish(replace(run, tensors=moved))
            # The order was judged at a uniform start, which misleads if that merges states.
            if other.is_sound and other.log_likelihood > evaluation.log_likelihood - 2 * STRONG_EVIDENCE:
                return other
    return replace(run, tensors=layout.permute(run.tensors, standard_order(problem, values)))


def order_cost(best: Run, ordered: Run) -> list[str]:
    """A note, if `in_standard_order` gave up some likelihood."""
    loss = best.log_likelihood - ordered.log_likelihood
    note = (
        f"With the fixed initial probabilities on other states, the log-likelihood is higher by {loss:.2f}: too "
        'little to change the order of the states. start= sets another order, and initial="free" leaves it open.'
    )
    return [note] * bool(loss > SAME_OPTIMUM)
