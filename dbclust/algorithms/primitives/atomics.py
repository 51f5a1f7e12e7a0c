"""Reads and writes of array elements that other threads write at the same time.

In LLVM a plain load that races with a store is undefined, so every access to such an array goes through these.
A monotonic load or store is an ordinary instruction; it only keeps the compiler from assuming too much.
An index counts from the front: it must not be negative.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbclust.algorithms.primitives.simd.emit import as_mask, element_address, repeated
from dbclust.algorithms.primitives.simd.lanes import WIDTH


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    view = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, view, [values[1]])


def _atomic_load(_: Any, array: Any, index: Any) -> Any:
    """`atomic_load(array, index)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, values), "monotonic", _bytes(array))

    return array.dtype(array, types.int64), emit


def _atomic_store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`atomic_store(array, index, value)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(
            values[2], _element(context, builder, signature, values), "monotonic", _bytes(array)
        )

    return types.void(array, types.int64, array.dtype), emit


def _bytes(array: Any) -> int:
    return int(array.dtype.bitwidth // 8)


class _VolatileLoad(ir.LoadInstr):  # type: ignore[misc]
    """llvmlite has no flag for it."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("load", "load volatile", 1)


def _shared_lanes_equal(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`shared_lanes_equal(array, index, value)`: as `lanes_equal`, on an array that other threads write.

    LLVM has no atomic load of a vector. A volatile one gives what the processor reads: each element old or new.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = _VolatileLoad(builder.block, element_address(context, builder, signature.args, values, WIDTH))
        held.align = 8
        builder._insert(held)
        return as_mask(builder, builder.icmp_signed("==", held, repeated(builder, values[2], WIDTH)))

    return (types.int64(array, index, types.int64), emit) if array.dtype == types.int64 else None


def _compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """`compare_and_swap(array, index, expected, value)`: store `value` if `expected` is there, and say so."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(_element(context, builder, signature, values), *values[2:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.int64, array.dtype, array.dtype), emit


def _atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """`atomic_add(array, index, amount)`, on floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.atomic_rmw("fadd", _element(context, builder, signature, values), values[2], "monotonic")

    return types.void(array, types.int64, array.dtype), emit


atomic_load = intrinsic(_atomic_load)
atomic_store = intrinsic(_atomic_store)
shared_lanes_equal = intrinsic(_shared_lanes_equal)
compare_and_swap = intrinsic(_compare_and_swap)
atomic_add = intrinsic(_atomic_add)
