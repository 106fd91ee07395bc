"""Likelihood, state probabilities and paths, by step of the grid."""

import math

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.backward_sampling import sample_paths
from sojourn.model.recursions.forward_backward import FILTERED, NOTHING, SMOOTHED, Pass
from sojourn.model.recursions.viterbi import viterbi
from sojourn.model.spec.layout import Tensors


def log_likelihoods(problem: Problem, tensors: Tensors) -> Array:
    """For each sequence, of the data as recorded."""
    return problem.run_pass(tensors, NOTHING).log_likelihoods + problem.log_jacobian


def checked_pass(problem: Problem, tensors: Tensors, kind: int) -> Pass:
    """Refuses data that are impossible under the model."""
    result = problem.run_pass(tensors, kind)
    if not math.isfinite(result.log_likelihoods.sum()):
        raise impossible(problem, tensors)
    return result


def state_probabilities(problem: Problem, tensors: Tensors, kind: int) -> Array:
    """(states, steps): PREDICTED, FILTERED or SMOOTHED."""
    return problem.layout.chain.to_states(checked_pass(problem, tensors, kind).probabilities)


def decode(problem: Problem, tensors: Tensors, method: str = "viterbi") -> Array:
    if method == "local":
        return state_probabilities(problem, tensors, SMOOTHED).argmax(axis=0)
    if method != "viterbi":
        raise unknown("decoding method", method, ["viterbi", "local"])
    chain, operator = problem.layout.chain, problem.chain_at(tensors).operator
    emissions = chain.for_viterbi(problem.emission_likelihoods(tensors, for_viterbi=True), operator)
    if (path := viterbi(operator, emissions)) is None:
        raise impossible(problem, tensors)
    return chain.states_in(path)


def sample_expanded(problem: Problem, tensors: Tensors, count: int, rng: np.random.Generator) -> Array:
    """Paths of expanded states, (count, steps), each drawn jointly given the data."""
    paths = sample_paths(
        problem.chain_at(tensors).operator, problem.emission_likelihoods(tensors), count, rng
    )
    if paths is None:
        raise impossible(problem, tensors)
    return paths


def impossible(problem: Problem, tensors: Tensors) -> SojournError:
    """The error that names the first row of probability 0, unless a parameter has left its range."""
    for emission in problem.emissions:
        if emission.family.links:
            emission.family.check_range(emission.values(tensors))
    step = int(np.isnan(problem.run_pass(tensors, FILTERED).probabilities[0]).argmax())
    state = -1 if problem.known is None else problem.known[step]
    for emission in problem.emissions:
        if emission.present[step] and state in emission.blocks[0].silent:
            return SojournError(
                f"In {problem.steps.name_row(step)} the known state is {problem.spec.labels[state]}, yet "
                f"{emission.family.column!r} has a value, which that state never shows. Correct one of them."
            )
    return SojournError(
        f"The observation in {problem.steps.name_row(step)} has probability 0 under this model: no state that "
        "the chain can be in there gives it. Correct it, mark it as missing, or fit the model with it."
    )


def labelled_path(path: Array, names: tuple[str, ...] | None) -> Array | pd.Categorical:
    """State numbers, or their names if the model has any."""
    return path if names is None else pd.Categorical.from_codes(path, list(names))


def probability_frame(problem: Problem, probabilities: Array) -> pd.DataFrame:
    """Probabilities by step as a frame with the user's rows."""
    steps, spec = problem.steps, problem.spec
    columns = pd.Index(spec.names) if spec.names else None
    return pd.DataFrame(steps.to_rows(probabilities).T, steps.index, columns, copy=False)


def path_series(problem: Problem, path: Array) -> pd.Series:
    """A path by step as a series with the user's rows."""
    values = labelled_path(problem.steps.to_rows(path), problem.spec.names)
    return pd.Series(values, problem.steps.index, name="state", copy=False)
