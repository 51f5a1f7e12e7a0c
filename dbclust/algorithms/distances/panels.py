"""Distances from a row to eight centres at once. They equal `metrics.reduced_distance` to the last bit."""

import numpy as np

from dbclust.algorithms.distances.metrics import EUCLIDEAN, MANHATTAN, is_squared, reduced_distance
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.simd.lane_math import smallest, sum_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, Lanes, choose, lane, load, lowest_lane, spread

# Rounding in distances and in the bounds made from them stays far below this share.
MARGIN = 1e-9


@kernel(inline="always")
def panel_count(centers: int) -> int:
    return (centers + WIDTH - 1) // WIDTH


def to_panels(centers: Floats) -> Floats:
    """(panels, d, 8). A lane without a centre is infinitely far away."""
    panels = np.empty((-(-len(centers) // WIDTH), centers.shape[1], WIDTH))
    fill_panels(panels, centers)
    return panels


@kernel(_nrt=False)
def fill_panels(panels: Floats, centers: Floats) -> None:
    for slot in range(panel_count(len(centers)) * WIDTH):
        for feature in range(centers.shape[1]):
            value = centers[slot, feature] if slot < len(centers) else np.inf
            panels[slot // WIDTH, feature, slot % WIDTH] = value


@inner_kernel
def put_in_panel(panels: Floats, slot: int, values: Floats, row: int) -> None:
    for feature in range(values.shape[1]):
        panels[slot // WIDTH, feature, slot % WIDTH] = values[row, feature]


@inner_kernel
def panel_squares(values: Floats, row: int, panels: Floats, panel: int) -> Lanes:
    """Squared euclidean distances."""
    if values.shape[1] == 2:  # the loop would cost more than its two iterations
        x = spread(values[np.uint64(row), 0]) - load(panels, (panel, 0, 0))
        y = spread(values[np.uint64(row), 1]) - load(panels, (panel, 1, 0))
        return x * x + y * y
    reduced = spread(0.0)
    for feature in range(values.shape[1]):
        difference = spread(values[np.uint64(row), feature]) - load(panels, (panel, feature, 0))
        reduced = reduced + difference * difference
    return reduced


@inner_kernel
def panel_distances(metric: int, values: Floats, row: int, panels: Floats, panel: int) -> Lanes:
    """Reduced distances under any metric."""
    if is_squared(metric):
        return panel_squares(values, row, panels, panel)
    reduced = spread(0.0)
    for feature in range(values.shape[1]):
        difference = spread(values[np.uint64(row), feature]) - load(panels, (panel, feature, 0))
        reduced = reduced + abs(difference) if metric == MANHATTAN else max(reduced, abs(difference))
    return reduced


@inner_kernel
def quick_square(values: Floats, row: int, centers: Floats, center: int) -> float:
    """A squared distance summed in lanes. It may differ from the reduced distance, by far less than MARGIN."""
    width = values.shape[1]
    in_lanes, lanes = width // WIDTH * WIDTH, spread(0.0)
    for feature in range(0, in_lanes, WIDTH):
        difference = load(values, (row, feature)) - load(centers, (center, feature))
        lanes = lanes + difference * difference
    square = sum_of(lanes) if in_lanes else 0.0
    for feature in range(np.uint64(in_lanes), np.uint64(width)):
        square += (values[np.uint64(row), feature] - centers[np.uint64(center), feature]) ** 2
    return float(square)


@kernel(_nrt=False)
def is_nearer(values: Floats, row: int, centers: Floats, center: int, other: int) -> bool:
    """Whether the row prefers `center` to `other`, by euclidean distance and then by their values."""
    reduced = reduced_distance(plain_int(EUCLIDEAN), values, row, centers, center)
    to_other = reduced_distance(plain_int(EUCLIDEAN), values, row, centers, other)
    if reduced != to_other:
        return reduced < to_other
    order = compare_rows(centers, center, other)
    return order < 0 or (order == 0 and center < other)


Ranking = tuple[Lanes, Lanes, Lanes]  # for each lane: the least distance, the next, the panel of the least


@inner_kernel
def start_ranking(reduced: Lanes) -> Ranking:
    return reduced, spread(np.inf), spread(0.0)


@inner_kernel
def rank(ranking: Ranking, reduced: Lanes, panel: int) -> Ranking:
    best, second, best_panel = ranking
    best_panel = choose(reduced < best, spread(float(panel)), best_panel)
    return min(best, reduced), min(second, max(best, reduced)), best_panel


@inner_kernel
def leaders(ranking: Ranking) -> tuple[int, float, float]:
    """The nearest centre's slot, its reduced distance, and the runner-up's."""
    best, second, best_panel = ranking
    least = smallest(best)
    place = lowest_lane(best == spread(least))
    return int(lane(best_panel, place)) * WIDTH + place, least, smallest(choose(1 << place, second, best))


@inner_kernel
def scan_panels(
    metric: int, values: Floats, row: int, panels: Floats, first: int, count: int
) -> tuple[int, float, float]:
    """`leaders` among `count` panels, with slots counted from panel `first`."""
    ranking = start_ranking(panel_distances(metric, values, row, panels, first))
    for panel in range(1, count):
        ranking = rank(ranking, panel_distances(metric, values, row, panels, first + panel), panel)
    return leaders(ranking)
