"""Which parameters the data can inform: by their shape before a fit, and by the states' expected counts after it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.links import Logit
from sojourn.model.chains.stationary import reachable
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.predictor import Predictor, aliased_columns
from sojourn.model.spec.layout import Layout
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Steps

IN_USE = 0.5  # expected steps in a state, below which it is empty
_NEVER = 1e-6  # an expected count that stands for none
UNSHOWN = 1e-3  # the same for a column's values, of which a converged fit leaves a state a trace
_BORROWED = 2  # as many values can a state win from its neighbours, with a mean and a spread of its own
_NO_CHANCE = 0.01  # that a column is missing at every step of a state by accident


def as_latent_classes(spec: Spec, steps: Steps) -> Spec:
    """The spec itself, unless every sequence has one step. Then the chain only starts, and never moves."""
    if len(steps) > len(steps.ends) or len(steps) == 1 or spec.transitions.key in spec.fixed:
        return spec
    if spec.transitions.settings():
        raise SojournError(
            f"Every sequence has one row, so no move is seen and {spec.transitions!r} cannot be estimated. If "
            f"{' and '.join(spec.sequence) or 'the list'} only numbers the rows, leave sequence out. For a latent "
            "class model, leave the transitions out; its covariates go in initial=."
        )
    return replace(
        spec, latent_classes=True, initial="free" if spec.initial == "stationary" else spec.initial
    )


def is_irreducible(layout: Layout) -> bool:
    return bool(reachable(layout.chain.possible).all())


def suited(problem: Problem) -> Spec:
    """The problem's spec without the parameters that these data cannot inform, whatever their values."""
    spec = problem.spec
    if spec.initial_unsaid and spec.initial == "stationary" and not is_irreducible(problem.layout):
        spec = replace(spec, initial="free")
    return replace(spec, aliased=_unmoved_columns(problem), silent=dict(_known_to_be_silent(problem)))


def _unmoved_columns(problem: Problem) -> tuple[int, ...]:
    """Those that only first steps tell from the others, as the first wave's level of factor(wave)."""
    chain = problem.chain
    predictor = chain.predictors[chain.layout.block.key]
    if not len(predictor.rows):
        return ()
    is_move = np.ones(len(problem.steps), bool)
    is_move[chain.starts] = False
    cases = np.flatnonzero(np.bincount(chain.which[is_move], minlength=chain.cases)[: chain.cases])
    if len(cases) == chain.cases:
        return ()
    # The last levels go first, so that the first level that a move enters becomes the reference.
    columns = sorted(predictor.estimated, key=lambda column: (column > 0, -column))
    return tuple(sorted(aliased_columns(predictor.rows[:, cases], columns)))


def _known_to_be_silent(problem: Problem) -> Iterator[tuple[str, list[int]]]:
    """By emission, the known states that never show it, and that cannot lie hidden among the steps that do.

    That holds if all those steps are labelled, or if the state ends its sequences, as death does.
    """
    if (known := problem.known) is None:
        return
    states, labelled = problem.spec.states, known >= 0
    counts = np.bincount(known[labelled], minlength=states)
    goes_on = np.append(known[1:] != known[:-1], False) & labelled
    goes_on[problem.ends - 1] = False
    is_final = np.bincount(known[goes_on], minlength=states) == 0
    for emission in problem.emissions:
        shown = np.bincount(known[labelled & emission.present], minlength=states)
        is_silent = (counts > 0) & (shown == 0) & (labelled[emission.present].all() | is_final)
        if is_silent.any():
            weights = (known == np.arange(states)[:, None]).astype(float)
            is_silent &= _is_no_accident(problem, emission, weights)
        if is_silent.any() and not is_silent.all():
            yield emission.family.column, np.flatnonzero(is_silent).tolist()


def _informed(problem: Problem) -> Array:
    return problem.scored if problem.known is None else problem.scored | (problem.known >= 0)


def _is_no_accident(problem: Problem, emission: Emission, weights: Array) -> Array:
    """By state, whether a column that is missing as often as elsewhere would hardly miss all of its steps.

    A run of missing values counts once, as a sensor that is off for a month is one accident.
    """
    informed = _informed(problem)
    missing = np.flatnonzero(informed & ~emission.present)
    runs = np.cumsum(emission.present)[missing] + problem.steps.owners[missing]
    trials = np.maximum.reduceat(weights[:, missing], np.flatnonzero(np.diff(runs, prepend=-1)), axis=1)
    elsewhere = (len(missing) - weights[:, missing].sum(axis=1) + 1) / (
        informed.sum() - weights @ informed + 2
    )
    return np.clip(elsewhere, 0, 1) ** trials.sum(axis=1) < _NO_CHANCE


def unshown_states(evaluation: EStep, least: float = UNSHOWN) -> Iterator[tuple[Emission, Array]]:
    """The emissions, and which states in use have parameters for them but expect under `least` of their values."""
    problem = evaluation.problem
    if len(problem.emissions) > 1 or problem.known is not None:
        informed = _informed(problem)
        for emission in (item for item in problem.emissions if (informed & ~item.present).any()):
            weights = evaluation.weights
            is_unshown = (weights @ emission.present < least) & (weights @ informed > IN_USE)
            is_unshown[list(emission.blocks[0].silent)] = False
            if is_unshown.any():
                yield emission, is_unshown


def silent_states(evaluation: EStep, borrowing: bool = False) -> dict[str, list[int]]:
    """By emission, the states that never show it, and not by accident. With `borrowing`, all but never."""
    problem, silent = evaluation.problem, dict(evaluation.problem.spec.silent)
    for emission, is_unshown in unshown_states(evaluation, _BORROWED if borrowing else UNSHOWN):
        if found := np.flatnonzero(
            is_unshown & _is_no_accident(problem, emission, evaluation.weights)
        ).tolist():
            silent[emission.family.column] = sorted([*emission.blocks[0].silent, *found])
    return silent


def never_left(evaluation: EStep) -> Array:
    """The states in use that no step follows, though their moves are parameters."""
    states, block = len(evaluation.weights), evaluation.problem.layout.chain.block
    departures = evaluation.moves.sum(axis=1)
    is_estimated = block.free.reshape(-1, states, block.free[0].size).any(axis=(0, 2))
    return np.flatnonzero((departures < _NEVER) & (evaluation.weights.sum(axis=1) > IN_USE) & is_estimated)


def idle_parameters(evaluation: EStep) -> int:
    """How many coefficients belong to a state in use, but bear on no step or move at which it is expected.

    Those of an empty state do count, or an extra state would cost nothing.
    """
    problem, weights = evaluation.problem, evaluation.weights
    in_use = weights.sum(axis=1) > IN_USE
    idle = 0
    for key, departures in evaluation.chain.departures().items():
        rows_in_use = in_use if len(departures) == len(in_use) else in_use[problem.layout.chain.state_of]
        idle += _idle(problem.chain.predictors[key], departures, rows_in_use)
    unshown = dict(unshown_states(evaluation))
    for emission in problem.emissions:
        family, y = emission.family, np.atleast_2d(emission.y)[0]
        # An extra zero bears on its own probability alone, where a censored value bears on all parameters.
        is_extra = np.zeros(1, bool) if family.discrete else np.atleast_2d(family.is_atom(emission.y))[0]
        if is_extra.any():
            is_extra &= (y > family.limits[0]) & (y < family.limits[1])
        every = is_extra.any() or emission in unshown
        if predictors := [item for item in emission.predictors.values() if every or len(item.rows)]:
            exposure = emission.by_case(weights * emission.scored)
            exposure[unshown.get(emission, [])] = 0
            for item in predictors:
                idle += _idle(item, exposure * (~is_extra | isinstance(item.block.link, Logit)), in_use)
    return idle


def _idle(predictor: Predictor, exposure: Array, in_use: Array) -> int:
    """`exposure` has each row's expected count in each case."""
    block = predictor.block
    informed = block.free.copy()
    for row in np.flatnonzero(in_use):
        if not (seen := exposure[row] > _NEVER / exposure.shape[1]).all():
            informed[row][:, aliased_columns(predictor.rows[:, seen], predictor.estimated)] = False
    return len(np.unique(block.index[block.free])) - len(np.unique(block.index[informed]))
