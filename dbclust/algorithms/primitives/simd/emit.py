"""The steps that the vector types and their operations share in telling Numba what to compile."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable


class VectorType(types.Type):  # type: ignore[misc]
    """A Numba type whose values are held as that LLVM vector."""

    def __init__(self, name: str, vector: Any) -> None:
        super().__init__(name)
        self.vector = vector


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def define(kind: Any, operation: Any, result: Any, emit: Callable[..., Any], operands: int = 2) -> None:
    """Give a Python operator a meaning for that type."""

    def type_one(only: Any) -> Any:
        return result if only == kind else None

    def type_two(left: Any, right: Any) -> Any:
        return result if left == right == kind else None

    type_callable(operation)(lambda context: type_one if operands == 1 else type_two)
    lower_builtin(operation, *[kind] * operands)(lambda _, builder, __, values: emit(builder, *values))


def lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: as_mask(builder, builder.fcmp_ordered(symbol, left, right))


def as_mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def repeated(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    """One of LLVM's own functions, on floats or vectors of one type."""
    kind = operands[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(operands))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), operands
    )


def element_address(context: Any, builder: Any, kinds: Any, values: Any, count: int) -> Any:
    """For arguments that begin with an array and an index: `count` elements from there on."""
    array_kind, index_kind = kinds[:2]
    is_tuple = isinstance(index_kind, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    view = context.make_array(array_kind)(context, builder, values[0])
    element = cgutils.get_item_pointer(context, builder, array_kind, view, indices)
    return builder.bitcast(
        element, ir.VectorType(context.get_data_type(array_kind.dtype), count).as_pointer()
    )


def read_elements(context: Any, builder: Any, kinds: Any, values: Any, count: int) -> Any:
    """The vector at that `element_address`."""
    address = element_address(context, builder, kinds, values, count)
    return builder.load(address, align=kinds[0].dtype.bitwidth // 8)
