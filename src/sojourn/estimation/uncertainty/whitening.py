"""Whitening by the complete-data information: coordinates in which the Hessian is about the identity."""

import numpy as np
from scipy import sparse

from sojourn.arrays import Array
from sojourn.model.likelihood.e_step import EStep

_DEEPEST = 100.0  # logits below the likeliest first state, which is still far from underflow


def _inverse_roots(matrices: Array) -> Array:
    """For each matrix M, an R with R' M R = I. A direction without information gets a bounded length."""
    scale = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    scale = np.where(scale > 1e-100, scale, 1)
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices / scale[:, :, None] / scale[:, None, :]))
    shrunk = vectors / np.sqrt(np.maximum(values, 1e-8))[:, None, :]
    return shrunk @ vectors.transpose(0, 2, 1) / scale[:, :, None]


def whitening(e_step: EStep, ridge: float) -> tuple[sparse.csr_array, Array]:
    """The matrix that takes a whitened step to a change in the flat vector, and each coefficient's information."""
    size = e_step.problem.layout.size
    entries, rows, columns, diagonal = [], [], [], np.zeros(size + 1)
    for information in e_step.information():
        places, matrices = information.pooled(ridge)
        both = (places >= 0)[:, :, None] & (places >= 0)[:, None, :]
        entries.append(_inverse_roots(matrices)[both])
        rows.append(np.broadcast_to(places[:, :, None], both.shape)[both])
        columns.append(np.broadcast_to(places[:, None, :], both.shape)[both])
        diagonal[places] = np.diagonal(matrices, axis1=1, axis2=2)
    cells = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.concatenate(entries), cells), (size, size)), diagonal[:size]


def own_information(e_step: EStep) -> Array:
    """Each coefficient's alone, and a 0 for place -1."""
    diagonal = np.zeros(e_step.problem.layout.size + 1)
    for information in e_step.information():
        places, matrices = information.pooled(ridge=0)
        diagonal[places] = np.diagonal(matrices, axis1=1, axis2=2)
    diagonal[-1] = 0
    return diagonal


class Whitened:
    """Whitened coordinates in which a vanishing probability or rate moves as its square root.

    On the link scale its optimum may lie at infinity, where the gradient fades whether or not it should grow
    again. In the root, zero is an ordinary point.
    """

    def __init__(self, e_step: EStep, origin: Array) -> None:
        self.origin = origin
        self.matrix, information = whitening(e_step, ridge=1e-9)
        self.transpose = self.matrix.T
        intercepts = np.zeros(len(origin) + 1, bool)
        for block in e_step.problem.layout.blocks.values():
            intercepts[block.index[..., 0]] = block.link.has_edge
        self.rooted = np.flatnonzero(intercepts[:-1] & (information < 3) & (np.abs(origin) > 1))
        self.outward = np.sign(origin[self.rooted])
        self.initial = e_step.problem.layout.blocks.get("initial")

    def locate(self, point: Array) -> tuple[Array, Array]:
        """The flat vector at a point, and its derivative in each entry of the whitened step."""
        change, derivatives = self.matrix @ point, np.ones(len(point))
        root = 1 - self.outward * change[self.rooted] / 2
        root = np.copysign(np.maximum(np.abs(root), 1e-7), root)
        change[self.rooted], derivatives[self.rooted] = -self.outward * np.log(root**2), 1 / root
        return self._within_reach(self.origin + change), derivatives

    def _within_reach(self, flat: Array) -> Array:
        """A first state's probability that fell further would gain nothing, and send each pass into logs."""
        if (block := self.initial) is not None and block.is_plain:
            places = block.index[block.free]
            if np.abs(flat[places]).max(initial=0) > _DEEPEST / 2:
                logits = np.where(block.free, flat[block.index], block.constant)
                flat[places] = block.constrained(np.maximum(logits, logits.max() - _DEEPEST))[block.free]
        return flat
