"""An explicit vector value for numba, as LLVM's auto-vectoriser leaves recursions alone."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sojourn.kernels.compiling import FLOAT_FLAGS

INT32 = ir.IntType(32)


class Vector(types.Type):
    """`count` numbers of one type, held in registers."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def shuffle(builder: Any, vector: Any, positions: list[int]) -> Any:
    """Emit the vector of the entries at these positions."""
    mask = ir.Constant(ir.VectorType(INT32, len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


def splat(builder: Any, scalar: Any, count: int) -> Any:
    """Emit a vector with the scalar in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, INT32(0)), [0] * count)


def address(context: Any, builder: Any, array_type: Any, array: Any, indices: list[Any]) -> Any:
    """Emit the address of an array's entry."""
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return splat(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define(functions: list[Any], emit: Callable[[Any, Any, Any], Any], compares: bool = False) -> None:
    """Give operators a lane-by-lane meaning. A scalar operand stands in every lane.

    They are typed and lowered directly: through `overload`, each would be a function to compile.
    """

    def result(left: Any, right: Any) -> Any:
        vector = _vector_among(left, right)
        if vector and all(kind == vector or isinstance(kind, types.Number) for kind in (left, right)):
            return Vector(types.boolean, vector.count) if compares else vector
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, pairs = _vector_among(*signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: result)
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *operands)(generate)


def _holds_integers(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if _holds_integers(a):
            return getattr(builder, name)(a, b)
        return getattr(builder, "f" + name)(a, b, flags=FLOAT_FLAGS)

    return emit


def _comparison(sign: str) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.icmp_signed if _holds_integers(a) else builder.fcmp_ordered
        return compare(sign, a, b)

    return emit


_define([operator.add, operator.iadd], _arithmetic("add"))
_define([operator.sub, operator.isub], _arithmetic("sub"))
_define([operator.mul, operator.imul], _arithmetic("mul"))
_define([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_define([operator.lt], _comparison("<"), compares=True)
_define([operator.gt], _comparison(">"), compares=True)
_define([operator.eq], _comparison("=="), compares=True)
_define([operator.and_, operator.iand], lambda builder, a, b: builder.and_(a, b))
_define([operator.or_, operator.ior], lambda builder, a, b: builder.or_(a, b))
_define([operator.xor, operator.ixor], lambda builder, a, b: builder.xor(a, b))
_define([operator.lshift], lambda builder, a, b: builder.shl(a, b))
_define([operator.rshift], lambda builder, a, b: builder.lshr(a, b))  # zeros come in, whatever the sign


@intrinsic
def select(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where the mask holds, else `no`."""
    vector = _vector_among(yes, no)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(mask, yes, no), generate
