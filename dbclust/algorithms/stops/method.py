"""Stops: the unbroken runs of a track that stay within a radius of their mean for long enough."""

import numpy as np

from dbclust.algorithms.distances.metrics import reduced_radius
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import per_row, run_groups, sizes_of, subset
from dbclust.algorithms.primitives.sorting import distinct_points, value_order
from dbclust.algorithms.stops.scan import Rule, Stops, Track, find_stops


def stops(
    points: Points, radius: float, min_duration: float, time: Floats, max_gap: float | None = None
) -> Clustering:
    """Each group is a track."""
    fixes, times, of_row = _in_time_order(points, time)
    rule = Rule(points.metric, reduced_radius(points.metric, radius), float(min_duration))
    counted, rows = subset(fixes, fixes.weights > 0)
    has_weightless = len(rows) < len(times)
    own_times = times[rows] if has_weightless else times

    is_piece = _firsts(counted.bounds)
    if max_gap is not None:
        is_piece[1:-1] |= np.diff(own_times) > max_gap
    pieces = np.flatnonzero(is_piece)
    found = Stops(np.full(len(rows), NOISE), np.empty_like(counted.values))
    track = Track(counted.values, counted.weights, own_times, _through_ties(counted, own_times))
    run_groups(find_stops, 64 * sizes_of(pieces), track, pieces, rule, found)

    labels = _numbers(found.first_fix, counted.bounds)
    if has_weightless:
        labels = _with_weightless(fixes, rows, labels, found, rule.limit)
    return Clustering(labels if of_row is None else take_rows(labels, of_row), numbered=True)


def _firsts(bounds: Ints) -> Flags:
    """Which rows begin a group, and then True."""
    is_first = np.zeros(bounds[-1] + 1, np.bool_)
    is_first[bounds] = True
    return is_first


def _in_time_order(points: Points, times: Floats) -> tuple[Points, Floats, Ints | None]:
    """The distinct fixes, their times, and each row's fix unless the rows are those already."""
    if ((np.diff(times) > 0) | _firsts(points.bounds)[1:-1]).all():
        return points, np.ascontiguousarray(times), None
    distinct = distinct_points(points._replace(values=np.column_stack((times, points.values))))
    timed = distinct.points.values
    return distinct.points._replace(values=timed[:, 1:].copy()), timed[:, 0].copy(), distinct.of_row


def _through_ties(fixes: Points, times: Floats) -> Ints:
    """The order in which to walk the fixes. Of those with one time, the nearest to the time before come first."""
    is_first, is_new = _firsts(fixes.bounds), _firsts(fixes.bounds)
    is_new[1:-1] |= np.diff(times) > 0
    if is_new.all():
        return np.arange(len(times))
    instants = np.flatnonzero(is_new)
    sizes = sizes_of(instants)
    means = np.add.reduceat(fixes.values, instants[:-1]) / sizes[:, None]
    # A track's first time has none before it, so there the nearest to the time after come last.
    is_opening, is_closing = is_first[instants[:-1]], is_first[instants[1:]]
    others = np.arange(len(sizes)) + np.where(is_opening, ~is_closing, -1)
    distances = np.square(fixes.values - means[others].repeat(sizes, axis=0)).sum(axis=1)
    return value_order(np.where(is_opening.repeat(sizes), -distances, distances)[:, None], instants)


def _numbers(first_fix: Ints, bounds: Ints) -> Labels:
    """From 0 in each track."""
    begun = np.concatenate(([0], np.cumsum(first_fix == np.arange(len(first_fix)))))
    return np.where(first_fix == NOISE, NOISE, begun[first_fix] - per_row(begun[bounds[:-1]], bounds)).astype(
        np.int32
    )


def _with_weightless(fixes: Points, rows: Ints, labels: Labels, found: Stops, limit: float) -> Labels:
    """A fix of weight 0 joins a stop that has fixes before and after it, if it is within the radius."""
    every = np.full(len(fixes.weights), NOISE, np.int32)
    every[rows] = labels
    members, idle = np.flatnonzero(labels != NOISE), np.flatnonzero(fixes.weights == 0)
    after = np.searchsorted(rows[members], idle)
    is_between = (after > 0) & (after < len(members))
    idle, before, after = idle[is_between], members[after[is_between] - 1], members[after[is_between]]
    stop = found.first_fix[before]
    is_near = np.square(fixes.values[idle] - found.centers[stop]).sum(axis=1) <= limit
    every[idle] = np.where(is_near & (stop == found.first_fix[after]), labels[before], NOISE)
    return every
