"""One row of a distance matrix at a time, for the hierarchies that need every pair.

Rows and columns are padded with WIDTH spare entries, for the lanes that run past their end.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EUCLIDEAN, accumulate, on_sphere, true_distance
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.simd.lanes import WIDTH, choose, first_lanes, lane, load, spread, store

SMALL = 128  # a set of so few points gets its whole tree from one compiled call
WIDE = 96  # with more features, reading them for each row costs more than measuring all pairs ahead

_TILE = 256  # positions whose sums stay in the nearest cache while the features go by
_LARGEST_MATRIX = 1 << 32
_WORK_A_CALL = 1 << 31


class Distances(NamedTuple):
    """Points at positions. To move a point, move its column.

    columns: its number, then its features, unless the matrix has made them needless.
    matrix: all reduced distances by number, or empty. It changes the speed, and no bit of any result.
    """

    columns: Floats
    matrix: Floats
    metric: int

    @classmethod
    def of(cls, points: Points) -> "Distances":
        count, width = points.values.shape
        room = min(_LARGEST_MATRIX, runtime.current_job().memory_budget // 2)
        ahead = width > WIDE and len(points.bounds) == 2 and 8 * count * count <= room
        columns = np.zeros((1 if ahead else 1 + width, count + WIDTH))
        columns[0] = np.arange(count + WIDTH)
        if ahead:
            return cls(columns, _all_pairs(points), points.metric)
        columns[1:, :count] = points.values.T
        return cls(columns, np.empty((0, 0)), points.metric)


def small_sets_a_call(points: Points) -> int:
    return max(1, (1 << 24) // (int(np.diff(points.bounds).max()) ** 2 * (points.values.shape[1] + 32)))


@kernel(_nrt=False)
def reduced_row(distances: Distances, origin: int, low: int, high: int, row: Floats) -> None:
    """Fill `row[: high - low]` with the reduced distances from one position to those from `low` to `high`."""
    columns, matrix, metric = distances
    if len(matrix):
        known, numbers = matrix[int(columns[0, origin])], columns[0, low:high]
        for place in range(high - low):
            row[place] = known[int(numbers[place])]
        return
    for tile in range(low, high, _TILE):
        stop = min(tile + _TILE, high)
        for position in range(tile, stop, WIDTH):
            store(row, position - low, spread(0.0))
        for feature in range(1, len(columns)):
            value = spread(columns[feature, origin])
            for position in range(tile, stop, WIDTH):
                difference = load(columns, (feature, position)) - value
                store(row, position - low, accumulate(metric, load(row, position - low), difference))


@kernel(_nrt=False)
def make_true(metric: int, row: Floats, count: int) -> None:
    """Turn the first `count` reduced distances into true ones."""
    if metric == EUCLIDEAN:  # apart, so that it is vectorised
        for place in range(count):
            row[place] = math.sqrt(row[place])
    elif on_sphere(metric):
        for place in range(count):
            row[place] = true_distance(metric, row[place])


@kernel(_nrt=False)
def first_least(row: Floats, ranks: Floats, count: int) -> int:
    """The lowest rank among the least of the first `count` entries."""
    least = rank = spread(np.inf)
    for place in range(0, count, WIDTH):
        values = load(row, place)
        if values <= least:  # seldom, so the loop runs at the speed of its loads
            ranked = load(ranks, place)
            better = ((values < least) | ((values == least) & (ranked < rank))) & first_lanes(count - place)
            least, rank = choose(better, values, least), choose(better, ranked, rank)
    best = 0
    for index in range(1, WIDTH):
        if (lane(least, index), lane(rank, index)) < (lane(least, best), lane(rank, best)):
            best = index
    return int(lane(rank, best))


def _all_pairs(points: Points) -> Floats:
    count, width = points.values.shape
    padded = np.pad(points.values, ((0, -count % WIDTH), (0, 0)))
    panels = padded.reshape(-1, WIDTH, width).transpose(0, 2, 1).copy()
    matrix = np.empty((len(padded), len(padded)))
    chunk = max(1, min(8, _WORK_A_CALL // (WIDTH * count * width)))
    runtime.run_chunks(_fill_pairs, len(panels), panels, points.metric, matrix, chunk=chunk, name="measuring")
    return matrix


@kernel(_nrt=False)
def _fill_pairs(start: int, stop: int, panels: Floats, metric: int, matrix: Floats) -> None:
    """These panels of eight points against the earlier ones, four points at a time to share each load."""
    for other in range(stop):
        for panel in range(max(start, other), stop):
            for i in range(0, WIDTH, 4):
                a = b = c = d = spread(0.0)
                for feature in range(panels.shape[1]):
                    values = load(panels, (panel, feature, 0))
                    a = accumulate(metric, a, values - spread(panels[other, feature, i]))
                    b = accumulate(metric, b, values - spread(panels[other, feature, i + 1]))
                    c = accumulate(metric, c, values - spread(panels[other, feature, i + 2]))
                    d = accumulate(metric, d, values - spread(panels[other, feature, i + 3]))
                row, column = other * WIDTH + i, panel * WIDTH
                store(matrix, (row, column), a)
                store(matrix, (row + 1, column), b)
                store(matrix, (row + 2, column), c)
                store(matrix, (row + 3, column), d)
            for row in range(panel * WIDTH, (panel + 1) * WIDTH):
                for column in range(other * WIDTH, (other + 1) * WIDTH):
                    matrix[row, column] = matrix[column, row]
