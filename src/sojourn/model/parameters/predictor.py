"""A block bound to data: its value in each case, and derivatives back through it."""

import copy

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.links import Softmax
from sojourn.formulas.design import Inputs
from sojourn.kernels.densities.regression import add_gradient, linear_predictor
from sojourn.model.parameters.block import Block
from sojourn.model.parameters.sparse_design import SparseDesign
from sojourn.model.recursions.chunks import case_blocks

Values = dict[str, Array]  # each block's natural values, (rows, components, cases), by its key


class Predictor:
    """`bounds` splits the cases into the groups whose coefficients may differ; mostly there is one.

    For estimation the design is centred and scaled, so that units and offsets do not matter.
    """

    def __init__(self, block: Block, inputs: Inputs, bounds: Array, standardise: bool = False) -> None:
        self.block, self.bounds = block, bounds
        self.shift: Array | None = None  # (groups, *tensor shape): random effects, added to the coefficients
        self.rows = block.design.matrix(inputs, int(bounds[-1]))
        self.centre, self.scale = np.zeros(len(self.rows)), np.ones(len(self.rows))
        if standardise and len(self.rows) and bounds[-1]:
            self._standardise()
        # It repays its making only over the many passes of estimation.
        self.sparse = SparseDesign.of(self.rows) if standardise and len(bounds) == 2 else None

    @property
    def is_constant(self) -> bool:
        return not len(self.rows) and len(self.bounds) == 2 and self.shift is None

    def shifted(self, shift: Array) -> "Predictor":
        """A copy that adds these random effects."""
        result = copy.copy(self)
        result.shift = shift
        return result

    def stacked(self, block: Block) -> "Predictor":
        """A copy for the same block in a stack of runs."""
        result = copy.copy(self)
        result.block = block
        return result

    def _standardise(self) -> None:
        """Centre and scale the columns whose constraints survive it."""
        block = self.block
        movable = block.free[..., 1:].any(axis=(0, 1)) & ~block.constant[..., 1:].any(axis=(0, 1))
        shared = (block.index == block.index[0]).all(axis=(0, 1))
        centred = movable & (shared[1:] | ~shared[0]) & block.has_free_intercepts
        for column in np.flatnonzero(movable):
            values = self.rows[column]
            self.centre[column] = values.mean() if centred[column] else 0
            values -= self.centre[column]
            spread = np.sqrt(np.mean(values**2))
            self.scale[column] = spread if spread > 1e-14 * abs(self.centre[column]) else np.inf
            values /= self.scale[column]

    def from_natural(self, value: Array) -> Array:
        """Coefficients for a constant estimate. Without an intercept, the terms come as close to it as they can."""
        block = self.block
        tensor = block.from_natural(value)
        if block.design.formulas[0].intercept or block.link.sums_to_one or not block.free[..., 1:].any():
            return tensor
        level = block.link.forward(block.link.inside(value).reshape(*tensor.shape[:2], 1))
        rows = self.rows * np.reshape(block.free[..., 1:].any(axis=(0, 1)), (-1, 1))
        tensor[..., 1:] = level * np.linalg.lstsq(rows.T, np.ones(rows.shape[1]))[0]
        return block.constrained(tensor)

    @property
    def estimated(self) -> list[int]:
        """The design columns that some row estimates without a penalty."""
        return np.flatnonzero(self.block.free.any(axis=(0, 1)) & ~self.block.design.penalised).tolist()

    def check_rank(self) -> None:
        """Refuse a term that the terms before it already explain."""
        estimated = self.estimated
        for column in aliased_columns(self.rows, estimated)[:1] if len(self.rows) else ():
            gram, earlier = _gram(self.rows), np.array(estimated[: estimated.index(column)], int)
            share = np.linalg.solve(gram[np.ix_(earlier, earlier)], gram[earlier, column])
            others = dict.fromkeys(repr(self.block.term_at(k)) for k in earlier[np.abs(share) > 1e-6] if k)
            cause = f"is collinear with {' and '.join(others)}" if others else "does not vary"
            raise SojournError(
                f"In the formula for {self.block.key!r}, the term {self.block.term_at(column)!r} {cause} in these "
                "data, so its effect cannot be estimated. Leave it out, or lower its df."
            )

    def to_internal(self, tensor: Array) -> Array:
        """Coefficients in the user's units, as coefficients on `rows`."""
        slopes = tensor[..., 1:]
        shifted = tensor[..., :1] + (slopes * self.centre).sum(axis=-1, keepdims=True)
        return self.block.referenced(np.concatenate([shifted, slopes * self.scale], axis=-1))

    def to_user(self, tensor: Array) -> Array:
        slopes = tensor[..., 1:] / self.scale
        shifted = tensor[..., :1] - (slopes * self.centre).sum(axis=-1, keepdims=True)
        return self.block.referenced(np.concatenate([shifted, slopes], axis=-1))

    def grouped(self, tensor: Array) -> Array:
        """(groups, rows * components, columns), as the kernels take it."""
        tensor = tensor if self.shift is None else tensor + self.shift
        tensor = tensor.reshape(-1, tensor.shape[-3] * tensor.shape[-2], tensor.shape[-1])
        groups = len(self.bounds) - 1
        return tensor.copy() if len(tensor) == groups else tensor.repeat(groups, axis=0)

    def values(self, tensor: Array, cases: slice | None = None) -> Array:
        """Natural values, (rows, components, cases); the last axis has length 1 if they are constant."""
        shape = self.block.index.shape[:2]
        if self.is_constant:
            return self.block.link.inverse(tensor.reshape(*shape, 1))
        start, stop, _ = (cases or slice(None)).indices(self.rows.shape[1])
        if self.sparse:
            predictor = self.sparse.predict(self.grouped(tensor)[0], start, stop)
        else:
            predictor = linear_predictor(self.grouped(tensor), self.rows, self.bounds, start, stop)
        return self.block.link.inverse(predictor.reshape(*shape, stop - start))

    def gradient(self, derivatives: Array, start: int = 0) -> Array:
        """Derivatives in the predictor, (rows, components, cases from start), as (groups, *tensor shape)."""
        shape = self.block.index.shape
        if self.is_constant:
            return derivatives.sum(axis=-1).reshape(1, *shape)
        flat = np.ascontiguousarray(derivatives).reshape(shape[0] * shape[1], -1)
        if self.sparse:
            return self.sparse.sums(flat, start).reshape(1, *shape)
        gradient = np.zeros((len(self.bounds) - 1, len(flat), shape[2]))
        add_gradient(gradient, self.rows, self.bounds, start, flat)
        return gradient.reshape(-1, *shape)

    def _expand(self, derivatives: Array, cases: slice) -> Array:
        """Each case's derivative in each coefficient of its row: (rows, components * columns, cases)."""
        if not len(self.rows):
            return derivatives
        columns = np.concatenate([np.ones((1, derivatives.shape[-1])), self.rows[:, cases]])
        return (derivatives[:, :, None] * columns).reshape(len(derivatives), -1, derivatives.shape[-1])

    def softmax_information(self, values: Array, totals: Array, start: int = 0) -> Array:
        """Fisher information of each row's coefficients, when `totals`, (rows, cases from start), draws are made."""
        link = self.block.link
        assert isinstance(link, Softmax)
        shares = link.shares(values)
        rows, components, columns = self.block.index.shape
        if self.is_constant:
            totals = totals.sum(axis=-1, keepdims=True)
        information = np.zeros((rows, components, columns, components, columns))
        shares = np.broadcast_to(shares, (rows, components, totals.shape[-1]))
        for cases in case_blocks(totals.shape[-1], rows * components * columns):
            expanded = self._expand(shares[..., cases], slice(start + cases.start, start + cases.stop))
            weighted = expanded * totals[:, None, cases]
            information -= (weighted @ expanded.transpose(0, 2, 1)).reshape(information.shape)
        # Adding one number to every logit changes nothing, so the blocks of a row sum to 0.
        each = np.arange(components)
        information[:, each, :, each] = 0
        information[:, each, :, each] = -information.sum(axis=3).swapaxes(0, 1)
        return information.reshape(rows, components * columns, -1)


def _gram(rows: Array) -> Array:
    """Of the design whose columns are a constant and these rows."""
    gram = np.empty((len(rows) + 1, len(rows) + 1))
    gram[1:, 1:] = rows @ rows.T
    gram[0] = gram[:, 0] = [rows.shape[1], *rows.sum(axis=1)]
    return gram


def aliased_columns(rows: Array, columns: list[int]) -> list[int]:
    """Of these design columns, the ones that those before them in the list already span."""
    gram = _gram(rows)
    left, aliased = gram.copy(), []
    for column in columns:
        if left[column, column] > 1e-12 * gram[column, column]:
            left -= np.outer(left[column], left[column] / left[column, column])
        else:
            aliased.append(column)
    return aliased
