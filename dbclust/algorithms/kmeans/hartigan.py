"""Hartigan's method (1975): move one row at a time, allowing for how both means would shift.

Where clusters have few rows, it leaves many of the poor optima that Lloyd's rounds stop in.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.distances.panels import fill_panels, panel_squares, scan_panels, to_panels
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import run_groups, sizes_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, lane, lowest_lane, spread

_MOST_PASSES = 20
_LEAST_GAIN = 2e-4


class _Partition(NamedTuple):
    panels: Floats
    weights: Floats
    labels: Ints


def hartigan(points: Points, start: Floats) -> Floats:
    """Better centres, (groups, k, d), for small groups of rows in value order."""
    centers, sizes = start.copy(), sizes_of(points.bounds)
    _, k, width = centers.shape

    def improve(first: int, last: int) -> None:
        room = _Partition(to_panels(centers[first]), np.empty(k), np.empty(sizes[first:last].max(), np.int64))
        _improve_groups(first, last, points, centers, room)

    run_groups(improve, sizes * (k * width + 32) * 4)
    return centers


@kernel(_nrt=False)
def _improve_groups(first: int, last: int, points: Points, centers: Floats, clusters: _Partition) -> None:
    panels, totals, labels = clusters
    for group in range(first, last):
        start, stop, own = points.bounds[group], points.bounds[group + 1], centers[group]
        values, weights = points.values[start:stop], points.weights[start:stop]
        fill_panels(panels, own)
        for center in range(len(own)):
            totals[center] = 0.0
        for row in range(len(values)):
            labels[row] = scan_panels(plain_int(EUCLIDEAN), values, row, panels, plain_int(0), len(panels))[0]
            totals[labels[row]] += weights[row]
        for row in range(len(values)):
            center = labels[row]
            share = weights[row] / totals[center]
            for feature in range(values.shape[1]):
                offset = values[row, feature] - own[center, feature]
                panels[center // WIDTH, feature, center % WIDTH] += share * offset
        for _ in range(_MOST_PASSES):
            if not _move_rows(values, weights, clusters):
                break
        for center in range(len(own)):
            for feature in range(values.shape[1]):
                own[center, feature] = panels[center // WIDTH, feature, center % WIDTH]


@inner_kernel
def _move_rows(values: Floats, weights: Floats, clusters: _Partition) -> bool:
    """One pass. Returns whether it gained enough to make another."""
    panels, totals, labels = clusters
    error, gain, lightest = 0.0, 0.0, np.inf
    for center in range(len(totals)):
        lightest = min(lightest, totals[center])
    for row in range(len(values)):
        old, weight = labels[row], weights[row]
        rest = totals[old] - weight
        if rest <= 0:
            continue
        squares = panel_squares(values, row, panels, old // WIDTH)
        square = lane(squares, old % WIDTH)
        error += weight * square
        new = old
        cost = saving = square * (totals[old] / rest)
        # Joining the lightest cluster costs the least for a given distance.
        reach = spread(min(saving * (1 + weight / lightest), 1e308))
        for panel in range(len(panels)):
            if len(panels) > 1:
                squares = panel_squares(values, row, panels, panel)
            rivals = (squares < reach) & ~((panel == old // WIDTH) << (old % WIDTH))
            while rivals:
                center = panel * WIDTH + lowest_lane(rivals)
                joining = lane(squares, center % WIDTH) * (totals[center] / (totals[center] + weight))
                if joining < cost:
                    new, cost = center, joining
                rivals &= rivals - 1
        if new != old:
            gain += weight * (saving - cost)
            labels[row], lightest = new, min(lightest, rest)
            _shift(clusters, old, values, row, -weight)
            _shift(clusters, new, values, row, weight)
    return gain > _LEAST_GAIN * error


@inner_kernel
def _shift(clusters: _Partition, center: int, values: Floats, row: int, weight: float) -> None:
    clusters.weights[center] += weight
    share, mean = weight / clusters.weights[center], clusters.panels[center // WIDTH, :, center % WIDTH]
    for feature in range(values.shape[1]):
        mean[feature] += share * (values[row, feature] - mean[feature])
