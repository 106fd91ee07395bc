"""The conjugate draw of a Normal column's coefficients, given its precisions and the path.

It is a draw from a Normal with a sparse precision matrix, by that matrix's Cholesky factor (Rue, 2001).
"""

from typing import Any

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.gibbs.records import Normals
from sojourn.kernels.gibbs.streams import everywhere, normal
from sojourn.kernels.simd.lanes import load, sqrt, store


@bare_inlined
def _add(array: Array, index: tuple[int, int], value: Any) -> None:
    store(array, index, load(array, index) + value)


@bare_helper
def _assemble(normals: Normals, column: int, parameters: Array) -> None:
    """The lower triangle of the posterior precision, and in the next row its product with the mean."""
    slot, terms, size = normals.columns[column, 1], normals.columns[column, 2], normals.columns[column, 3]
    for row in range(size + 1):
        for entry in range(normals.envelope[column, row], min(row + 1, size)):
            store(normals.system, (row, entry), load(normals.prior, (column, row, entry)))
    for state in range(parameters.shape[1]):
        precision = load(parameters, (slot + terms, state))
        for first in range(terms + 1):
            row = normals.unknowns[slot + first, state] if first < terms else size
            for second in range(min(first + 1, terms)):
                entry = normals.unknowns[slot + second, state]
                moment = load(normals.moments, (column, first, second, state))
                _add(normals.system, (max(row, entry), min(row, entry)), precision * moment)


@bare_helper
def _factorise(system: Array, envelope: Array, size: int) -> None:
    """Cholesky's factor in place. Treating the extra row like the others solves the first triangular system."""
    for row in range(size + 1):
        for entry in range(envelope[row], min(row + 1, size)):
            value = load(system, (row, entry))
            for inner in range(max(envelope[row], envelope[entry]), entry):
                value -= load(system, (row, inner)) * load(system, (entry, inner))
            store(system, (row, entry), sqrt(value) if row == entry else value / load(system, (entry, entry)))


@bare_helper
def _solve_with_noise(system: Array, envelope: Array, size: int, stream: Array) -> None:
    """Turn the extra row into a draw of the unknowns."""
    for row in range(size - 1, -1, -1):
        value = (load(system, (size, row)) + normal(stream, everywhere())) / load(system, (row, row))
        store(system, (size, row), value)
        for entry in range(envelope[row], row):
            _add(system, (size, entry), 0.0 - value * load(system, (row, entry)))


@bare_helper
def draw_coefficients(normals: Normals, column: int, parameters: Array, stream: Array) -> None:
    """From the path's `normals.moments`."""
    slot, terms, size = normals.columns[column, 1], normals.columns[column, 2], normals.columns[column, 3]
    _assemble(normals, column, parameters)
    _factorise(normals.system, normals.envelope[column], size)
    _solve_with_noise(normals.system, normals.envelope[column], size, stream)
    for state in range(parameters.shape[1]):
        for term in range(slot, slot + terms):
            store(parameters, (term, state), load(normals.system, (size, normals.unknowns[term, state])))
