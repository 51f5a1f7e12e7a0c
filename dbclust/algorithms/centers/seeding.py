"""First centres, drawn from distinct rows in value order. Every group uses the same random numbers."""

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.centers.nearest import Nearest
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import is_squared
from dbclust.algorithms.distances.panels import panel_distances, put_in_panel
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import TASK_WORK, group_starts, per_row, run_groups, sizes_of
from dbclust.algorithms.primitives.simd.lane_math import smallest
from dbclust.algorithms.primitives.simd.lanes import WIDTH, lane, lowest_lane, spread
from dbclust.algorithms.primitives.sums import sum_by_label

Random = np.random.Generator

_FEW_FEATURES = 6


def random_rows(points: Points, k: int, random: Random) -> Floats:
    """(groups, k, d): rows drawn by weight, without replacement."""
    sizes = sizes_of(points.bounds)
    chosen = np.empty((len(sizes), k), np.int64)
    run_groups(_first_to_arrive, sizes * 16, points, random.exponential(size=sizes.max()), chosen)
    rows: Floats = points.values[chosen]
    return rows


@kernel(_nrt=False)
def _first_to_arrive(first: int, last: int, points: Points, waits: Floats, chosen: Ints) -> None:
    """The rows with the least exponential random number over their weight (Efraimidis and Spirakis, 2006)."""
    weights, k = points.weights, chosen.shape[1]
    for group in range(first, last):
        start, earliest = points.bounds[group], chosen[group]
        for row in range(start, points.bounds[group + 1]):
            place, arrival = min(row - start, k), waits[row - start] / weights[row]
            while place and arrival * weights[earliest[place - 1]] < waits[earliest[place - 1] - start]:
                if place < k:
                    earliest[place] = earliest[place - 1]
                place -= 1
            if place < k:
                earliest[place] = row


def random_partition(points: Points, k: int, random: Random) -> Floats:
    """(groups, k, d): the means of the rows dealt at random into k parts."""
    groups = len(points.bounds) - 1
    places = np.arange(len(points.values)) - group_starts(points.bounds)
    order = np.lexsort((random.random(places.max() + 1)[places], per_row(np.arange(groups), points.bounds)))
    labels = np.empty(len(order), np.int32)
    labels[order] = places % k + per_row(np.arange(groups) * k, points.bounds)
    members = points.values[order[points.bounds[:-1, None] + np.arange(k)].ravel()]
    sums = sum_by_label(points.values, points.weights, labels, groups * k)
    return means_of(sums, points.metric, members).reshape(groups, k, -1)


def plus_plus(points: Points, k: int, random: Random) -> Floats:
    """(groups, k, d): greedy k-means++ (Arthur and Vassilvitskii, 2007), the best of eight draws a centre."""
    none = np.empty((len(points.bounds) - 1, 0, points.values.shape[1]))
    count = len(points.values)
    return add_centers(
        points, none, Nearest(np.zeros(count, np.int32), np.full(count, np.inf), np.empty(0)), k, random
    )


def add_centers(points: Points, centers: Floats, nearest: Nearest, extra: int, random: Random) -> Floats:
    """Go on with k-means++ from `centers`, (groups, k, d), whose rows are `nearest`."""
    groups, k, width = centers.shape
    grown = np.empty((groups, k + extra, width))
    grown[:, :k] = centers
    nearest = Nearest(nearest.labels.copy(), nearest.first.copy(), nearest.second)
    draws = np.sort(random.random((k + extra, WIDTH)))
    sizes = sizes_of(points.bounds)
    largest = int(sizes.max())
    work = sizes * (width + 4) * WIDTH
    step = max(1, 8 * TASK_WORK // int(work.max()))

    def add(first: int, last: int, placed: int, wanted: int) -> None:
        room = (
            np.empty((1, width, WIDTH)),
            np.empty(largest),
            np.empty(largest, np.uint8),
            np.empty(k + extra),
        )
        _add_centers(first, last, points, grown, placed, wanted, nearest, draws, *room)

    for placed in range(k, k + extra, step):
        wanted = min(placed + step, k + extra)
        run_groups(add, work * (wanted - placed), placed, wanted)
    return grown


@kernel(_nrt=False)
def _add_centers(
    first: int,
    last: int,
    points: Points,
    centers: Floats,
    placed: int,
    wanted: int,
    nearest: Nearest,
    draws: Floats,
    panel: Floats,
    chances: Floats,
    wins: NDArray[np.uint8],
    safe: Floats,
) -> None:
    metric, only = points.metric, plain_int(0)
    halving = 0.25 if is_squared(metric) else 0.5
    for group in range(first, last):
        start, stop = points.bounds[group], points.bounds[group + 1]
        values, weights = points.values[start:stop], points.weights[start:stop]
        labels, distances = nearest.labels[start:stop], nearest.first[start:stop]
        for center in range(placed, wanted):
            _draw_candidates(values, weights, distances, draws[center], center == 0, chances, panel)
            # No candidate can win a row that is under half way to it from the row's own centre.
            safe[0] = 0.0
            for other in range(center):
                safe[other] = smallest(panel_distances(metric, centers[group], other, panel, only)) * halving
            errors = spread(0.0)
            for row in range(len(values)):
                trial = held = spread(distances[row])
                # With few features, a distance costs less than a wrong guess at this branch.
                if values.shape[1] <= _FEW_FEATURES or distances[row] > safe[np.uint64(labels[row])]:
                    trial = min(held, panel_distances(metric, values, row, panel, only))
                wins[row] = trial < held
                errors = errors + trial * spread(weights[row])
            best = lowest_lane(errors == spread(smallest(errors))) % WIDTH
            for feature in range(values.shape[1]):
                centers[group, center, feature] = panel[0, feature, best]
            for row in range(len(values)):
                if wins[row] >> best & 1:
                    labels[row], distances[row] = (
                        center,
                        lane(panel_distances(metric, values, row, panel, only), best),
                    )


@inner_kernel
def _draw_candidates(
    values: Floats,
    weights: Floats,
    distances: Floats,
    draws: Floats,
    is_first: bool,
    chances: Floats,
    panel: Floats,
) -> None:
    """A row's chance is its weight times its distance. The first centre gets one draw."""
    total = 0.0
    for row in range(len(values)):
        total = chances[row] = total + weights[row] * (1.0 if is_first else distances[row])
    for slot in range(WIDTH):
        target, low, count = total * (draws[0] * 2**20 % 1 if is_first else draws[slot]), 0, len(values)
        while count > 1:
            half = count // 2
            low, count = low + half * (chances[np.uint64(low + half - 1)] <= target), count - half
        put_in_panel(panel, slot, values, low)
