"""Numbers for a run's clusters under which the most weight keeps the number that it had."""

from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.matching.assignment import UNMATCHED, heaviest_matching
from dbclust.algorithms.matching.overlaps import Overlaps
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, sizes_of
from dbclust.runtime.errors import DataError
from dbclust.runtime.memory import COPIES

HIGHEST_NUMBER = 2**31 - 1


class Renumbering(NamedTuple):
    """Cluster c of group g gets `numbers[starts[g] + c]`."""

    numbers: Labels
    starts: Ints

    def applied(self, found: Clustering, bounds: Ints) -> Clustering:
        """`bounds` cut its rows into the groups."""
        labels = np.append(self.numbers, np.int32(NOISE))[_through_groups(found.labels, self.starts, bounds)]
        columns = {
            name: self._by_number(c, bounds) if c.ndim == 2 else c for name, c in found.columns.items()
        }
        return Clustering(labels, columns, numbered=True)

    def _by_number(self, lists: Floats, bounds: Ints) -> Floats:
        """A list with a value for each cluster stays indexed by number, with 0 for a number that none has."""
        counts, width = sizes_of(self.starts), int(self.numbers.max(initial=0)) + 1
        require_room_for_lists(len(lists), width)
        lengths = np.zeros(len(counts), np.int64)
        np.maximum.at(lengths, per_row(np.arange(len(counts)), self.starts), self.numbers + 1)
        moved = np.where(np.arange(width) < per_row(lengths, bounds)[:, None], 0.0, np.nan)
        firsts, row_counts = per_row(self.starts[:-1], bounds), per_row(counts, bounds)
        for cluster in range(counts.max(initial=0)):
            rows = np.flatnonzero(row_counts > cluster)
            moved[rows, self.numbers[firsts[rows] + cluster]] = lists[rows, cluster]
        return moved


def require_room_for_lists(rows: int, width: int) -> None:
    work = f"a list for each row that runs up to cluster {width - 1:,}"
    runtime.require_memory(8 * COPIES * rows * width, work, "leave the list out, or number afresh")


def match_rows(labels: Labels, previous: Any, weights: Floats, bounds: Ints, first_free: Ints) -> Renumbering:
    """From each row's cluster and its old number, or -1. See `match_clusters`."""
    starts = bounds_of(np.maximum.reduceat(labels, bounds[:-1]).astype(np.int64) + 1)
    overlaps = Overlaps.of(_through_groups(labels, starts, bounds), previous, weights)
    return match_clusters(overlaps, starts, first_free)


def match_clusters(overlaps: Overlaps, starts: Ints, first_free: Ints) -> Renumbering:
    """The new clusters count through all groups, group g's from `starts[g]`. Their order settles ties.

    One that is left without an old number takes the next from its group's `first_free`, which must be above all
    the old ones.
    """
    new, old, weights = overlaps
    is_edge = (new != NOISE) & (old != NOISE) & (weights > 0)
    groups, new = per_row(np.arange(len(starts) - 1), starts), new[is_edge]
    keys, columns = np.unique(groups[new] << 32 | old[is_edge], return_inverse=True)
    matched = heaviest_matching(bounds_of(np.bincount(new, minlength=len(groups))), columns, weights[is_edge])

    numbers, is_new = np.append(keys & HIGHEST_NUMBER, 0)[matched], matched == UNMATCHED
    new_bounds = bounds_of(np.bincount(groups[is_new], minlength=len(starts) - 1))
    numbers[is_new] = per_row(first_free, new_bounds) + places_in_group(new_bounds)
    if numbers.max(initial=0) > HIGHEST_NUMBER:
        raise DataError(
            f"a new cluster's number would pass {HIGHEST_NUMBER:,}, the highest that there is. Number afresh: "
            "leave previous out, or give label keep_numbers=False."
        )
    return Renumbering(numbers.astype(np.int32), starts)


def _through_groups(labels: Labels, starts: Ints, bounds: Ints) -> Any:
    if len(bounds) == 2:
        return labels
    return np.where(labels == NOISE, NOISE, labels + per_row(starts[:-1], bounds))
