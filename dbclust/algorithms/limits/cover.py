"""Few centres with every point within a radius of one: a greedy cover, thinned by letting centres move.

A `limit` is a squared distance, summed as `reduced_distance` sums it.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.means import onto_sphere
from dbclust.algorithms.distances.metrics import EUCLIDEAN, on_sphere, reduced_distance
from dbclust.algorithms.neighbors.queries import k_nearest_others
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.algorithms.primitives.sorting import distinct_points

_MOST_UNROUNDED = 50_000  # points
_ROUNDING = 1 / 16  # of the radius
_BAND = 1 << 31
_HELPERS = 12
_SWEEPS = 60
_MOST_PASSES = 4
_OVERSHOOT = 1.5
_UNCOVERED = -1


class _Cells(NamedTuple):
    """Points by their cell in the two widest features. A point's neighbours are in three runs of them."""

    values: Floats
    starts: Ints
    stops: Ints


def cover(points: Points, limit: float) -> Floats:
    """The centres, for distinct points in value order."""
    values, limit = _rounded(points, limit)
    cells = _in_cells(values, math.sqrt(limit))
    gains, owners = np.zeros(len(values), np.int64), np.full(len(values), _UNCOVERED)
    runtime.run_chunks(_count_neighbors, len(values), cells, limit, gains, chunk=512, name="covering")
    while (most := gains.max()) > 0:
        candidates = np.flatnonzero(gains == most)
        for first in range(0, len(candidates), 512):
            runtime.checkpoint()
            _choose(cells, limit, candidates[first : first + 512], most, gains, owners)
    chosen, labels = np.unique(owners, return_inverse=True)
    centers: Floats = cells.values[chosen]
    for _ in range(_MOST_PASSES):
        count = len(centers)
        centers = _thinned(cells.values, centers, labels, limit, points.metric)
        if len(centers) == count:
            break
    return centers


def _rounded(points: Points, limit: float) -> tuple[Floats, float]:
    """Many crowded points are rounded to a grid, and the radius is cut by as much as any moved."""
    count, width = points.values.shape
    if count > _MOST_UNROUNDED:
        step = 2 * _ROUNDING * math.sqrt(limit / width)
        moved = onto_sphere(points.metric, np.rint(points.values / step) * step)
        left = math.sqrt(limit) * (1 - 1e-9) - math.sqrt(np.square(moved - points.values).sum(axis=1).max())
        if left > 0 and 2 * len(fewer := distinct_points(Points.of(moved)).points.values) < count:
            return fewer, left * left
    return points.values, limit


def _in_cells(values: Floats, radius: float) -> _Cells:
    spans = np.ptp(values, axis=0)
    side, keys = max(radius * 1.001, spans.max() * 2 / _BAND), np.zeros(len(values), np.int64)
    for axis in np.argsort(-spans, kind="stable")[:2]:
        keys = keys * _BAND + ((values[:, axis] - values[:, axis].min()) / side).astype(np.int64)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    middles = keys + np.array([[-_BAND], [0], [_BAND]])
    return _Cells(values[order], np.searchsorted(keys, middles - 1), np.searchsorted(keys, middles + 2))


@inner_kernel
def _squared(left: Floats, row: int, right: Floats, other: int) -> float:
    return reduced_distance(plain_int(EUCLIDEAN), left, row, right, other)


@kernel(_nrt=False)
def _count_neighbors(start: int, stop: int, cells: _Cells, limit: float, counts: Ints) -> None:
    for point in range(start, stop):
        for run in range(3):
            for other in range(cells.starts[run, point], cells.stops[run, point]):
                counts[point] += _squared(cells.values, point, cells.values, other) <= limit


@kernel(_nrt=False)
def _choose(cells: _Cells, limit: float, candidates: Ints, most: int, gains: Ints, owners: Ints) -> None:
    """Make a centre of each candidate that would still cover the `most` new points."""
    values, starts, stops = cells
    for center in candidates:
        for run in range(3 if gains[center] == most else 0):
            for point in range(starts[run, center], stops[run, center]):
                if owners[point] == _UNCOVERED and _squared(values, center, values, point) <= limit:
                    owners[point] = center
                    for near in range(3):
                        for other in range(starts[near, point], stops[near, point]):
                            gains[other] -= _squared(values, point, values, other) <= limit


def _thinned(values: Floats, centers: Floats, labels: Ints, limit: float, metric: int) -> Floats:
    """Without each centre whose points its neighbours can move to take in. `labels` are brought up to date."""
    sizes = np.bincount(labels, minlength=len(centers))
    members = np.split(np.argsort(labels, kind="stable"), bounds_of(sizes)[1:-1])
    near = k_nearest_others(Points.of(centers), _HELPERS)
    is_near = (near.rows >= 0) & (near.distances <= 4 * math.sqrt(limit))
    is_kept = np.ones(len(centers), np.bool_)
    for center in np.argsort(sizes, kind="stable").tolist():
        runtime.checkpoint()
        helpers = near.rows[center, is_near[center] & is_kept[near.rows[center]]]
        if not len(helpers):
            continue
        parts = [members[own] for own in (center, *helpers.tolist())]
        rows, moved = np.concatenate(parts), centers[helpers]
        own_labels = np.arange(-1, len(helpers)).clip(0).repeat([len(part) for part in parts])
        if pull(values[rows], moved, own_labels, limit, on_sphere(metric), True, _SWEEPS):
            is_kept[center], centers[helpers] = False, moved
            for place, helper in enumerate(helpers.tolist()):
                members[helper] = rows[own_labels == place]
    for label, center in enumerate(np.flatnonzero(is_kept).tolist()):
        labels[members[center]] = label
    return centers[is_kept]


@kernel(_nrt=False)
def pull(
    values: Floats,
    centers: Floats,
    labels: Ints,
    limit: float,
    is_sphere: bool,
    may_switch: bool,
    sweeps: int,
) -> bool:
    """Let each point that is out of reach pull its centre in, until none is. Tells whether that came about.

    With fixed labels this is the relaxation method of Motzkin and Schoenberg (1954).
    """
    radius = math.sqrt(limit)
    for _ in range(sweeps):
        is_covered = True
        for point in range(len(values)):
            least = _squared(values, point, centers, labels[point])
            for center in range(len(centers) if may_switch and least > limit else 0):
                squared = _squared(values, point, centers, center)
                if squared < least:
                    least, labels[point] = squared, center
            if least <= limit:
                continue
            is_covered, center, length = False, labels[point], 0.0
            share = min(1.0, _OVERSHOOT * (1 - 0.9999 * radius / math.sqrt(least)))
            for feature in range(values.shape[1]):
                centers[center, feature] += share * (values[point, feature] - centers[center, feature])
                length += centers[center, feature] * centers[center, feature]
            for feature in range(values.shape[1] if is_sphere else 0):
                unit = centers[center, feature] / math.sqrt(length)
                centers[center, feature] = unit if length > 0 else values[point, feature]
        if is_covered:
            return True
    return False
