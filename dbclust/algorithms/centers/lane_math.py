"""For kernels: the least of eight lanes, their sum, their square roots and quotients, and a prefetch."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbclust.algorithms.neighbors.lanes import WIDTH


def _fold(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, places = values[0], ir.VectorType(ir.IntType(32), WIDTH)
        for step in (4, 2, 1):
            others = builder.shuffle_vector(lanes, lanes, places([place ^ step for place in range(WIDTH)]))
            lanes = combine(builder, lanes, others)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return emit


def _smallest(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _fold(
        lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


def _sum_of(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _fold(lambda builder, a, b: builder.fadd(a, b))


def _square_root(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), values
        )

    return lanes(lanes), emit


def _quotient(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, values: builder.fdiv(*values)


def _prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        view = context.make_array(matrix)(context, builder, values[0])
        address = cgutils.get_item_pointer(context, builder, matrix, view, values[1:])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_close, data = word(0), word(3), word(1)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), read, keep_close, data])

    return types.void(matrix, types.int64, types.int64), emit


prefetch = intrinsic(_prefetch)
quotient = intrinsic(_quotient)
smallest = intrinsic(_smallest)
sum_of = intrinsic(_sum_of)
square_root = intrinsic(_square_root)
