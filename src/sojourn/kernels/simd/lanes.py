"""Moving vectors between arrays, registers and number types. An array's last axis is its lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sojourn.kernels.simd.vector import ArrayValue, Vector, instruction, shuffle, splat

LANES = 16


def _lanes_at(builder: Any, array: ArrayValue, index: list[Any]) -> Any:
    """Emit the address of the vector at an index. Knowing the last axis, LLVM folds neighbours into offsets."""
    position = cgutils.intp_t(0)
    for extent, entry in zip(array.shape[:-1], index, strict=True):
        position = builder.add(builder.mul(position, extent), entry)
    vector = ir.VectorType(array.element, LANES)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [position], inbounds=True)


def _index(array: Any) -> Any:
    """The type of an index, which is a tuple over all axes but the last."""
    assert array.layout == "C"
    return types.UniTuple(types.intp, array.ndim - 1)


@instruction(lambda array, index: Vector(array.dtype, LANES)(array, _index(array)))
def load(builder: Any, array: ArrayValue, index: list[Any]) -> Any:
    """The vector `array[*index, :]`."""
    return builder.load(_lanes_at(builder, array, index), align=array.itemsize)


@instruction(lambda array, index, vector: types.void(array, _index(array), Vector(array.dtype, LANES)))
def store(builder: Any, array: ArrayValue, index: list[Any], vector: Any) -> None:
    """Set `array[*index, :]`."""
    builder.store(vector, _lanes_at(builder, array, index), align=array.itemsize)


@instruction(lambda array, index: Vector(array.dtype, LANES)(array, _index(array)))
def observe(builder: Any, array: ArrayValue, index: list[Any]) -> Any:
    """As `load`, for data. Chains of one data set share it, and then its last axis has length 1."""
    width, first = array.shape[-1], array.address([*index, cgutils.intp_t(0)])
    result = cgutils.alloca_once(builder, ir.VectorType(array.element, LANES))
    with builder.if_else(builder.icmp_signed("==", width, width.type(1))) as (shared, separate):
        with shared:
            builder.store(splat(builder, builder.load(first), LANES), result)
        with separate:
            builder.store(builder.load(builder.bitcast(first, result.type), align=array.itemsize), result)
    return builder.load(result)


@instruction(lambda states, like: types.CPointer(like)(states, like))
def registers(builder: Any, states: list[Any], like: Any) -> Any:
    """Room for a vector of this type for each state. No array can alias it, so LLVM keeps it in registers."""
    return cgutils.alloca_once(builder, like.type, size=len(states))


@instruction(lambda value: Vector(types.unliteral(value), LANES)(types.unliteral(value)))
def fill(builder: Any, value: Any) -> Any:
    """A number in every lane."""
    return splat(builder, value, LANES)


@instruction(lambda vector, dtype: Vector(dtype.dtype, LANES)(vector, dtype))
def convert(builder: Any, vector: Any, dtype: Any) -> Any:
    """The nearest floats of another type, such as `np.float32`. Integers are read as unsigned."""
    if isinstance(vector.type.element, ir.IntType):
        change = builder.uitofp
    else:
        change = builder.fpext if dtype == ir.DoubleType() else builder.fptrunc
    return change(vector, ir.VectorType(dtype, LANES))


@instruction(lambda vector, dtype: Vector(dtype.dtype, LANES)(vector, dtype))
def reinterpret(builder: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""
    return builder.bitcast(vector, ir.VectorType(dtype, LANES))


def _llvm_function(name: str) -> Any:
    @instruction(lambda vector: vector(vector))
    def apply(builder: Any, vector: Any) -> Any:
        full_name = f"llvm.{name}.v{LANES}{vector.type.element.intrinsic_name}"
        kind = ir.FunctionType(vector.type, [vector.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [vector])

    return apply


sqrt = _llvm_function("sqrt")
count_ones = _llvm_function("ctpop")


def _rotated(builder: Any, vector: Any, places: int) -> Any:
    return shuffle(builder, vector, [(lane + places) % LANES for lane in range(LANES)])


@instruction(lambda vector: vector(vector))
def from_previous_lane(builder: Any, vector: Any) -> Any:
    return _rotated(builder, vector, -1)


@instruction(lambda vector: vector(vector))
def from_next_lane(builder: Any, vector: Any) -> Any:
    return _rotated(builder, vector, 1)


@instruction(lambda vector: vector(vector))
def sum_of_lanes(builder: Any, vector: Any) -> Any:
    """The same float in every lane."""
    for places in 8, 4, 2, 1:
        vector = builder.fadd(vector, _rotated(builder, vector, places))
    return vector


@instruction(lambda mask: types.boolean(mask))
def any_lane(builder: Any, mask: Any) -> Any:
    """Whether the mask holds anywhere."""
    bits = ir.IntType(mask.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))
