"""Priority samples (Duffield, Lund and Thorup, 2007) of many groups at once, drawn by the rows' values."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers.sampling import random_keys
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, sizes_of
from dbclust.algorithms.primitives.sorting import value_order


class Drawn(NamedTuple):
    """rows: rising. weights: each row's own, and that of the rows it stands for. bounds: of the groups."""

    rows: Ints
    weights: Floats
    bounds: Ints

    def points(self, source: Points) -> Points:
        return Points(source.values.take(self.rows, axis=0), self.weights, source.metric, self.bounds)


def draw_rows(points: Points, sizes: Ints, seed: int) -> Drawn:
    """At most `sizes[g]` rows of each group. The points are distinct and have weight; a heavy one is sure."""
    counts = sizes_of(points.bounds)
    is_cut = counts > sizes
    if not is_cut.any():
        return Drawn(np.arange(len(points.values)), points.weights, points.bounds)
    priorities = random_keys(points, seed) / points.weights
    order = value_order(priorities[:, None], points.bounds)
    rows = np.sort(order[places_in_group(points.bounds) < per_row(sizes, points.bounds)])
    bounds = bounds_of(np.minimum(counts, sizes))
    least_weights = np.zeros(len(counts))
    least_weights[is_cut] = 1 / priorities[order[(points.bounds[:-1] + sizes)[is_cut]]]
    return Drawn(rows, np.maximum(points.weights[rows], per_row(least_weights, bounds)), bounds)
