"""One number for each hidden state, held in vector registers.

Kernels learn the state count from the length of the tuple `size`, so each count is compiled unrolled.
Series are laid out (states, steps). Matrices are (count, states, width), their rows padded to whole vectors.
"""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from sojourn.arrays import Array
from sojourn.kernels.simd.vector import (
    INT32,
    ArrayValue,
    Emit,
    Vector,
    add,
    instruction,
    multiply,
    shuffle,
    splat,
)

_INDEX = ir.IntType(64)


def padded_width(states: int) -> int:
    return 2 if states <= 2 else 4 if states <= 4 else -(-states // 8) * 8


def _vector(size: Any) -> Vector:
    """Its lanes are a power of two: LLVM takes any other vector apart between the blocks of a loop."""
    return Vector(types.float64, 1 << (padded_width(len(size)) - 1).bit_length())


def _widened(builder: Any, size: list[Any], row: Any) -> Any:
    """Emit a padded row's value with zeros in the other lanes."""
    lanes = [min(i, row.type.count) for i in range(_vector(size).count)]
    mask = ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)
    return builder.shuffle_vector(row, ir.Constant(row.type, None), mask)


def padded(matrices: Array) -> Array:
    """A copy with rows of whole vectors, starting on a cache line."""
    *leading, states = matrices.shape
    cells = math.prod(leading) * padded_width(states)
    memory = np.zeros(cells + 8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // 8
    result = memory[skip : skip + cells].reshape(*leading, -1)
    result[..., :states] = matrices
    return result


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, emit: Emit, values: list[Any]) -> Any:
    """Reduce in four interleaved chains: a single one would make each step wait for the last."""
    chains = values[:4]
    for position, value in enumerate(values[4:]):
        chains[position % 4] = emit(builder, chains[position % 4], value)
    while len(chains) > 1:
        chains = [*chains[2:], emit(builder, chains[0], chains[1])]
    return chains[0]


def _rows(builder: Any, size: list[Any], matrices: ArrayValue, which: Any) -> list[Any]:
    """The addresses of one padded matrix's rows."""
    row = ir.VectorType(matrices.element, padded_width(len(size)))
    first = builder.bitcast(matrices.address([which, _INDEX(0), _INDEX(0)]), row.element.as_pointer())
    entries = (builder.gep(first, [_INDEX(i * row.count)]) for i in range(len(size)))
    return [builder.bitcast(entry, row.as_pointer()) for entry in entries]


@instruction(lambda size, series, step: _vector(size)(size, series, types.int64))
def column(builder: Any, size: list[Any], series: ArrayValue, step: Any) -> Any:
    """series[:, step], padded with zeros."""
    result = ir.Constant(ir.VectorType(series.element, _vector(size).count), None)
    for i in range(len(size)):
        result = builder.insert_element(result, builder.load(series.address([_INDEX(i), step])), INT32(i))
    return result


@instruction(lambda size, series, step, vector: types.void(size, series, types.int64, vector))
def set_column(builder: Any, size: list[Any], series: ArrayValue, step: Any, vector: Any) -> None:
    """series[:, step] = vector."""
    for i in range(len(size)):
        builder.store(builder.extract_element(vector, INT32(i)), series.address([_INDEX(i), step]))


@instruction(lambda size, table, place: _vector(size)(size, table, types.UniTuple(types.int64, len(place))))
def padded_row(builder: Any, size: list[Any], table: ArrayValue, place: list[Any]) -> Any:
    """table[place], where `place` is a tuple that picks a padded row."""
    row = ir.VectorType(table.element, padded_width(len(size)))
    pointer = builder.bitcast(table.address([*place, _INDEX(0)]), row.as_pointer())
    return _widened(builder, size, builder.load(pointer, align=8))


def _vector_times_matrix(plus: Emit, times: Emit) -> Any:
    @instruction(lambda size, vector, matrices, which: vector(size, vector, matrices, types.int64))
    def product(builder: Any, size: list[Any], vector: Any, matrices: ArrayValue, which: Any) -> Any:
        terms = [
            times(
                builder, shuffle(builder, vector, [i] * padded_width(len(size))), builder.load(row, align=8)
            )
            for i, row in enumerate(_rows(builder, size, matrices, which))
        ]
        return _widened(builder, size, _fold(builder, plus, terms))

    return product


propagate = _vector_times_matrix(add, multiply)  # vector @ matrices[which]
propagate_best = _vector_times_matrix(_larger, add)  # the same in logs, keeping the best term of each sum


def _of_add_outer(size: Any, matrices: Any, which: Any, series: Any, step: Any, vector: Any) -> Any:
    return types.void(size, matrices, types.int64, series, types.int64, vector)


@instruction(_of_add_outer)
def add_outer(
    builder: Any,
    size: list[Any],
    matrices: ArrayValue,
    which: Any,
    series: ArrayValue,
    step: Any,
    vector: Any,
) -> None:
    """matrices[which] += outer(series[:, step], vector)."""
    narrow = shuffle(builder, vector, list(range(padded_width(len(size)))))
    for i, row in enumerate(_rows(builder, size, matrices, which)):
        entry = builder.load(series.address([_INDEX(i), step]))
        term = multiply(builder, splat(builder, entry, narrow.type.count), narrow)
        builder.store(add(builder, builder.load(row, align=8), term), row, align=8)


def _across(builder: Any, emit: Emit, vector: Any) -> Any:
    """Reduce the lanes to one number."""
    count = min(vector.type.count, 8)
    parts = [shuffle(builder, vector, list(range(i, i + count))) for i in range(0, vector.type.count, count)]
    result = _fold(builder, emit, parts)
    while (count := count // 2) > 0:
        result = emit(builder, *(shuffle(builder, result, list(range(i, i + count))) for i in (0, count)))
    return builder.extract_element(result, INT32(0))


@instruction(lambda vector: types.float64(vector))
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return _across(builder, add, vector)


@instruction(lambda size, vector: types.int64(size, vector))
def best_lane(builder: Any, size: list[Any], vector: Any) -> Any:
    """The first state with the largest value. It is a state even among NaN."""
    lanes, last = vector.type.count, len(size) - 1
    real = shuffle(builder, vector, [min(i, last) for i in range(lanes)])
    top = splat(builder, _across(builder, _larger, real), lanes)
    bits = builder.bitcast(builder.fcmp_ordered("==", real, top), ir.IntType(lanes))
    first = builder.cttz(builder.or_(bits, bits.type(1 << last)), ir.IntType(1)(1))
    return builder.zext(first, _INDEX) if lanes <= 64 else builder.trunc(first, _INDEX)
