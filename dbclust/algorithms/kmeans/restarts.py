"""Eight runs of k-means at once, one to a lane, for the few centres that can lie in wholly different ways.

Each run is k-means++ (Arthur and Vassilvitskii, 2007) and a few of Lloyd's rounds. Nothing branches on a row,
so the eight cost about as much as two runs made one at a time.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.panels import panel_squares
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import run_groups, sizes_of
from dbclust.algorithms.primitives.simd.lane_math import quotient, smallest
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    Lanes,
    choose,
    lane,
    load,
    lowest_lane,
    spread,
    store,
)

_MOST_ROUNDS = 8
_LEAST_GAIN = 0.02
_BY_WEIGHT_ALONE = 0b11000000  # these runs ignore distance in their draws, which remote rows would win


class _Restarts(NamedTuple):
    """The last axis is the run. centers: (k, d, 8). The others have a row for each of the group's."""

    centers: Floats
    distances: Floats
    labels: Floats
    chances: Floats  # added up along the rows


def best_of_eight(points: Points, k: int, random: np.random.Generator) -> Floats:
    """(groups, k, d): each group's best run, from distinct rows in value order."""
    sizes, width = sizes_of(points.bounds), points.values.shape[1]
    centers = np.empty((len(sizes), k, width))
    draws = random.random((k, WIDTH))
    draws[0] = (np.arange(WIDTH) + draws[0]) / WIDTH  # the runs begin in different parts

    def run(first: int, last: int) -> None:
        rows = np.empty((3, sizes[first:last].max(), WIDTH))
        _run_groups(first, last, points, draws, _Restarts(np.empty((k, width, WIDTH)), *rows), centers)

    run_groups(run, sizes * k * (width + 2) * _MOST_ROUNDS)
    return centers


@kernel(_nrt=False)
def _run_groups(
    first: int, last: int, points: Points, draws: Floats, runs: _Restarts, centers: Floats
) -> None:
    for group in range(first, last):
        start, stop = points.bounds[group], points.bounds[group + 1]
        values, weights = points.values[start:stop], points.weights[start:stop]
        errors = spread(np.inf)
        for center in range(len(draws)):
            _draw_center(values, weights, runs, center, load(draws, (center, 0)))
            errors = _offer(values, weights, runs, center)
        for _ in range(_MOST_ROUNDS):
            for center in range(len(draws)):
                _move_to_mean(values, weights, runs, center)
            before = errors
            for center in range(len(draws)):
                errors = _offer(values, weights, runs, center)
            # A run that at its pace would take long to catch up is not waited for.
            hoped = errors - (before - errors) * spread(2.0)
            if not hoped < spread(smallest(errors) * (1 - _LEAST_GAIN)):
                break
        best = lowest_lane(errors == spread(smallest(errors))) % WIDTH
        for center in range(len(draws)):
            for feature in range(values.shape[1]):
                centers[group, center, feature] = runs.centers[center, feature, best]


@inner_kernel
def _draw_center(values: Floats, weights: Floats, runs: _Restarts, center: int, draws: Lanes) -> None:
    """A row's chance is its weight times its squared distance from the centres before this one."""
    passed = chosen = zero = spread(0.0)
    one = spread(1.0)
    for row in range(len(values)):
        distance = load(runs.distances, (row, 0)) if center else one
        passed = passed + spread(weights[row]) * choose(_BY_WEIGHT_ALONE & (zero < distance), one, distance)
        store(runs.chances, (row, 0), passed)
    for row in range(len(values) - 1):
        chosen = chosen + choose(load(runs.chances, (row, 0)) <= passed * draws, one, zero)
    for run in range(WIDTH):
        for feature in range(values.shape[1]):
            runs.centers[center, feature, run] = values[int(lane(chosen, run)), feature]


@inner_kernel
def _offer(values: Floats, weights: Floats, runs: _Restarts, center: int) -> Lanes:
    """Rows that are nearer to this centre than to those before it join it. Returns the squared errors."""
    errors, label = spread(0.0), spread(float(center))
    for row in range(len(values)):
        distance, nearest = panel_squares(values, row, runs.centers, center), label
        if center:
            held = load(runs.distances, (row, 0))
            distance, nearest = (
                min(distance, held),
                choose(distance < held, label, load(runs.labels, (row, 0))),
            )
        store(runs.distances, (row, 0), distance)
        store(runs.labels, (row, 0), nearest)
        errors = errors + distance * spread(weights[row])
    return errors


@inner_kernel
def _move_to_mean(values: Floats, weights: Floats, runs: _Restarts, center: int) -> None:
    """Rows are summed as offsets from the centre, so that large values lose nothing; two features a pass."""
    zero, label = spread(0.0), spread(float(center))
    for first in range(0, values.shape[1], 2):
        second = min(first + 1, values.shape[1] - 1)
        x, y = load(runs.centers, (center, first, 0)), load(runs.centers, (center, second, 0))
        total = x_sum = y_sum = zero
        for row in range(len(values)):
            weight = choose(load(runs.labels, (row, 0)) == label, spread(weights[row]), zero)
            total = total + weight
            x_sum = x_sum + weight * (spread(values[row, first]) - x)
            y_sum = y_sum + weight * (spread(values[row, second]) - y)
        store(runs.centers, (center, first, 0), choose(zero < total, x + quotient(x_sum, total), x))
        store(runs.centers, (center, second, 0), choose(zero < total, y + quotient(y_sum, total), y))
