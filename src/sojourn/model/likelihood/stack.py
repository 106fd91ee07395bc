"""Many runs on one problem in a single pass, as a pass over short data is nearly all interpreter.

A *stack* is the model with each state repeated for each run: row `state * runs + run` of every tensor and of the
weights, and place `place * runs + run` of the flat vector. Emissions treat their rows independently, so every family
serves a stack as it is. Read as (states, runs * steps), the same numbers are the data laid end to end once for each
run, and so the recursions see them.
"""

import copy
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameters.block import Tensors
from sojourn.model.recursions.emission_likelihoods import EmissionLikelihoods, TabulatedLikelihoods

Item = TypeVar("Item")
_MOST_CELLS = 130_000  # in the largest array of a pass: 1 MB, so that a few stay in the second-level cache


class Stack(Problem):
    """It serves `EStep`, and what follows from one."""

    def __init__(self, lone: Problem, runs: int) -> None:
        vars(self).update(vars(lone))
        self.runs, self.layout, steps = runs, copy.copy(lone.layout), len(lone.steps)
        blocks = self.layout.blocks = {key: block.stacked(runs) for key, block in lone.layout.blocks.items()}
        self.emissions = [emission.stacked(blocks) for emission in lone.emissions]
        self.chain = lone.chain.stacked(blocks, steps)
        self.layout.chain, self.layout.size = self.chain.layout, lone.layout.size * runs
        each = np.arange(runs, dtype=np.int32)[:, None]
        self.ends = (lone.ends + steps * each).ravel()
        self.frequencies = None if lone.frequencies is None else np.tile(lone.frequencies, runs)
        self.joint_cases = lone.joint_cases
        if lone.joint_cases is not None:
            combinations = np.prod([emission.cases + 1 for emission in lone.emissions], dtype=np.int32)
            self.joint_cases = (lone.joint_cases + combinations * each).ravel()

    def emission_likelihoods(self, tensors: Tensors, for_viterbi: bool = False) -> EmissionLikelihoods:
        size, steps = self.layout.chain.size, len(self.steps)
        if self.joint_cases is not None:
            table = self._joint_table(tensors).reshape(size, -1)
            return TabulatedLikelihoods(table, self.joint_cases, self.ends)
        table = super().emission_likelihoods(tensors).log_densities(slice(0, steps))
        # A mixture has a row for each component.
        table = table.reshape(size, self.runs, -1, steps).swapaxes(1, 2).reshape(-1, self.runs * steps)
        return EmissionLikelihoods(lambda block: table[:, block].copy(), size, self.ends)


class Stacks:
    """The stacks of one problem, by their number of runs. That of one run is the problem itself."""

    def __init__(self, problem: Problem) -> None:
        self._made: dict[int, Problem] = {1: problem}
        chain, components = problem.layout.chain, max(family.components for family in problem.spec.emissions)
        # What one run adds to the largest arrays: densities, transition matrices and information matrices.
        self.cells = chain.size * (len(problem.steps) * components + problem.chain.cases * chain.size)
        self.cells += sum(
            b.index.size * (1 if b.is_plain else b.index[0].size) for b in problem.layout.blocks.values()
        )
        self.most = max(_MOST_CELLS // self.cells, 1) if chain.can_stack else 1

    def __getitem__(self, runs: int) -> Problem:
        if runs not in self._made:
            self._made[runs] = Stack(self._made[1], runs)
        return self._made[runs]

    def batches(self, items: Iterable[Item]) -> list[list[Item]]:
        """In their order, in as few batches of about equal size as make a stack each."""
        items = list(items)
        count = -(-len(items) // self.most)
        return [
            items[low:high]
            for low, high in pairwise(len(items) * k // max(count, 1) for k in range(count + 1))
        ]


def joined(runs: Sequence[Tensors]) -> Tensors:
    """The coefficients of a stack."""
    if len(runs) == 1:
        return runs[0]
    return {
        key: np.concatenate([run[key] for run in runs], axis=1).reshape(-1, *tensor.shape[1:])
        for key, tensor in runs[0].items()
    }


def parted(tensors: Tensors, runs: int) -> list[Tensors]:
    """The inverse of `joined`."""
    by_run = [t.reshape(-1, runs, *t.shape[1:]).swapaxes(0, 1).copy() for t in tensors.values()]
    return [dict(zip(tensors, own, strict=True)) for own in zip(*by_run, strict=True)]
