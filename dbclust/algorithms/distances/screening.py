"""Float32 lower bounds on squared euclidean distances, which rule pairs out before float64 measures the rest.

Points are measured from a nearby origin, in a unit that suits them. Then |a - b|² = |a|² + |b|² - 2 a·b, and
shrinking the two squared lengths by `error_margin` covers all rounding, in any order of summation. So a bound
holds on every processor and with every BLAS, and no result depends on its last bits.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from dbclust.algorithms.primitives.blas import product
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.simd.lanes import SINGLES
from dbclust.algorithms.primitives.simd.singles import Singles

ROUNDING = 2.0**-23

# Squares, in the chosen unit. Under the first they may have underflowed. Past the second they may overflow.
TINY = 1e-30
HUGE = 1e28

_FARTHEST = 1e12  # clamping a coordinate there keeps float32 from overflowing, and only brings points closer


def error_margin(width: int) -> float:
    """The most that rounding adds to |a|² + |b|² - 2 a·b in float32, as a share of |a|² + |b|²."""
    return (width + 8) * ROUNDING * (1 + width * ROUNDING)


def scale_for(length: float) -> float:
    """The factor that makes a length 1, held to where a bound neither underflows nor overflows in float64."""
    return 1 / min(max(length, 1e-130), 1e130)


register_jitable(error_margin)
register_jitable(scale_for)


class Frame(NamedTuple):
    """Coordinates `(value - origin) * scale`. `left(a) · right(b)` is (a, |a|², 1) · (-2b, 1, |b|²)."""

    origin: Floats
    scale: float

    @property
    def unit(self) -> float:
        """The reduced distance that a bound of 1 stands for."""
        return 1 / (self.scale * self.scale)

    def left(self, values: Floats, rows: Ints) -> Singles:
        factor = np.empty((len(rows), values.shape[1] + 2), np.float32)
        _fill_factor(values, rows, self.origin, self.scale, False, factor)
        return factor

    def right(self, values: Floats, rows: Ints) -> Singles:
        """Padded with zeros, so that each row of a product can be loaded into lanes."""
        factor = np.zeros((len(rows) + -len(rows) % SINGLES, values.shape[1] + 2), np.float32)
        _fill_factor(values, rows, self.origin, self.scale, True, factor)
        return factor


def lower_bounds(left: Singles, right: Singles) -> Singles:
    """Entry (a, b) is at most the squared distance between those rows of a frame's factors, in its unit."""
    return product(left, right.T)


@kernel(_nrt=False, fastmath={"reassoc"})  # the margin allows for any order
def _fill_factor(
    values: Floats, rows: Ints, origin: Floats, scale: float, is_right: bool, out: Singles
) -> None:
    width = values.shape[1]
    factor, shrink = -2.0 if is_right else 1.0, 1 - error_margin(width)
    for index in range(len(rows)):
        row, square = np.uint64(rows[index]), 0.0
        for feature in range(width):
            value = (values[row, feature] - origin[feature]) * scale
            value = value if value < _FARTHEST else _FARTHEST
            value = value if value > -_FARTHEST else -_FARTHEST
            out[index, feature] = value * factor
            square += value * value
        out[index, width + is_right] = square * shrink - TINY
        out[index, width + 1 - is_right] = 1
