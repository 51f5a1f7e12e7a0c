"""About how many pairs OPTICS will list, from a thinned copy of the points, so that a refusal comes at once."""

import math

import numpy as np

from dbclust.algorithms.neighbors.search import nearest_search
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import per_row, subset

_NEIGHBORS = 32  # of a point in the thinned copy, inside its core distance


def estimate_pairs(points: Points, min_pts: int, limit: float) -> int:
    """It errs low, by about a tenth, and is 0 where thinning would save little. The points all have weight.

    `min_pts` pairs for each point would be too many: `limit` cuts them short, and rows that tie at the core
    distance are not listed. So rows are drawn in proportion to their weight, and weigh as many as they stand for.
    """
    step, mean = min_pts / _NEIGHBORS, float(points.weights.mean())
    if step < 2 * mean:
        return 0
    chances = np.minimum(np.maximum(points.weights, mean) / step, 1)
    is_drawn = np.random.default_rng(0).random(len(chances)) < chances
    if math.isinf(limit):  # a group without a core point lists nothing, though its sample may weigh enough
        is_drawn &= per_row(np.add.reduceat(points.weights, points.bounds[:-1]) >= min_pts, points.bounds)
    if not is_drawn.any():
        return 0
    thinned, rows = subset(points._replace(weights=points.weights / chances), is_drawn)
    search = nearest_search(thinned._replace(bounds=np.unique(thinned.bounds)))
    others = search.count_inside(search.core_distances(min_pts, limit), limit) - 2  # not itself, nor the last
    stands_for = 1 / chances[rows[search.rows]]
    return int((np.maximum(others, 0) * stands_for).sum() * stands_for.mean())
