"""One group's mutual-reachability tree, within its approximate neighbour graph."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.graph import approximate_graph
from dbclust.algorithms.primitives.merge_tree import Edges, components
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.spanning.over_pairs import graph_neighborhoods
from dbclust.algorithms.spanning.rounds import Neighborhoods, reachability_forest, spanning_tree

_LEAST_NEIGHBORS = 15


def approximate_tree(points: Points, min_pts: int, listed: int) -> tuple[Neighborhoods, Edges] | None:
    """None where an exact search suits the points better. No edge is lower than it truly is."""
    graph = approximate_graph(points, _LEAST_NEIGHBORS, min_pts)
    if graph is None:
        return None
    around = graph_neighborhoods(points, graph, min_pts, listed=listed)
    forest = reachability_forest(around)
    runtime.checkpoint()
    # Parts so far apart that no row found another's cells are joined through one row of each.
    roots = np.unique(components(forest, len(points.values))).astype(np.int64)
    if len(roots) == 1:
        return around, forest
    links = spanning_tree(Points.of(points.values[roots], metric=points.metric))
    first, second = roots[links.first], roots[links.second]
    joining = Edges(
        first, second, np.maximum.reduce([links.heights, around.core[first], around.core[second]])
    )
    return around, Edges._make(map(np.concatenate, zip(forest, joining, strict=True)))
