"""The best split of every node that a tree might split. One search serves a whole level of them."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.kmeans.breathing import after_lloyd
from dbclust.algorithms.kmeans.method import first_centers
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import bounds_of, per_row, sizes_of

UNOPENED = 0


class Splits(NamedTuple):
    """A row for each node, the groups' roots first.

    gains: -inf if it has one row.
    worth: the least gain from the root down to it. Taking the best split each time takes them in this order.
    children: the first of two, or UNOPENED if neither can be split in time.
    """

    groups: Ints
    halves: Floats
    gains: Floats
    worth: Floats
    children: Ints


def possible_splits(sample: Points, counts: Ints, max_iter: int, seed: int) -> Splits:
    """`counts` are the splits that each group is to have."""
    groups, width = np.arange(len(counts)), sample.values.shape[1]
    found = Splits(groups[:0], np.empty((0, 2, width)), np.empty(0), np.empty(0), groups[:0])
    # For each row: its node, and its side of that node's split and its error there.
    nodes, sides = per_row(groups, sample.bounds), np.zeros(len(sample.values), np.int64)
    errors, inherited = np.zeros(len(nodes)), np.full(len(groups), np.inf)
    with runtime.stage("splitting", left := int(counts.sum())) as report:
        while len(groups):
            known, halves, gains = (
                len(found.gains),
                np.zeros((len(groups), 2, width)),
                np.full(len(groups), -np.inf),
            )
            rows = np.flatnonzero(nodes >= known)
            rows = rows[np.bincount(nodes[rows])[nodes[rows]] > 1]
            if len(rows):
                rows = rows[np.argsort(nodes[rows], kind="stable")]
                bounds = np.append(np.flatnonzero(np.diff(nodes[rows], prepend=-1)), len(rows))
                parts = Points(sample.values.take(rows, axis=0), sample.weights[rows], sample.metric, bounds)
                start = first_centers(parts, 2, "k-means++", 1, max_iter, 0.0, seed).values
                split = after_lloyd(parts, start.reshape(-1, 2, width), max_iter, 0.0)
                before = np.add.reduceat(parts.weights * errors[rows], bounds[:-1]) if known else np.inf
                new = nodes[rows[bounds[:-1]]] - known
                halves[new], gains[new] = split.centers, before - split.errors
                sides[rows], errors[rows] = split.nearest.labels, split.nearest.first
            level = groups, halves, gains, np.minimum(gains, inherited), np.full(len(groups), UNOPENED)
            found = Splits._make(map(np.concatenate, zip(found, level, strict=True)))

            opened = np.flatnonzero(_may_precede_a_split(found, counts) & (found.children == UNOPENED))
            found.children[opened] = len(found.gains) + 2 * np.arange(len(opened))
            nodes = np.where(found.children[nodes] == UNOPENED, nodes, found.children[nodes] + sides)
            groups, inherited = found.groups[opened].repeat(2), found.worth[opened].repeat(2)
            report(done := min(len(opened), left))  # more may be opened than are taken
            left -= done
    return found


def _may_precede_a_split(found: Splits, counts: Ints) -> Flags:
    """All but the last of each group's best, and any that tie with them."""
    bounds = bounds_of(np.bincount(found.groups))
    ranked = found.worth[np.lexsort((-found.worth, found.groups))]
    least = ranked[bounds[:-1] + np.minimum(counts - 1, sizes_of(bounds)).clip(1) - 1]
    is_among_best: Flags = (found.worth >= least[found.groups]) & (counts > 1)[found.groups]
    return is_among_best & (found.worth > -np.inf)
