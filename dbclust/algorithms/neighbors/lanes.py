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
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
SINGLES = 2 * WIDTH  # float32 in the same room

Lanes = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGER = ir.IntType(64)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Any, result: Any, emit: Callable[..., Any], operands: int = 2) -> None:
    def type_one(only: Any) -> Any:
        return result if only == _lanes else None

    def type_two(left: Any, right: Any) -> Any:
        return result if left == right == _lanes else None

    type_callable(operation)(lambda context: type_one if operands == 1 else type_two)
    lower_builtin(operation, *[_LanesType] * operands)(lambda _, builder, __, values: emit(builder, *values))


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _INTEGER)


def _repeat(builder: Any, value: Any, count: int = WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INTEGER(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: _mask(builder, builder.fcmp_ordered(symbol, left, right))


def _absolute(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{WIDTH}f64"), [lanes]
    )


_define(operator.add, _lanes, lambda builder, a, b: builder.fadd(a, b))
_define(operator.sub, _lanes, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, _lanes, lambda builder, a, b: builder.fmul(a, b))
_define(min, _lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, _lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(abs, _lanes, _absolute, operands=1)
_define(operator.lt, types.int64, _comparison("<"))
_define(operator.le, types.int64, _comparison("<="))
_define(operator.eq, types.int64, _comparison("=="))


def _address(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    array_kind, index_kind = kinds[:2]
    indices = cgutils.unpack_tuple(builder, index) if isinstance(index_kind, types.BaseTuple) else [index]
    view = context.make_array(array_kind)(context, builder, array)
    element = cgutils.get_item_pointer(context, builder, array_kind, view, indices)
    return builder.bitcast(
        element, ir.VectorType(context.get_data_type(array_kind.dtype), WIDTH).as_pointer()
    )


def _read(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(context, builder, kinds, array, index), align=kinds[0].dtype.bitwidth // 8)


def _load(_: Any, array: Any, index: Any) -> Any:
    """`load(array, index)`: the eight values from there on, all of which must lie inside the array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_floats(builder, _read(context, builder, signature.args, *values))

    return (_lanes(array, index), emit) if array.dtype in (types.float64, types.int64) else None


def _as_floats(builder: Any, held: Any) -> Any:
    return held if held.type == _VECTOR else builder.sitofp(held, _VECTOR)


def _gather(_: Any, array: Any, places: Any, index: Any) -> Any:
    """`gather(array, places, index)`: `array` at the eight int64 `places` from there on. A negative one is 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        first = builder.bitcast(
            _address(context, builder, signature.args[1:], *values[1:]), _INTEGER.as_pointer()
        )
        held = ir.VectorType(context.get_data_type(array.dtype), WIDTH)(None)
        for at in map(_INTEGER, range(WIDTH)):
            place = builder.load(builder.gep(first, [at]))
            place = builder.select(builder.icmp_signed("<", place, _INTEGER(0)), _INTEGER(0), place)
            held = builder.insert_element(held, builder.load(builder.gep(data, [place])), at)
        return _as_floats(builder, held)

    return _lanes(array, places, index), emit


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`store(array, index, lanes)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature.args, *values[:2]), align=8)

    return (types.void(array, index, lanes), emit) if array.dtype == types.float64 else None


def _spread(_: Any, value: Any) -> Any:
    """`spread(value)`: the value in every lane."""
    return _lanes(types.float64), lambda _, builder, __, values: _repeat(builder, values[0])


def _choose(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`choose(mask, chosen, other)`: `chosen` in the mask's lanes, `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(WIDTH))
        return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH)), *values[1:])

    return _lanes(types.int64, _lanes, _lanes), emit


def _lane(_: Any, lanes: Any, index: Any) -> Any:
    """`lane(lanes, index)`: one of the values."""
    return types.float64(_lanes, types.int64), lambda _, builder, __, values: builder.extract_element(*values)


def _test_integers(symbol: str) -> Callable[..., Any]:
    """`(array, index, value)`: the mask of the eight int64 from there on that compare so with the value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = _read(context, builder, signature.args, *values[:2])
        return _mask(builder, builder.icmp_signed(symbol, held, _repeat(builder, values[2])))

    def test(_: Any, array: Any, index: Any, value: Any) -> Any:
        return (types.int64(array, index, types.int64), emit) if array.dtype == types.int64 else None

    return test


def _singles_below(_: Any, array: Any, index: Any, limit: Any) -> Any:
    """`singles_below(array, index, limit)`: the mask of those under `limit`, of sixteen float32 from there on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), SINGLES)
        address = builder.bitcast(_address(context, builder, signature.args, *values[:2]), kind.as_pointer())
        limits = _repeat(builder, values[2], SINGLES)
        return _mask(builder, builder.fcmp_ordered("<", builder.load(address, align=4), limits))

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
