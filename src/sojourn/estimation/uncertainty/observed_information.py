"""Minus the Hessian of the log-likelihood, along the rows of a whitening basis.

With constant transitions it is the information that known states would give, less the covariance of their score
(Louis, 1982), which takes one pass. Otherwise each row takes two gradients, which for 5 Normal states and 100,000
steps would take 3 times as long.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from sojourn.arrays import Array
from sojourn.kernels.threads import in_parallel
from sojourn.model.chains.expected_moves import ExpectedMoves
from sojourn.model.emissions.bound_family import Densities
from sojourn.model.emissions.emission import Emission
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.problem import Problem
from sojourn.model.likelihood.score_covariance import score_covariance
from sojourn.timegrid.steps import Steps

STEP = 1e-3  # in whitened coordinates, so about a thousandth of a standard error
_MOST_HELD = 50_000_000  # entries in tables of log-densities, which is 400 MB


def by_gradients(problem: Problem, centre: Array, basis: Array) -> Array:
    """By central differences of the exact gradient."""

    def change(axis: Array) -> Array:
        down, up = (evaluate(problem, centre + step * axis).gradient for step in (-STEP, STEP))
        return down - up

    # On long data the threads share each pass, so that only one set of state probabilities is held.
    changes = list(map(change, basis)) if len(problem.steps) > 500_000 else in_parallel(change, basis)
    matrix = np.nan_to_num(np.reshape(changes, basis.shape) @ basis.T) / (2 * STEP)
    return (matrix + matrix.T) / 2


def by_scores(e_step: EStep, centre: Array, basis: Array) -> Array | None:
    """By Louis's identity; None if the model does not suit it, or a probability is too small for a float."""
    if not (problem := e_step.problem).chain.is_homogeneous:
        return None
    compact = sparse.csr_array(basis)
    differences = [
        item
        for emission in problem.emissions
        for item in _differences(problem, emission, centre, basis, compact)
    ]
    held = 2 * sum(item.emission.table_size for item in differences)
    if held > max(_MOST_HELD, 6 * e_step.weights.size):
        return None
    of_chain = np.ones(len(basis), bool)
    known = np.zeros((len(basis), len(basis)))
    with np.errstate(all="ignore"):
        informations = in_parallel(lambda item: item.information(e_step), differences)
        for item, rows in zip(differences, informations, strict=True):
            known[item.axes], of_chain[item.axes] = rows, False
        known[np.ix_(of_chain, of_chain)], by_count = _chain_terms(e_step, centre, basis[of_chain])
        owners = (np.cumsum(~of_chain) - 1)[np.array([item.axis_of_state for item in differences], int)]
        covariance = score_covariance(e_step, [item.scores() for item in differences], owners)
        # The score of known states is linear in those sums.
        by_sum = np.zeros((len(basis), len(covariance)))
        by_sum[of_chain, : by_count.shape[1]] = by_count
        by_sum[~of_chain, by_count.shape[1] :] = np.eye(len(covariance) - by_count.shape[1])
        of_sums = sparse.csr_array(by_sum)
        matrix = (known + known.T) / 2 - of_sums @ (of_sums @ covariance).T
    return matrix if np.isfinite(matrix).all() else None


class _Difference:
    """A central difference along some rows of the basis at once, no two of which move the same state of an emission."""

    def __init__(
        self,
        problem: Problem,
        emission: Emission,
        centre: Array,
        basis: sparse.csr_array,
        axes: Array,
        moved: Array,
    ) -> None:
        """`moved`, (axes, states), is where each of them acts on this emission."""
        self.emission, self.basis, self.axes, self.moved = emission, basis, axes, moved
        self.axis_of_state = axes[moved.argmax(axis=0)]  # a state that none moves has scores of 0
        step = STEP * np.bincount(axes, minlength=len(centre)) @ basis
        keys = [block.key for block in emission.blocks]
        self.up, self.down = (problem.layout.unpack(centre + own, keys) for own in (step, -step))

    def scores(self) -> Densities:
        up, down = self.emission.densities(self.up), self.emission.densities(self.down)
        return lambda steps: (up(steps) - down(steps)) * (0.5 / STEP)

    def information(self, e_step: EStep) -> Array:
        """Its rows of the information that known states would give."""
        up, down = (self.emission.gradient(tensors, e_step.weights) for tensors in (self.up, self.down))
        change = {key: (down[key] - up[key]) * self.moved[:, :, None, None] for key in up}
        return (self.basis @ e_step.problem.layout.pack_gradient(change).T).T / (2 * STEP)


def _differences(
    problem: Problem, emission: Emission, centre: Array, basis: Array, rows: sparse.csr_array
) -> list[_Difference]:
    """`rows` is the basis as a sparse matrix."""
    by_block = [((basis[:, b.index] != 0) & b.free).any(axis=(2, 3)) for b in emission.blocks if b.free.any()]
    moved = np.any([np.zeros((len(basis), emission.states), bool), *by_block], axis=0)
    # A row joins the first group after all those that move its states.
    groups, taken = np.full(len(basis), -1), np.zeros(emission.states, int)
    for axis in np.flatnonzero(moved.any(axis=1)):
        groups[axis] = taken[moved[axis]].max()
        taken[moved[axis]] = groups[axis] + 1
    members = (np.flatnonzero(groups == group) for group in range(taken.max()))
    return [_Difference(problem, emission, centre, rows, axes, moved[axes]) for axes in members]


def _chain_terms(e_step: EStep, centre: Array, axes: Array) -> tuple[Array, Array]:
    """The information that known states would give, and the score of each move and of each first state."""
    problem, count, states = e_step.problem, 2 * len(axes), len(e_step.weights)
    if not count:
        return np.zeros((0, 0)), np.zeros((0, states**2 + states))
    # All steps are taken at once, as the coefficients of so many sequences.
    steps = Steps({}, np.arange(count) + 1, pd.RangeIndex(count))
    chain = problem.layout.chain.bind(steps, problem.spec.scope(steps), per_sequence=True)
    at = chain.at(problem.layout.unpack(centre + STEP * np.concatenate([axes, -axes])))
    matrices, initial = at.operator.matrices, at.operator.initial
    first = e_step.weights[:, problem.chain.starts].sum(axis=1, keepdims=True).repeat(count, axis=1)
    moves = ExpectedMoves(chain, at, np.where(matrices > 0, e_step.moves / matrices, 0), first)
    up, down = np.split(problem.layout.pack_gradient(moves.gradient()), 2)
    logs = np.log(np.hstack([matrices.reshape(count, -1), initial.T]))
    scores = np.nan_to_num(np.subtract(*np.split(logs, 2)), posinf=0, neginf=0)
    return (sparse.csr_array(axes) @ (down - up).T).T / (2 * STEP), scores / (2 * STEP)
