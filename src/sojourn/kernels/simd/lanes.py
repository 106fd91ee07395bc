"""Moving vectors between arrays, registers and number types. An array's last axis is its lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sojourn.kernels.simd.vector import Vector, address, shuffle, splat

LANES = 16


def _row(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Emit the address of the first lane at an index, which is a tuple over all other axes."""
    indices = [*cgutils.unpack_tuple(builder, index), context.get_constant(types.intp, 0)]
    return address(context, builder, kind, array, indices)


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """As `_row`, as a pointer to a vector. Knowing the last axis, LLVM folds neighbours into offsets."""
    view = context.make_array(kind)(context, builder, array)
    position = context.get_constant(types.intp, 0)
    shape = cgutils.unpack_tuple(builder, view.shape)[:-1]
    for extent, entry in zip(shape, cgutils.unpack_tuple(builder, index), strict=True):
        position = builder.add(builder.mul(position, extent), entry)
    vector = context.get_value_type(Vector(kind.dtype, LANES))
    return builder.gep(builder.bitcast(view.data, vector.as_pointer()), [position], inbounds=True)


def _index(array: Any) -> Any:
    assert array.layout == "C"
    return types.UniTuple(types.intp, array.ndim - 1)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector `array[*index, :]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_at(context, builder, array, *values), align=array.dtype.bitwidth // 8)

    return Vector(array.dtype, LANES)(array, _index(array)), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Set `array[*index, :]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = _lanes_at(context, builder, array, *values[:2])
        builder.store(values[2], target, align=array.dtype.bitwidth // 8)

    return types.void(array, _index(array), Vector(array.dtype, LANES)), generate


@intrinsic
def observe(_: Any, array: Any, index: Any) -> Any:
    """As `load`, for data. Chains of one data set share it, and then its last axis has length 1."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = context.make_array(array)(context, builder, values[0]).shape
        width, first = builder.extract_value(shape, array.ndim - 1), _row(context, builder, array, *values)
        vector = context.get_value_type(signature.return_type)
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed("==", width, width.type(1))) as (shared, separate):
            with shared:
                builder.store(splat(builder, builder.load(first), LANES), result)
            with separate:
                lanes = builder.bitcast(first, vector.as_pointer())
                builder.store(builder.load(lanes, align=array.dtype.bitwidth // 8), result)
        return builder.load(result)

    return Vector(array.dtype, LANES)(array, _index(array)), generate


@intrinsic
def registers(_: Any, states: Any, like: Any) -> Any:
    """Room for a vector of this type for each state. No array can alias it, so LLVM keeps it in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(like), size=len(states))

    return types.CPointer(like)(states, like), generate


@intrinsic
def fill(_: Any, value: Any) -> Any:
    """A number in every lane."""
    kind = types.unliteral(value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return splat(builder, values[0], LANES)

    return Vector(kind, LANES)(kind), generate


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The nearest floats of another type, such as `np.float32`. Integers are read as unsigned."""
    result = Vector(dtype.dtype, LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(vector.dtype, types.Integer):
            change = builder.uitofp
        else:
            change = builder.fpext if result.dtype.bitwidth > vector.dtype.bitwidth else builder.fptrunc
        return change(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""
    result = Vector(dtype.dtype, LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


def _llvm_function(name: str) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        suffix = ("i" if isinstance(vector.dtype, types.Integer) else "f") + str(vector.dtype.bitwidth)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(values[0].type, [values[0].type])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}{suffix}")
            return builder.call(function, values)

        return vector(vector), generate

    return apply


sqrt = _llvm_function("sqrt")
count_ones = _llvm_function("ctpop")


def _rotated(builder: Any, vector: Any, places: int) -> Any:
    return shuffle(builder, vector, [(lane + places) % LANES for lane in range(LANES)])


def _from_neighbour(places: int) -> Any:
    @intrinsic
    def rotate(_: Any, vector: Any) -> Any:
        return vector(vector), lambda context, builder, signature, values: _rotated(
            builder, values[0], places
        )

    return rotate


from_previous_lane = _from_neighbour(-1)
from_next_lane = _from_neighbour(1)


@intrinsic
def sum_of_lanes(_: Any, vector: Any) -> Any:
    """The same float in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        for places in 8, 4, 2, 1:
            total = builder.fadd(total, _rotated(builder, total, places))
        return total

    return vector(vector), generate


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether the mask holds anywhere."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(mask), generate
