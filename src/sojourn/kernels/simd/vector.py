"""An explicit vector value for numba, as LLVM's auto-vectoriser leaves recursions alone."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from sojourn.kernels.compiling import FLOAT_FLAGS

Emit = Callable[[Any, Any, Any], Any]  # the code of an operation, from LLVM's builder and two values
INT32 = ir.IntType(32)


class Vector(types.Type):
    """`count` numbers of one type, held in registers. A number may take its place, and then stands in every lane."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.unsafe if isinstance(other, types.Number) else None


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


@lower_cast(types.Number, Vector)
def _broadcast(context: Any, builder: Any, kind: Any, vector: Vector, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def shuffle(builder: Any, vector: Any, positions: list[int]) -> Any:
    """Emit the vector of the entries at these positions."""
    mask = ir.Constant(ir.VectorType(INT32, len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


def splat(builder: Any, scalar: Any, count: int) -> Any:
    """Emit a vector with the scalar in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, INT32(0)), [0] * count)


class ArrayValue:
    """An array in emitted code. `address(indices)` emits the address of an entry."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        view = context.make_array(kind)(context, builder, value)
        self.data, self.shape = view.data, cgutils.unpack_tuple(builder, view.shape)
        self.element, self.itemsize = context.get_value_type(kind.dtype), kind.dtype.bitwidth // 8
        self.address = partial(cgutils.get_item_pointer, context, builder, kind, view)


def _operand(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return ArrayValue(context, builder, kind, value)
    if isinstance(kind, types.NumberClass):
        return context.get_value_type(kind.dtype)
    return cgutils.unpack_tuple(builder, value) if isinstance(kind, types.BaseTuple) else value


def instruction(typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that emits LLVM code in place.

    `typer` gives the call's signature, `result(*arguments)`, from the types of its arguments. The function gets LLVM's
    builder and then those arguments: an array as an `ArrayValue`, a tuple as a list, and a dtype as LLVM's type.
    """

    def register(emit: Callable[..., Any]) -> Any:
        @lower_builtin(emit, types.VarArg(types.Any))
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *map(partial(_operand, context, builder), signature.args, values))

        type_callable(emit)(lambda _: typer)
        return emit

    return register


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define(functions: list[Any], emit: Emit, compares: bool = False) -> None:
    """Give operators a lane-by-lane meaning.

    They are typed and lowered directly: through `overload`, each would be a function to compile.
    """

    def typer(left: Any, right: Any) -> Any:
        if (vector := _vector_among(left, right)) is None:
            return None
        result = Vector(types.boolean, vector.count) if compares else vector
        return result(vector, vector)

    for function in functions:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, Vector, Vector)(lambda _, builder, signature, values: emit(builder, *values))


def _holds_integers(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    if _holds_integers(a):
        return getattr(builder, name)(a, b)
    return getattr(builder, "f" + name)(a, b, flags=FLOAT_FLAGS)


def _comparison(sign: str, builder: Any, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if _holds_integers(a) else builder.fcmp_ordered
    return compare(sign, a, b)


add, multiply = partial(_arithmetic, "add"), partial(_arithmetic, "mul")

_define([operator.add, operator.iadd], add)
_define([operator.sub, operator.isub], partial(_arithmetic, "sub"))
_define([operator.mul, operator.imul], multiply)
_define([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_define([operator.lt], partial(_comparison, "<"), compares=True)
_define([operator.gt], partial(_comparison, ">"), compares=True)
_define([operator.eq], partial(_comparison, "=="), compares=True)
_define([operator.and_, operator.iand], lambda builder, a, b: builder.and_(a, b))
_define([operator.or_, operator.ior], lambda builder, a, b: builder.or_(a, b))
_define([operator.xor, operator.ixor], lambda builder, a, b: builder.xor(a, b))
_define([operator.lshift], lambda builder, a, b: builder.shl(a, b))
_define([operator.rshift], lambda builder, a, b: builder.lshr(a, b))  # zeros come in, whatever the sign


def _of_select(mask: Any, yes: Any, no: Any) -> Any:
    vector = _vector_among(yes, no)
    return vector(mask, vector, vector)


@instruction(_of_select)
def select(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where the mask holds, else `no`."""
    return builder.select(mask, yes, no)
