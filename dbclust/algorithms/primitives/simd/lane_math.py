"""For kernels: more operations on `Lanes`, and a prefetch."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbclust.algorithms.primitives.simd.emit import call_llvm, element_address, lesser, read_elements
from dbclust.algorithms.primitives.simd.lanes import LANES, WIDTH


def _fold(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, places = values[0], ir.VectorType(ir.IntType(32), WIDTH)
        for step in (4, 2, 1):
            others = builder.shuffle_vector(lanes, lanes, places([place ^ step for place in range(WIDTH)]))
            lanes = combine(builder, lanes, others)
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return emit


def _smallest(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _fold(lesser)


def _sum_of(_: Any, lanes: Any) -> Any:
    return types.float64(lanes), _fold(lambda builder, a, b: builder.fadd(a, b))


def _square_root(_: Any, lanes: Any) -> Any:
    """Of either kind of lanes."""
    return lanes(lanes), lambda _, builder, __, values: call_llvm(builder, "sqrt", *values)


def _quotient(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, values: builder.fdiv(*values)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)`: start loading that element's cache line."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = element_address(context, builder, signature.args, values, 1)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_close, data = word(0), word(3), word(1)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), read, keep_close, data])

    return types.void(array, index), emit


def _load_pairs(_: Any, matrix: Any, rows: Any, column: Any) -> Any:
    """`load_pairs(matrix, rows, column)`: that column of a tuple of eight rows, and the next column."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(left: Any, right: Any, places: range) -> Any:
            return builder.shuffle_vector(
                left, right, ir.VectorType(ir.IntType(32), len(places))(list(places))
            )

        view, pair = (
            context.make_array(matrix)(context, builder, values[0]),
            ir.VectorType(ir.DoubleType(), 2),
        )
        parts = []
        for row in cgutils.unpack_tuple(builder, values[1]):
            address = cgutils.get_item_pointer(context, builder, matrix, view, [row, values[2]])
            parts.append(builder.load(builder.bitcast(address, pair.as_pointer()), align=8))
        for size in (4, 8):
            parts = [
                pick(left, right, range(size)) for left, right in zip(parts[::2], parts[1::2], strict=True)
            ]
        columns = [pick(parts[0], parts[1], range(first, 2 * WIDTH, 2)) for first in (0, 1)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(LANES, 2)(matrix, rows, types.int64), emit


def _load_singles(_: Any, array: Any, index: Any) -> Any:
    """`load_singles(array, index)`: eight float32 from there on, as lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = read_elements(context, builder, signature.args, values, WIDTH)
        return builder.fpext(held, ir.VectorType(ir.DoubleType(), WIDTH))

    return LANES(array, index), emit


def _add_whole(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`add_whole(array, index, lanes)`: add the lanes, rounded, to eight int64. Returns what rounding left.

    They must be under 2**51 in size.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = element_address(context, builder, signature.args, values, WIDTH)
        integers = ir.VectorType(ir.IntType(64), WIDTH)
        shift = values[2].type([1.5 * 2.0**52] * WIDTH)  # beside this, a float's last bit is worth 1
        shifted = builder.fadd(values[2], shift)
        whole = builder.sub(builder.bitcast(shifted, integers), builder.bitcast(shift, integers))
        builder.store(builder.add(builder.load(address, align=8), whole), address, align=8)
        return builder.fsub(values[2], builder.fsub(shifted, shift))

    return lanes(array, index, lanes), emit


def _rounding_error(_: Any, left: Any, right: Any) -> Any:
    """`rounding_error(left, right)`: exactly what rounding takes from `left * right`, for floats or lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "fma", *values, builder.fneg(builder.fmul(*values)))

    return left(left, left), emit


add_whole = intrinsic(_add_whole)
load_singles = intrinsic(_load_singles)
load_pairs = intrinsic(_load_pairs)
rounding_error = intrinsic(_rounding_error)
prefetch = intrinsic(_prefetch)
quotient = intrinsic(_quotient)
smallest = intrinsic(_smallest)
sum_of = intrinsic(_sum_of)
square_root = intrinsic(_square_root)
