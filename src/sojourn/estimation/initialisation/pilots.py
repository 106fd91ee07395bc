"""A pilot problem: a cheap stand-in for a costly one, on which to compare many starts."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.model.likelihood.problem import Problem
from sojourn.timegrid.steps import Steps

_CHUNKS = 40  # enough to cover the data, and each still long enough to hold many stays
_FEWEST_STEPS = 2000  # with fewer, a pass is mostly interpreter, however many sequences are alike
_MOST_CHAIN_WORK = 1e6  # products for a pass's logits; past this a full search takes over ten seconds


def pilot_problem(problem: Problem, size: int) -> Problem | None:
    """With each distinct sequence once, or on about `size` steps, and without costly terms in the chain.

    None if the problem is cheap as it is.
    """
    pilot = _distinct_sequences(problem, size) or pilot_subset(problem, size)
    return _with_constant_chain(pilot or problem) or pilot


def spread_subset(steps: Steps, size: int) -> Steps:
    """About `size` steps in evenly spread chunks, each chunk a sequence or several."""
    if len(steps) <= size:
        return steps
    length = size // _CHUNKS
    chosen = (np.linspace(0, len(steps) - length, _CHUNKS).astype(int)[:, None] + np.arange(length)).ravel()
    breaks = (np.diff(chosen) != 1) | np.isin(chosen[1:], np.append(steps.ends, steps.omitted[:, 0]))
    return _taken(steps, chosen, np.append(np.flatnonzero(breaks) + 1, len(chosen)))


def _taken(steps: Steps, chosen: Array, ends: Array) -> Steps:
    return replace(
        steps,
        columns={name: values[chosen] for name, values in steps.columns.items()},
        ends=ends,
        index=pd.RangeIndex(len(chosen)),
        step_of_row=None,
        time=None if steps.time is None else steps.time[chosen],
        omitted=steps.omitted[:0],
    )


def pilot_subset(problem: Problem, size: int) -> Problem | None:
    """The problem on about `size` steps, if it has over twice as many and chunks of them can stand for it."""
    initial = problem.spec.initial
    must_start_somewhere = not isinstance(initial, str) and 0 in initial
    if len(problem.steps) <= 2 * size or must_start_somewhere or problem.known is not None:
        return None
    subset = Problem(problem.layout, spread_subset(problem.steps, size), for_estimation=True)
    return subset if all(column.scored.sum() > 100 for column in subset.columns) else None


def _distinct_sequences(problem: Problem, size: int) -> Problem | None:
    """The same likelihood from at most half the steps, if short sequences of discrete values repeat so often."""
    steps = problem.steps
    if len(steps) < _FEWEST_STEPS or len(steps.ends) == 1 or problem.unscored or len(steps.omitted):
        return None
    if problem.joint_cases is None or not problem.layout.chain.is_constant:
        return None
    # A random linear hash. Should two sequences ever collide, the starts would be a little worse.
    multipliers = np.random.default_rng(0).integers(2**63, size=steps.lengths.max())
    hashes = np.add.reduceat(multipliers[steps.places] * (problem.joint_cases + 2), steps.starts)
    _, firsts, frequencies = np.unique(hashes, return_index=True, return_counts=True)
    frequencies, firsts = frequencies[firsts.argsort()].astype(float), np.sort(firsts)
    ends = steps.lengths[firsts].cumsum()
    if ends[-1] > min(len(steps) / 2, 2 * size):
        return None
    distinct = _taken(steps, np.flatnonzero(np.isin(steps.owners, firsts)), ends)
    return Problem(problem.layout, distinct, for_estimation=True, frequencies=frequencies)


def _with_constant_chain(problem: Problem) -> Problem | None:
    """The emissions alone then tell the states apart, as they must if the covariates are not known."""
    chain, block = problem.spec.transitions, problem.layout.chain.block
    is_costly = problem.chain.cases * block.index.size > _MOST_CHAIN_WORK
    if is_costly and block.has_free_intercepts and not block.constant[..., 1:].any():
        with suppress(SojournError):  # a term's coefficients are fixed
            constant = replace(chain, **dict.fromkeys(chain.roles))
            return problem.of(replace(problem.spec, transitions=constant, aliased=()))
    return None
