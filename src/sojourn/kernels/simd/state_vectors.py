"""One number for each hidden state, held in vector registers.

Kernels learn the state count from the length of the tuple `size`, so each count is compiled unrolled.
Series are laid out (states, steps). Matrices are (count, states, width), their rows padded to whole vectors.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sojourn.arrays import Array
from sojourn.kernels.compiling import FLOAT_FLAGS
from sojourn.kernels.simd.vector import INT32, Vector, address, shuffle, splat

Emit = Callable[[Any, Any, Any], Any]
_INDEX = ir.IntType(64)


def _width(states: int) -> int:
    return 2 if states <= 2 else 4 if states <= 4 else -(-states // 8) * 8


def _vector(states: int) -> Vector:
    """Its lanes are a power of two: LLVM takes any other vector apart between the blocks of a loop."""
    return Vector(types.float64, 1 << (_width(states) - 1).bit_length())


def _widened(builder: Any, value: Any, vector: Vector) -> Any:
    """Emit a padded row's value with zeros in the other lanes."""
    lanes = [min(i, value.type.count) for i in range(vector.count)]
    mask = ir.Constant(ir.VectorType(INT32, vector.count), lanes)
    return builder.shuffle_vector(value, ir.Constant(value.type, None), mask)


def padded(matrices: Array) -> Array:
    """A copy with rows of whole vectors, starting on a cache line."""
    *leading, states = matrices.shape
    cells = math.prod(leading) * _width(states)
    memory = np.zeros(cells + 8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // 8
    result = memory[skip : skip + cells].reshape(*leading, -1)
    result[..., :states] = matrices
    return result


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=FLOAT_FLAGS)


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=FLOAT_FLAGS)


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


def _rows(context: Any, builder: Any, kind: Any, matrices: Any, which: Any, states: int) -> list[Any]:
    """The addresses of one padded matrix's rows."""
    row = ir.VectorType(ir.DoubleType(), _width(states))
    corner = address(context, builder, kind, matrices, [which, _INDEX(0), _INDEX(0)])
    first = builder.bitcast(corner, row.element.as_pointer())
    return [
        builder.bitcast(builder.gep(first, [_INDEX(i * row.count)]), row.as_pointer()) for i in range(states)
    ]


@intrinsic
def column(_: Any, size: Any, series: Any, step: Any) -> Any:
    """series[:, step], padded with zeros."""
    vector = _vector(size.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), None)
        for i in range(size.count):
            entry = builder.load(address(context, builder, series, values[1], [_INDEX(i), values[2]]))
            result = builder.insert_element(result, entry, INT32(i))
        return result

    return vector(size, series, types.int64), generate


@intrinsic
def set_column(_: Any, size: Any, series: Any, step: Any, vector: Any) -> Any:
    """series[:, step] = vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for i in range(size.count):
            target = address(context, builder, series, values[1], [_INDEX(i), values[2]])
            builder.store(builder.extract_element(values[3], INT32(i)), target)

    return types.void(size, series, types.int64, vector), generate


@intrinsic
def padded_row(_: Any, size: Any, table: Any, place: Any) -> Any:
    """table[place], where `place` is a tuple that picks a padded row."""
    vector = _vector(size.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        indices = [*cgutils.unpack_tuple(builder, values[2]), _INDEX(0)]
        first = address(context, builder, table, values[1], indices)
        pointer = builder.bitcast(first, ir.VectorType(ir.DoubleType(), _width(size.count)).as_pointer())
        return _widened(builder, builder.load(pointer, align=8), vector)

    return vector(size, table, types.UniTuple(types.int64, table.ndim - 1)), generate


def _vector_times_matrix(plus: Emit, times: Emit) -> Any:
    def product(_: Any, size: Any, vector: Any, matrices: Any, which: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rows = _rows(context, builder, matrices, values[2], values[3], size.count)
            terms = [
                times(
                    builder, shuffle(builder, values[1], [i] * _width(size.count)), builder.load(row, align=8)
                )
                for i, row in enumerate(rows)
            ]
            return _widened(builder, _fold(builder, plus, terms), vector)

        return vector(size, vector, matrices, types.int64), generate

    return intrinsic(product)


propagate = _vector_times_matrix(_add, _multiply)  # vector @ matrices[which]
propagate_best = _vector_times_matrix(_larger, _add)  # the same in logs, keeping the best term of each sum


@intrinsic
def add_outer(_: Any, size: Any, matrices: Any, which: Any, series: Any, step: Any, vector: Any) -> Any:
    """matrices[which] += outer(series[:, step], vector)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        narrow = shuffle(builder, values[5], list(range(_width(size.count))))
        for i, row in enumerate(_rows(context, builder, matrices, values[1], values[2], size.count)):
            entry = builder.load(address(context, builder, series, values[3], [_INDEX(i), values[4]]))
            term = _multiply(builder, splat(builder, entry, narrow.type.count), narrow)
            builder.store(_add(builder, builder.load(row, align=8), term), row, align=8)

    return types.void(size, matrices, types.int64, series, types.int64, vector), generate


def _across(builder: Any, emit: Emit, vector: Any) -> Any:
    """Reduce the lanes to one number."""
    count = min(vector.type.count, 8)
    parts = [shuffle(builder, vector, list(range(i, i + count))) for i in range(0, vector.type.count, count)]
    result = _fold(builder, emit, parts)
    while (count := count // 2) > 0:
        result = emit(builder, *(shuffle(builder, result, list(range(i, i + count))) for i in (0, count)))
    return builder.extract_element(result, INT32(0))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _across(builder, _add, values[0])

    return types.float64(vector), generate


@intrinsic
def best_lane(_: Any, size: Any, vector: Any) -> Any:
    """The first state with the largest value. It is a state even among NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        real = shuffle(builder, values[1], [min(i, size.count - 1) for i in range(vector.count)])
        top = splat(builder, _across(builder, _larger, real), vector.count)
        bits = builder.bitcast(builder.fcmp_ordered("==", real, top), ir.IntType(vector.count))
        first = builder.cttz(builder.or_(bits, bits.type(1 << size.count - 1)), ir.IntType(1)(1))
        return builder.zext(first, _INDEX) if vector.count <= 64 else builder.trunc(first, _INDEX)

    return types.int64(size, vector), generate


@intrinsic
def any_between(_: Any, vector: Any, limit: Any) -> Any:
    """Whether a lane lies strictly between zero and the limit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        positive = builder.fcmp_ordered(">", values[0], ir.Constant(values[0].type, None))
        small = builder.fcmp_ordered("<", values[0], splat(builder, values[1], vector.count))
        bits = builder.bitcast(builder.and_(positive, small), ir.IntType(vector.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector, types.float64), generate
