"""Eight float64 values as one, for kernels.

The compiler's own vectoriser spends its time setting up on loops as short as a leaf. `Lanes` take
`+`, `-`, `*`, `abs`, `min` and `max`, each lane rounding exactly as a lone float does. Comparing two gives an
integer mask, with bit i for lane i. On a processor with narrower registers, LLVM uses several.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbclust.algorithms.primitives.simd.emit import (
    VectorType,
    as_mask,
    call_llvm,
    comparison,
    define,
    element_address,
    greater,
    lesser,
    read_elements,
    repeated,
)

WIDTH = 8
SINGLES = 2 * WIDTH  # float32 in the same room

Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGER = ir.IntType(64)


LANES = VectorType("Lanes", _VECTOR)
define(LANES, operator.add, LANES, lambda builder, a, b: builder.fadd(a, b))
define(LANES, operator.sub, LANES, lambda builder, a, b: builder.fsub(a, b))
define(LANES, operator.mul, LANES, lambda builder, a, b: builder.fmul(a, b))
define(LANES, min, LANES, lesser)
define(LANES, max, LANES, greater)
define(LANES, abs, LANES, lambda builder, lanes: call_llvm(builder, "fabs", lanes), operands=1)
define(LANES, operator.lt, types.int64, comparison("<"))
define(LANES, operator.le, types.int64, comparison("<="))
define(LANES, operator.eq, types.int64, comparison("=="))


def _load(_: Any, array: Any, index: Any) -> Any:
    """`load(array, index)`: the eight values from there on, all of which must lie inside the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_floats(builder, read_elements(context, builder, signature.args, values, WIDTH))

    return (LANES(array, index), emit) if array.dtype in (types.float64, types.int64) else None


def _as_floats(builder: Any, held: Any) -> Any:
    return held if held.type == _VECTOR else builder.sitofp(held, _VECTOR)


def _gather(_: Any, array: Any, places: Any, index: Any) -> Any:
    """`gather(array, places, index)`: `array` at the eight int64 `places` from there on. A negative one is 0.

    Other threads may be writing `array`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        first = builder.bitcast(
            element_address(context, builder, signature.args[1:], values[1:], WIDTH), _INTEGER.as_pointer()
        )
        held = ir.VectorType(context.get_data_type(array.dtype), WIDTH)(None)
        for at in map(_INTEGER, range(WIDTH)):
            place = builder.load(builder.gep(first, [at]))
            place = builder.select(builder.icmp_signed("<", place, _INTEGER(0)), _INTEGER(0), place)
            held = builder.insert_element(
                held, builder.load_atomic(builder.gep(data, [place]), "monotonic", 8), at
            )
        return _as_floats(builder, held)

    return LANES(array, places, index), emit


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`store(array, index, lanes)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], element_address(context, builder, signature.args, values, WIDTH), align=8)

    return (types.void(array, index, lanes), emit) if array.dtype == types.float64 else None


def _spread(_: Any, value: Any) -> Any:
    """`spread(value)`: the value in every lane."""
    return LANES(types.float64), lambda _, builder, __, values: repeated(builder, values[0], WIDTH)


def _choose(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`choose(mask, chosen, other)`: `chosen` in the mask's lanes, `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(WIDTH))
        return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH)), *values[1:])

    return LANES(types.int64, LANES, LANES), emit


def _lane(_: Any, lanes: Any, index: Any) -> Any:
    """`lane(lanes, index)`: one of the values."""
    return types.float64(LANES, types.int64), lambda _, builder, __, values: builder.extract_element(*values)


def _test_integers(symbol: str) -> Callable[..., Any]:
    """`(array, index, value)`: the mask of the eight int64 from there on that compare so with the value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = read_elements(context, builder, signature.args, values, WIDTH)
        return as_mask(builder, builder.icmp_signed(symbol, held, repeated(builder, values[2], WIDTH)))

    def test(_: Any, array: Any, index: Any, value: Any) -> Any:
        return (types.int64(array, index, types.int64), emit) if array.dtype == types.int64 else None

    return test


def _singles_below(_: Any, array: Any, index: Any, limit: Any) -> Any:
    """`singles_below(array, index, limit)`: the mask of those under `limit`, of sixteen float32 from there on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = read_elements(context, builder, signature.args, values, SINGLES)
        return comparison("<")(builder, held, repeated(builder, values[2], SINGLES))

    return types.int64(array, index, types.float32), emit


def _first_lanes(_: Any, count: Any) -> Any:
    """`first_lanes(count)`: the mask of that many lanes, or of all for eight or more."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = _INTEGER(WIDTH)
        used = builder.select(builder.icmp_signed("<", values[0], width), values[0], width)
        return builder.sub(builder.shl(_INTEGER(1), used), _INTEGER(1))

    return types.int64(types.int64), emit


def _count_lanes(_: Any, mask: Any) -> Any:
    """`count_lanes(mask)`: how many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _lowest_lane(_: Any, mask: Any) -> Any:
    """`lowest_lane(mask)`: the lowest bit that is set. `mask &= mask - 1` clears it."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


load = intrinsic(_load)
gather = intrinsic(_gather)
store = intrinsic(_store)
spread = intrinsic(_spread)
choose = intrinsic(_choose)
lane = intrinsic(_lane)
lanes_equal = intrinsic(_test_integers("=="))
lanes_below = intrinsic(_test_integers("<"))
singles_below = intrinsic(_singles_below)
first_lanes = intrinsic(_first_lanes)
count_lanes = intrinsic(_count_lanes)
lowest_lane = intrinsic(_lowest_lane)
