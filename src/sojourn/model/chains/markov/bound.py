"""The hidden chain bound to data: every step's transition matrix and every sequence's first distribution.

A chain of order k runs on histories of k states, numbered in base `states` with the present state last.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.design import Inputs, distinct_rows
from sojourn.kernels.recursions.products import multiply_back
from sojourn.model.chains.markov.cases import Cycle, bridge_gaps, filled_inputs, find_cycle
from sojourn.model.chains.markov.matrices import Dynamics, bridged
from sojourn.model.chains.stationary import Stationary
from sojourn.model.parameters.information import Information
from sojourn.model.parameters.predictor import Predictor
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.timegrid.steps import Steps

MAX_MATRIX_CELLS = 200_000_000


def expand_histories(rows: Array) -> Array:
    """Probabilities (histories, states, cases) as square matrices (cases, histories, histories)."""
    histories, states, cases = rows.shape
    if histories == states:
        return np.ascontiguousarray(rows.transpose(2, 0, 1))
    matrices = np.zeros((cases, histories, histories))
    matrices[(slice(None), *_successors(histories, states))] = rows.transpose(2, 0, 1)
    return matrices


def _successors(histories: int, states: int) -> tuple[Array, Array]:
    origins = np.arange(histories)[:, None]
    return origins, origins * states % histories + np.arange(states)


class Chain:
    """`which[t]` is the matrix of the move into step t; it is empty if there is only one.

    `products` lists the pairs of matrices whose products bridge long gaps.
    """

    def __init__(
        self, layout: Layout, steps: Steps, scope: Scope, per_sequence: bool, standardise: bool
    ) -> None:
        spec, block = layout.spec, layout.blocks["transitions"]
        self.states, self.histories = spec.states, spec.histories
        self.starts, sequences = steps.starts, len(steps.ends)
        inputs, first_complete, self.filled = filled_inputs(block.design, scope)
        self.cycle = find_cycle(block.design, spec.time, steps.step, scope)
        self.which = np.zeros(0, np.int32)
        # For a stationary start: the rings of matrices, and each sequence's ring and place on it, or one for all.
        self.rings, self.ring_of, self.place_of = np.zeros((1, 1), np.int32), *np.zeros((2, 1), int)
        bounds = np.array([0, 1])
        if inputs or per_sequence or len(steps.omitted):
            inputs, bounds = self._find_cases(inputs, first_complete, scope, per_sequence)
        self.cases = int(bounds[-1])
        self.products = bridge_gaps(steps, self.which, self.cases)
        if self.cases * self.histories**2 > MAX_MATRIX_CELLS:
            raise SojournError(
                f"The transition covariates take {self.cases:,} distinct values, which with {self.histories} "
                f"states passes the limit of {MAX_MATRIX_CELLS:,} probabilities. Round the covariates."
            )
        self.predictor = Predictor(block, inputs, bounds, standardise)

        self.start: Predictor | None = None
        if "initial" in layout.blocks:
            inputs = filled_inputs(layout.blocks["initial"].design, scope)[0]
            inputs = {text: values[self.starts] for text, values in inputs.items()}
            bounds = np.arange(sequences + 1) if per_sequence else np.array([0, sequences])
            self.start = Predictor(layout.blocks["initial"], inputs, bounds, standardise)

        # With a start that is not stationary, a sequence begins as if it had long been in its first state.
        self._settled = np.arange(self.states) * ((self.histories - 1) // max(self.states - 1, 1))

    @property
    def predictors(self) -> list[Predictor]:
        return [self.predictor] if self.start is None else [self.predictor, self.start]

    def _find_cases(
        self, inputs: Inputs, first_complete: Array, scope: Scope, per_sequence: bool
    ) -> tuple[Inputs, Array]:
        count, sequences = int(scope.ends[-1]), len(scope.ends)
        ring_owners, total = np.zeros(0, int), count
        if self.cycle is not None:
            phases = self._lay_rings(self.cycle, first_complete, scope, per_sequence)
            on_rings = self.cycle.inputs(phases.ravel())
            inputs = {text: np.concatenate([values, on_rings[text]]) for text, values in inputs.items()}
            ring_owners, total = np.repeat(np.arange(len(phases)), self.cycle.length), count + phases.size
        keys = list(inputs.values())
        if per_sequence:
            keys.append(np.concatenate([scope.owners, ring_owners]))
        examples, codes = distinct_rows(keys, total)
        bounds = np.array([0, len(examples)])
        if per_sequence:
            order = np.argsort(keys[-1][examples], kind="stable")
            examples, codes = examples[order], np.argsort(order)[codes]
            bounds = np.searchsorted(keys[-1][examples], np.arange(sequences + 1))
        self.which = codes[:count].astype(np.int32)
        if total > count:
            self.rings = codes[count:].astype(np.int32).reshape(self.ring_of.max() + 1, -1)
        else:
            used, self.ring_of = np.unique(self.which[first_complete], return_inverse=True)
            self.rings = used[:, None].copy()
        return {text: values[examples] for text, values in inputs.items()}, bounds

    def _lay_rings(self, cycle: Cycle, first_complete: Array, scope: Scope, per_sequence: bool) -> Array:
        """Place each sequence on a ring, and return the cycle's column for the moves of each ring."""
        values = numbers(cycle.factors[0].operand, scope)[first_complete]
        position = np.nan_to_num(values) / cycle.advance - (first_complete - self.starts)
        nearest = np.round(position)
        offsets = np.round(position - nearest, 4) + 0.0
        self.place_of = (nearest % cycle.length).astype(int)
        if per_sequence:
            self.ring_of = np.arange(len(offsets))
        else:
            offsets, self.ring_of = np.unique(offsets, return_inverse=True)
        return (offsets[:, None] + np.arange(1, cycle.length + 1)) * cycle.advance

    def moves_into(self, steps: Array) -> Array:
        """The number of the matrix that leads into each of these steps."""
        return self.which[steps] if len(self.which) else np.zeros(len(steps), int)

    def dynamics(self, tensors: Tensors) -> Dynamics:
        rows = self.predictor.values(tensors["transitions"])
        matrices, stationary = bridged(expand_histories(rows), self.products, best_path=False), None
        if self.start is None:
            stationary = Stationary(matrices, self.rings)
            initial = np.ascontiguousarray(stationary.distributions[self.ring_of, self.place_of].T)
        else:
            values = self.start.values(tensors["initial"])[0]
            initial = np.zeros((self.histories, values.shape[1]))
            initial[self._settled] = values
        return Dynamics(rows, matrices, initial, stationary, self.which, self.products)

    def first_counts(self, dynamics: Dynamics, smoothed: Array) -> Array:
        """The expected histories at the first steps, shaped like `dynamics.initial`."""
        first = smoothed.take(self.starts, axis=1)
        return first if first.shape == dynamics.initial.shape else first.sum(axis=1, keepdims=True)

    def _by_row(self, matrices: Array) -> Array:
        """The inverse of `expand_histories`."""
        matrices = matrices[: self.cases]
        if self.histories > self.states:
            matrices = matrices[(slice(None), *_successors(self.histories, self.states))]
        return matrices.transpose(1, 2, 0)

    def counts(self, dynamics: Dynamics, slopes: Array) -> Array:
        """Expected moves, (histories, states, cases), but for those inside a shortened gap."""
        return dynamics.rows * self._by_row(slopes)

    def gradient(self, dynamics: Dynamics, slopes: Array, first: Array) -> Tensors:
        """From the derivatives in the matrices, and `first_counts`."""
        gradient = {}
        pulls = np.divide(first, dynamics.initial, out=np.zeros_like(first), where=dynamics.initial > 0)
        slopes = np.array(slopes, order="C")
        if dynamics.stationary is not None:
            on_rings = np.zeros(dynamics.stationary.distributions.shape)
            np.add.at(on_rings, (self.ring_of, self.place_of), pulls.T)
            dynamics.stationary.add_slopes(on_rings, slopes)
        elif self.start is not None:
            values, pulls = dynamics.initial[None, self._settled], pulls[None, self._settled]
            gradient["initial"] = self.start.gradient(self.start.block.link.pull_back(values, pulls))
        if len(self.products):
            multiply_back(dynamics.matrices, self.products, slopes)
        by_logit = self.predictor.block.link.pull_back(dynamics.rows, self._by_row(slopes))
        return gradient | {"transitions": self.predictor.gradient(by_logit)}

    def _draws(self, dynamics: Dynamics, slopes: Array, first: Array) -> list[tuple[Predictor, Array, Array]]:
        """Each predictor, with its probabilities and the expected counts of its outcomes."""
        draws = [(self.predictor, dynamics.rows, self.counts(dynamics, slopes))]
        if self.start is not None and self.start.block.free.any():
            draws.append((self.start, dynamics.initial[None, self._settled], first[None, self._settled]))
        return draws

    def information(self, dynamics: Dynamics, slopes: Array, first: Array) -> list[Information]:
        return [
            Information([predictor.block], predictor.softmax_information(values, counts.sum(axis=1)))
            for predictor, values, counts in self._draws(dynamics, slopes, first)
        ]

    def rescaled(self, tensor: Array, dynamics: Dynamics, slopes: Array, prior: float) -> Array:
        """A cheap update of the intercepts alone: each move's odds grow by its count over its expected count."""
        counts = self.counts(dynamics, slopes)
        expected = np.einsum("ic,ijc->ij", counts.sum(axis=1), dynamics.rows)
        tensor = tensor.copy()
        tensor[..., 0] += np.log((counts.sum(axis=-1) + prior) / (expected + prior))
        return self.predictor.block.constrained(tensor)

    def update(
        self, tensors: Tensors, dynamics: Dynamics, slopes: Array, first: Array, prior: float
    ) -> Tensors:
        """EM's update, leaving aside what a stationary start says. `prior` is added to each count."""
        updated = {}
        for predictor, values, counts in self._draws(dynamics, slopes, first):
            key = predictor.block.key
            updated[key] = _update_softmax(predictor, tensors[key], values, counts, prior)
        return updated


def _update_softmax(predictor: Predictor, tensor: Array, values: Array, counts: Array, prior: float) -> Array:
    block = predictor.block
    if block.is_plain:
        counts = counts.sum(axis=-1) + (prior + 1e-300)
        return block.from_natural(counts / counts.sum(axis=1, keepdims=True))
    counts = counts + prior / counts.shape[-1] * (values > 0)
    information = Information([block], predictor.softmax_information(values, counts.sum(axis=1)))
    slopes = block.link.pull_back(values, counts / np.maximum(values, 1e-300))
    step = information.newton_step({block.key: predictor.gradient(slopes)})[block.key]
    # Newton's method overshoots where a probability is far too small, so no logit moves by more than about 2.
    return tensor + step / np.maximum(np.abs(step).max(axis=(1, 2), keepdims=True) / 2, 1)
