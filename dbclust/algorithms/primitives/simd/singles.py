"""Thirty-two float32 values as one, for kernels.

They take `+`, `-`, `*`, `min` and `max`, and `<` gives a mask with bit i for lane i, as `Lanes` do. Their
rounding may differ between processors, so they only ever rule things out.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from dbclust.algorithms.primitives.simd.emit import (
    VectorType,
    as_mask,
    comparison,
    define,
    element_address,
    greater,
    lesser,
    read_elements,
    repeated,
)

SPAN = 32

Singles = NDArray[np.float32]
SingleLanes = Any

_VECTOR = ir.VectorType(ir.FloatType(), SPAN)
_PLACES = ir.VectorType(ir.IntType(32), SPAN)
_CACHE_LINE = 64


def aligned_singles(*shape: int) -> Singles:
    """Zeros that begin at a cache line. A load across two lines costs twice as much."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE // 4, np.float32)
    first = -room.ctypes.data % _CACHE_LINE // 4
    return room[first : first + size].reshape(shape)


_singles = VectorType("SingleLanes", _VECTOR)
define(_singles, operator.add, _singles, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
define(_singles, operator.sub, _singles, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
define(_singles, operator.mul, _singles, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
define(_singles, min, _singles, lesser)
define(_singles, max, _singles, greater)
define(_singles, operator.lt, types.int64, comparison("<"))


def _read(_: Any, array: Any, index: Any) -> Any:
    """`read(array, index)`: the values from there on, all of which must lie inside the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return read_elements(context, builder, signature.args, values, SPAN)

    return (_singles(array, index), emit) if array.dtype == types.float32 else None


def _read_one(_: Any, array: Any, index: Any) -> Any:
    """`read_one(array, index)`: that value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = read_elements(context, builder, signature.args, values, 1)
        return builder.shuffle_vector(held, held, _PLACES(None))

    return (_singles(array, index), emit) if array.dtype == types.float32 else None


def _write(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`write(array, index, lanes)`: either kind of lanes, converted to the array's float32 or int32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, held = (
            element_address(context, builder, signature.args, values, values[2].type.count),
            values[2],
        )
        kind = ir.VectorType(context.get_data_type(array.dtype), held.type.count)
        convert = builder.fptrunc if array.dtype == types.float32 else builder.fptosi
        builder.store(convert(held, kind), address, align=4)

    return (types.void(array, index, lanes), emit) if array.dtype in (types.float32, types.int32) else None


def _unequal(_: Any, array: Any, index: Any, other: Any) -> Any:
    """`unequal(array, index, other)`: the mask of where two int32 arrays differ, from that index on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (
            read_elements(context, builder, signature.args, (held, values[1]), SPAN) for held in values[::2]
        )
        return as_mask(builder, builder.icmp_signed("!=", left, right))

    return types.int64(array, index, array), emit


def _every(_: Any, value: Any) -> Any:
    """`every(value)`: the value, rounded, in every lane."""
    return _singles(types.float32), lambda _, builder, __, values: repeated(builder, values[0], SPAN)


def _where_below(_: Any, left: Any, right: Any, chosen: Any, other: Any) -> Any:
    """`where_below(left, right, chosen, other)`: `chosen` in the lanes where left < right, else `other`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _singles(_singles, _singles, _singles, _singles), emit


def _total(_: Any, lanes: Any) -> Any:
    """`total(lanes)`: their sum, taken by halves."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = values[0]
        while half := held.type.count // 2:
            places = ir.VectorType(ir.IntType(32), half)
            low, high = (places(list(range(first, first + half))) for first in (0, half))
            held = builder.fadd(
                builder.shuffle_vector(held, held, low), builder.shuffle_vector(held, held, high)
            )
        return builder.extract_element(held, ir.IntType(32)(0))

    return types.float32(_singles), emit


read = intrinsic(_read)
read_one = intrinsic(_read_one)
write = intrinsic(_write)
unequal = intrinsic(_unequal)
every = intrinsic(_every)
where_below = intrinsic(_where_below)
total = intrinsic(_total)
