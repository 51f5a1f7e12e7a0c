"""Rows and centres of many groups in one array each: group g is the segment `bounds[g]:bounds[g + 1]`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints, Labels, Points

# Multiplications that take a kernel a few milliseconds.
TASK_WORK = 1 << 24


class Centers(NamedTuple):
    """Group g's centres are `values[bounds[g]:bounds[g + 1]]`. A label counts from its group's first."""

    values: Floats
    bounds: Ints

    @classmethod
    def of(cls, values: Any) -> "Centers":
        """From one group's (k, d) array, or from a (groups, k, d) array."""
        values = np.array(values, np.float64, order="C", ndmin=3)
        groups, k, width = values.shape
        return cls(values.reshape(groups * k, width), np.arange(groups + 1) * k)

    def group(self, index: int) -> Floats:
        return self.values[self.bounds[index] : self.bounds[index + 1]]


def bounds_of(sizes: Any) -> Ints:
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def sizes_of(bounds: Ints) -> Ints:
    return bounds[1:] - bounds[:-1]


def per_row(per_group: Any, bounds: Ints) -> Any:
    return per_group.repeat(sizes_of(bounds))


def subset(points: Points, kept: Flags) -> tuple[Points, Ints]:
    """The kept points, in their groups (which may now be empty), and their rows."""
    rows = np.flatnonzero(kept)
    if len(rows) == len(kept):
        return points, rows
    bounds = np.searchsorted(rows, points.bounds)
    return Points(points.values.take(rows, axis=0), points.weights.take(rows), points.metric, bounds), rows


def group_starts(bounds: Ints) -> Ints:
    """For each row, the first row of its group."""
    return cast(Ints, per_row(bounds[:-1], bounds))


def places_in_group(bounds: Ints) -> Ints:
    return np.arange(bounds[-1]) - group_starts(bounds)


def within_groups(clusters: Labels | Ints, bounds: Ints) -> Labels:
    """Turn numbers that run across all groups into labels under each group's row count."""
    member = np.empty(clusters.max(initial=0) + 2, np.int32)
    member[clusters] = np.arange(len(clusters)) - group_starts(bounds)
    member[NOISE] = NOISE
    return member[clusters]


def select_groups(points: Points, keep: Flags) -> Points:
    if keep.all():
        return points
    rows, bounds = per_row(keep, points.bounds), bounds_of(sizes_of(points.bounds)[keep])
    return Points(points.values.compress(rows, axis=0), points.weights[rows], points.metric, bounds)


def join_groups(parts: Sequence[Points]) -> Points:
    if len(parts) == 1:
        return parts[0]
    values = np.concatenate([part.values for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    sizes = np.concatenate([sizes_of(part.bounds) for part in parts])
    return Points(values, weights, parts[0].metric, bounds_of(sizes))


def rows_per_task(work_per_row: int) -> int:
    return max(16, TASK_WORK // (work_per_row + 128))


def run_groups(kernel: Callable[..., None], work: Ints, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on runs of groups that hold about a task's `work` each."""
    if work.sum() <= TASK_WORK:
        runtime.checkpoint()
        kernel(0, len(work), *arguments)
        return
    cuts = [0, *(np.flatnonzero(np.diff(bounds_of(work)[:-1] // TASK_WORK)) + 1).tolist(), len(work)]
    runtime.run_each(lambda run: kernel(cuts[run], cuts[run + 1], *arguments), range(len(cuts) - 1))
