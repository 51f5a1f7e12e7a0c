"""Points as 16-bit integers, whose dot products are exact and twice as quick as those in single precision.

Every scale is a power of two, so multiplying by one rounds nothing. Distances are thus the same on any processor.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.distances.screening import ROUNDING
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.simd.emit import element_address, repeated
from dbclust.algorithms.primitives.simd.singles import Singles

PANEL = 16  # points that lie side by side, two features at a time
PACKET = 4  # queries that are multiplied by a panel at once

_LENGTH_BITS = 15
_HEADROOM = 1.1  # rounding may lengthen a vector
_MOST_EXPONENT = 40  # of a length, so that float32 holds its square
_SAMPLE = 255


class Quantised(NamedTuple):
    """Point i is `digits[i] * scales[i]`. The width is even."""

    digits: NDArray[np.int16]
    scales: Singles
    squares: Singles  # of the lengths

    def take(self, rows: Ints | Labels) -> "Quantised":
        return Quantised(self.digits.take(rows, axis=0), self.scales.take(rows), self.squares.take(rows))

    @property
    def pairs(self) -> Labels:
        """Two features in each entry."""
        return self.digits.view(np.int32)

    def rounding(self) -> Singles:
        """For each point, about the least squared distance that is not lost in the digits' and float32's rounding."""
        lost: Singles = self.scales * self.scales * (self.digits.shape[1] / 12) + self.squares * ROUNDING
        return lost


def central_frame(values: Floats) -> tuple[Floats, float]:
    """An origin among the points, and a unit of length in which their coordinates are near 1."""
    sample = values[:: 1 + len(values) // _SAMPLE]
    origin = np.median(sample, axis=0)
    return origin, max(float(np.median(np.abs(sample - origin).max(axis=1))), 1e-150)


def quantise(values: Floats, origin: Floats, unit: float) -> Quantised:
    count, width = values.shape
    points = Quantised(np.zeros((count, width + width % 2), np.int16), *np.empty((2, count), np.float32))
    runtime.run_chunks(_quantise, count, values, origin, 1 / unit, points, chunk=2048, name="indexing")
    return points


@kernel
def _quantise(start: int, stop: int, values: Floats, origin: Floats, factor: float, out: Quantised) -> None:
    width, farthest = values.shape[1], 2.0**_MOST_EXPONENT
    moved, sums = np.zeros(width + -width % 8), np.empty(8)
    for row in range(start, stop):
        for feature in range(width):
            value = (values[row, feature] - origin[feature]) * factor
            value = value if value < farthest else farthest
            moved[feature] = value if value > -farthest else -farthest
        sums[:] = 0.0
        for first in range(0, width, 8):  # eight sums that do not wait for each other
            for lane in range(8):
                sums[lane] += moved[np.uint64(first + lane)] ** 2
        length = math.sqrt(sums.sum()) * _HEADROOM + 1 / farthest
        scale = math.ldexp(1.0, math.frexp(length)[1] - _LENGTH_BITS)
        inverse, square = 1 / scale, plain_int(0)
        for feature in range(width):
            digit = np.int32(np.rint(moved[feature] * inverse))
            out.digits[row, feature] = digit
            square += digit * digit
        out.scales[row], out.squares[row] = scale, square * scale * scale


def _multiply(_: Any, pairs: Any, rows: Any, panels: Any, panel: Any, out: Any, column: Any) -> Any:
    """`multiply(pairs, rows, panels, panel, out, column)`: a tuple of PACKET rows times a (pairs, PANEL) panel.

    The dot products go to the rows of the float32 array `out`, from that column on.
    """
    word, index = ir.IntType(32), ir.IntType(64)
    sums_kind, digits_kind = ir.VectorType(word, PANEL), ir.VectorType(ir.IntType(16), 2 * PANEL)
    evens, odds = (sums_kind(list(range(first, 2 * PANEL, 2))) for first in (0, 1))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(argument: int, indices: list[Any], count: int) -> Any:
            kind = types.UniTuple(types.int64, len(indices))
            held = values[argument], context.make_tuple(builder, kind, indices)
            return element_address(context, builder, (signature.args[argument], kind), held, count)

        def widened(packed: Any) -> Any:
            return builder.sext(builder.bitcast(packed, digits_kind), ir.VectorType(word, 2 * PANEL))

        asking = cgutils.unpack_tuple(builder, values[1])
        sums = [cgutils.alloca_once_value(builder, sums_kind(None)) for _ in asking]
        shape = context.make_array(pairs)(context, builder, values[0]).shape
        with cgutils.for_range(builder, builder.extract_value(shape, 1)) as loop:
            theirs = widened(builder.load(address(2, [values[3], loop.index, index(0)], PANEL), align=4))
            for row, total in zip(asking, sums, strict=True):
                own = builder.load(builder.bitcast(address(0, [row, loop.index], 1), word.as_pointer()))
                products = builder.mul(theirs, widened(repeated(builder, own, PANEL)))
                # LLVM makes one multiply-and-add instruction of this.
                both = builder.add(
                    *(builder.shuffle_vector(products, products, half) for half in (evens, odds))
                )
                builder.store(builder.add(builder.load(total), both), total)
        for place, total in enumerate(sums):
            singles = builder.sitofp(builder.load(total), ir.VectorType(ir.FloatType(), PANEL))
            builder.store(singles, address(4, [index(place), values[5]], PANEL), align=4)

    return types.void(pairs, types.UniTuple(types.int64, PACKET), panels, types.int64, out, types.int64), emit


multiply = intrinsic(_multiply)
