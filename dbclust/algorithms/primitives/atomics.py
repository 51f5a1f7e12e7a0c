"""Updates to one array element that are safe while other threads update it too."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    view = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, view, [values[1]])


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


compare_and_swap = intrinsic(_compare_and_swap)
atomic_add = intrinsic(_atomic_add)
