"""Each row's nearest centre. Of centres equally near, the smallest by value wins, whatever their order."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.screen import (
    BATCH,
    Screen,
    aim,
    rows_per_screen,
    screen_rows,
    take_centers,
    take_roots,
)
from dbclust.algorithms.distances.metrics import (
    EUCLIDEAN,
    accumulate,
    is_squared,
    reduced_distance,
    true_distance,
)
from dbclust.algorithms.distances.panels import fill_panels, panel_count, scan_panels, to_panels
from dbclust.algorithms.neighbors.queries import nearest_among
from dbclust.algorithms.primitives.comparison import compare_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, rows_per_task, sizes_of

# With more centres than this, in up to three dimensions, a k-d tree finds the nearest sooner.
_MOST_TO_SCAN = 1024
_LEAST_WIDTH_BY_FOURS = 32


class Nearest(NamedTuple):
    """For each row: its centre, and the reduced distances to that one and to the next nearest."""

    labels: Labels
    first: Floats
    second: Floats


def label_rows(points: Points, centers: Centers) -> Clustering:
    """Rows with their nearest centres: the last step of a fit, and all of a prediction."""
    return with_distances(points, centers, nearest_labels(points, centers))


def needs_tree(k: int, width: int) -> bool:
    return k > _MOST_TO_SCAN << max(0, width - 3)


def nearest_labels(points: Points, centers: Centers) -> Labels:
    if len(points.bounds) == 2 and needs_tree(*centers.values.shape):
        return nearest_among(Points.of(centers.values, metric=points.metric), points).rows.astype(np.int32)
    if not is_squared(points.metric):
        return nearest_centers(points, centers).labels
    labels = np.empty(len(points.values), np.int32)
    _screen(points, centers, labels, np.empty(0))
    return labels


def nearest_leads(points: Points, centers: Centers) -> tuple[Labels, Floats]:
    """Labels by euclidean distance, and at most how much farther each row is from any other centre."""
    labels, leads = np.empty(len(points.values), np.int32), np.empty(len(points.values))
    _screen(points, centers, labels, leads)
    return labels, leads


def _screen(points: Points, centers: Centers, labels: Labels, leads: Floats) -> None:
    (count, width), k = points.values.shape, int(sizes_of(centers.bounds).max())

    def screen(start: int, stop: int) -> None:
        _screen_groups(start, stop, points, centers, Screen.empty(k, width), labels, leads)

    runtime.run_chunks(screen, count, chunk=rows_per_screen(count, k, width), name="assigning")


@kernel(_nrt=False)
def _screen_groups(
    start: int, stop: int, points: Points, centers: Centers, screen: Screen, labels: Labels, leads: Floats
) -> None:
    values, bounds = points.values, points.bounds
    for group in range(group_of(bounds, start), group_of(bounds, stop - 1) + 1):
        own = centers.values[centers.bounds[group] : centers.bounds[group + 1]]
        first, last = max(start, bounds[group]), min(stop, bounds[group + 1])
        if first == last:
            continue
        aim(screen, values, first, last, own)
        take_centers(screen, own)
        for batch in range(first, last, BATCH):
            count, found, lead = min(BATCH, last - batch), labels[batch:], leads[batch:]
            for place in range(count):
                screen.listed[place] = batch + place
            screen_rows(screen, values, own, count)
            for place in range(count):
                found[place] = screen.labels[place]
            take_roots(screen, min(count, len(lead)))
            for place in range(min(count, len(lead))):
                lead[place] = (np.float64(screen.lower[place]) - screen.upper[place]) / screen.scale[0]


def with_distances(points: Points, centers: Centers, labels: Labels) -> Clustering:
    return Clustering(labels, {"distance": distances_to(points, centers, labels, reduced=False)})


def distances_to(points: Points, centers: Centers, labels: Labels, reduced: bool) -> Floats:
    distances = np.empty(len(labels))
    chunk = rows_per_task(8 * points.values.shape[1])
    runtime.run_chunks(_measure, len(labels), points, centers, labels, reduced, distances, chunk=chunk)
    return distances


def nearest_centers(points: Points, centers: Centers) -> Nearest:
    count, width = points.values.shape
    nearest = Nearest(np.empty(count, np.int32), np.empty(count), np.empty(count))
    k = int(sizes_of(centers.bounds).max())

    def scan(start: int, stop: int) -> None:
        _scan_rows(start, stop, points, centers, to_panels(centers.values[:k]), nearest)

    runtime.run_chunks(scan, count, chunk=rows_per_task(k * width), name="assigning")
    return nearest


@inner_kernel
def nearest_of(
    metric: int, values: Floats, row: int, panels: Floats, centers: Floats
) -> tuple[int, float, float]:
    """As in `Nearest`, for one row. `panels` hold the `centers`."""
    label, first, second = scan_panels(metric, values, row, panels, plain_int(0), panel_count(len(centers)))
    for center in range(len(centers) if first == second else 0):
        if reduced_distance(metric, values, row, centers, center) == first:
            order = compare_rows(centers, center, label)
            label = center if order < 0 or (order == 0 and center < label) else label
    return label, first, second


@kernel(_nrt=False)
def group_of(bounds: Ints, row: int) -> int:
    low, high = 0, len(bounds) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if bounds[middle] <= row else (low, middle)
    return low


@kernel(_nrt=False)
def _scan_rows(start: int, stop: int, points: Points, centers: Centers, panels: Floats, out: Nearest) -> None:
    values, _, metric, bounds = points
    for group in range(group_of(bounds, start), group_of(bounds, stop - 1) + 1):
        own = centers.values[centers.bounds[group] : centers.bounds[group + 1]]
        fill_panels(panels, own)
        for row in range(max(start, bounds[group]), min(stop, bounds[group + 1])):
            out.labels[row], out.first[row], out.second[row] = nearest_of(metric, values, row, panels, own)


@kernel(_nrt=False)
def _measure(
    start: int, stop: int, points: Points, centers: Centers, labels: Labels, stays_reduced: bool, out: Floats
) -> None:
    values, _, metric, bounds = points
    for group in range(group_of(bounds, start), group_of(bounds, stop - 1) + 1):
        first, last = max(start, bounds[group]), min(stop, bounds[group + 1])
        while is_squared(metric) and values.shape[1] >= _LEAST_WIDTH_BY_FOURS and first + 4 <= last:
            _measure_four(values, first, centers.values[centers.bounds[group] :], labels, out)
            for row in range(first, first if stays_reduced else first + 4):
                out[row] = true_distance(metric, out[row])
            first += 4
        for row in range(first, last):
            center = centers.bounds[group] + labels[row]
            if is_squared(metric):  # as a constant, the metric lets the compiler drop the other two loops
                reduced = reduced_distance(plain_int(EUCLIDEAN), values, row, centers.values, center)
            else:
                reduced = reduced_distance(metric, values, row, centers.values, center)
            out[row] = reduced if stays_reduced else true_distance(metric, reduced)


@inner_kernel
def _measure_four(values: Floats, row: int, centers: Floats, labels: Labels, out: Floats) -> None:
    """`reduced_distance` for four rows side by side, since a long sum spends its time waiting for its last term."""
    rows = values[row], values[row + 1], values[row + 2], values[row + 3]
    own = centers[labels[row]], centers[labels[row + 1]], centers[labels[row + 2]], centers[labels[row + 3]]
    a = b = c = d = 0.0
    for feature in range(values.shape[1]):
        a = accumulate(EUCLIDEAN, a, rows[0][feature] - own[0][feature])
        b = accumulate(EUCLIDEAN, b, rows[1][feature] - own[1][feature])
        c = accumulate(EUCLIDEAN, c, rows[2][feature] - own[2][feature])
        d = accumulate(EUCLIDEAN, d, rows[3][feature] - own[3][feature])
    out[row], out[row + 1], out[row + 2], out[row + 3] = a, b, c, d
