"""For methods that take all groups at once: some of the points, and numbers that restart in each group."""

import numpy as np

from dbclust.algorithms.primitives.points import NOISE, Flags, Ints, Labels, Points


def subset(points: Points, kept: Flags) -> tuple[Points, Ints]:
    """The kept points, in their groups (which may now be empty), and their rows."""
    rows = np.flatnonzero(kept)
    if len(rows) == len(kept):
        return points, rows
    bounds = np.searchsorted(rows, points.bounds)
    return Points(points.values.take(rows, axis=0), points.weights.take(rows), points.metric, bounds), rows


def group_starts(bounds: Ints) -> Ints:
    """For each row, the first row of its group."""
    return np.repeat(bounds[:-1], np.diff(bounds))


def places_in_group(bounds: Ints) -> Ints:
    return np.arange(bounds[-1]) - group_starts(bounds)


def within_groups(clusters: Labels | Ints, bounds: Ints) -> Labels:
    """Turn numbers that run across all groups into labels under each group's row count."""
    member = np.empty(clusters.max(initial=0) + 2, np.int32)
    member[clusters] = np.arange(len(clusters)) - group_starts(bounds)
    member[NOISE] = NOISE
    return member[clusters]
