"""What methods may ask about neighbours, whatever structure answers. `search` chooses the structure.

A search holds its points in an order of its own, and a *position* is a place in that order: `rows[position]` is
the row of the `Points`. Groups keep their bounds, and a point's neighbours are all in its group. Arrays are by
position and distances are reduced ones, unless a docstring says otherwise. A point is its own neighbour.

No question mentions a coordinate or a node, so a graph of known pairs can answer them too: two points without
an edge are then infinitely far apart.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points

UNKNOWN = -1  # in place of a partner


class Reach(NamedTuple):
    """Neighbours are within the reduced distance `limit`.

    With a `max_gap`, the points' last column is a time, not a feature, and neighbours' times differ by at most that.
    """

    limit: float
    max_gap: float | None = None


class Neighbors(NamedTuple):
    """(n, k) arrays, nearest first. Where there are too few, the position is -1 and the distance infinite."""

    positions: Ints
    reduced: Floats


class Pairs(NamedTuple):
    points: Ints
    neighbors: Ints
    reduced: Floats


class Components(NamedTuple):
    """The state of Borůvka's algorithm: each point's component, and its least edge out of that.

    An edge's height is the greatest of its length and its ends' core distances. Edges compare by height, then
    length, then the partner's row. Arrays by position may be padded for loading into lanes.
    """

    core: Floats
    component: Ints
    partner: Ints  # negative while the edge is not known
    heights: Floats  # without a partner, a lower bound
    lengths: Floats
    upper_bounds: Floats  # by component, on the height of its least edge out


class RadiusSearch(Protocol):
    """Questions about the neighbours within one `Reach`. None lists them, so memory is linear whatever the radius."""

    rows: Ints

    def find_core(self, row_weights: Floats, min_weight: float) -> tuple[Flags, Flags]:
        """Whose neighbours weigh `min_weight`, and which of the rest have another neighbour. No weight may be 0."""

    def connect(self, core: Flags) -> Ints:
        """The `union_find` forest in which the flagged points that are neighbours have one root."""

    def attach(self, parent: Ints, wanted: Flags) -> Ints:
        """For each wanted point, its nearest neighbour in the forest, or NOISE. Other entries are not set.

        Of equally near ones it is the least by values, then by time.
        """


class NearestSearch(Protocol):
    """Questions about nearest neighbours. Of equally near points the earlier row wins.

    So a search of `distinct_points` settles ties by value. It is also the quick one, as every tie is looked at.
    Where a question takes `queries`, it is asked for those instead of the search's own points, and the answer is
    by their rows. Each group of queries searches the group of the same number.
    """

    rows: Ints
    weights: Floats
    bounds: Ints

    def k_nearest(self, k: int, limit: float = math.inf, queries: Points | None = None) -> Neighbors:
        """Up to the distance `limit`."""

    def core_distances(self, min_weight: float, limit: float = math.inf) -> Floats:
        """The least distance within which the points weigh `min_weight`; infinite past `limit`."""

    def count_inside(self, core: Floats, limit: float) -> Ints:
        """How many pairs `pairs_inside` gives for each point."""

    def pairs_inside(self, core: Floats, limit: float, counts: Ints) -> Pairs:
        """Each point's neighbours nearer than its `core` distance, and the first at that distance, up to `limit`."""

    def densities(self, gaussian: bool, radii: Floats, queries: Points | None = None) -> Floats:
        """The weight of the other points within the group's radius, or else weighted by exp(-(distance / radius)²).

        A Gaussian's radius is a true distance.
        """

    def nearest_of_lower_rank(
        self, ranks: Ints, queries: Points | None = None, query_ranks: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """The rank of the nearest point of lower rank, the lowest if several are as near, and its distance.

        Where there is none, they are -1 and the distance to the group's farthest point.
        """

    def highest_foreign(self, limits: Floats, labels: Ints, scores: Floats) -> Floats:
        """The highest score among the points of another label within the group's limit, or minus infinity."""

    def isolation(self, count: int) -> Floats:
        """For at least `count` points, in sparse places if those are known, the distance to the nearest other."""

    def edge_finder(self, components: Components) -> Callable[[int], None]:
        """One round's search, to be called with the number of components that are left.

        It finds the edge of each point that lacks one and may hold its component's least, or else raises the
        point's lower bound above the component's upper bound.
        """
