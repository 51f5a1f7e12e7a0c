"""A fused multiply-add and an exponential for `Lanes`. A value gets the same result in any lane."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from dbclust.algorithms.primitives.simd.emit import call_llvm, greater
from dbclust.algorithms.primitives.simd.lanes import LANES, WIDTH

_LEAST_POWER = -200.0  # products of what is left stay clear of subnormal numbers, which are slow
_TERMS = 11


def _multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`multiply_add(left, right, addend)`, rounded once."""
    return LANES(LANES, LANES, LANES), lambda _, builder, __, values: call_llvm(builder, "fma", *values)


def _exponential(_: Any, powers: Any) -> Any:
    """`exponential(powers)`, for powers up to 0: within 1e-12 of the result, and 0 below e**-200."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(64), WIDTH)

        def constant(value: float) -> Any:
            return floats([value] * WIDTH)

        # e**x is 2**n e**r, with n whole and r small. Beside the shift, a float's last bit is worth 1.
        power, shift = greater(builder, values[0], constant(_LEAST_POWER)), constant(1.5 * 2.0**52)
        shifted = call_llvm(builder, "fma", power, constant(1 / math.log(2)), shift)
        rest = call_llvm(builder, "fma", builder.fsub(shifted, shift), constant(-math.log(2)), power)
        series = constant(1 / math.factorial(_TERMS - 1))
        for term in reversed(range(_TERMS - 1)):
            series = call_llvm(builder, "fma", series, rest, constant(1 / math.factorial(term)))
        exponent = builder.shl(builder.bitcast(shifted, integers), integers([52] * WIDTH))
        result = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), floats)
        return builder.select(builder.fcmp_ordered(">", power, constant(_LEAST_POWER)), result, constant(0.0))

    return LANES(LANES), emit


multiply_add = intrinsic(_multiply_add)
exponential = intrinsic(_exponential)
