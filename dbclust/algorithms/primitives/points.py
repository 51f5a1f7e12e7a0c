"""What a method is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Labels = NDArray[np.int32]
Flags = NDArray[np.bool_]

NOISE = -1


class Points(NamedTuple):
    """Rows ready to cluster. The arrays are C-contiguous and writable, and a method leaves them unchanged.

    values: (n, d), finite and scaled. Under cosine and haversine, unit vectors.
    weights: (n,), none negative, on a binary grid so coarse that every sum of them is exact.
    metric: a code from `metrics`.
    bounds: group g is the rows `bounds[g]:bounds[g + 1]`. Every group has some weight.
    """

    values: Floats
    weights: Floats
    metric: int
    bounds: Ints

    @classmethod
    def of(cls, values: Any, weights: Any = None, metric: int = 0) -> "Points":
        """One group."""
        values = np.ascontiguousarray(values, np.float64)
        weights = np.ones(len(values)) if weights is None else np.ascontiguousarray(weights, np.float64)
        return cls(values, weights, metric, np.array([0, len(values)], np.int64))

    def group(self, index: int) -> "Points":
        rows = slice(self.bounds[index], self.bounds[index + 1])
        return Points.of(self.values[rows], self.weights[rows], self.metric)


@dataclass(frozen=True)
class Clustering:
    """A method's answer, one entry a point.

    labels: NOISE, or a number from 0 to under the group's row count. The caller renumbers them by size.
    columns: the method's added columns by declared name. NaN is NULL; a choice is its position.
    numbered: the labels are final, as those along an order or from a stored model are.
    """

    labels: Labels
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    numbered: bool = False
