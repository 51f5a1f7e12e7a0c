"""One row of a distance matrix at a time, for the hierarchies that need every pair.

Rows and columns are padded with WIDTH spare entries, for the lanes that run past their end.
"""

import math

import numpy as np

from dbclust.algorithms.jit import kernel
from dbclust.algorithms.metrics import EUCLIDEAN, accumulate, on_sphere, true_distance
from dbclust.algorithms.neighbors.lanes import WIDTH, choose, first_lanes, lane, load, spread, store
from dbclust.algorithms.points import Floats

_TILE = 256  # positions whose sums stay in the nearest cache while the features go by


@kernel(_nrt=False)
def reduced_row(metric: int, columns: Floats, point: int, low: int, high: int, row: Floats) -> None:
    """Fill `row[: high - low]` with the reduced distances from one position to those from `low` to `high`.

    columns: (d, n + WIDTH), a feature a row.
    """
    for tile in range(low, high, _TILE):
        stop = min(tile + _TILE, high)
        for position in range(tile, stop, WIDTH):
            store(row, position - low, spread(0.0))
        for feature in range(len(columns)):
            value = spread(columns[feature, point])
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
