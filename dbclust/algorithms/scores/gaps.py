"""Whether a partition's borders run through gaps, as a graph of nearest neighbours tells it.

A border through a gap cuts few links. What counts as few depends on the shape and the dimension of the rows, so each
cluster sets its own standard: the links that are cut by halving it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.neighbors.queries import k_nearest_others
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.algorithms.scores.donors import filled_from_donors

_NEIGHBORS = 10
_FEW_ROWS = 150  # up to here, half as many neighbours
_LEAST_NODES = 60
_HALVING_ROUNDS = 5
_SWAPPED_SHARE = 0.2
_CLEAR_DEPTH = 0.3
_MOST_GUESSED = 0.5  # of the rows; past it, too few links join whole rows
_MADE_OF_GUESSES = 0.75


class Cuts(NamedTuple):
    """For each cluster: its rows, and the links that leave it and that cross its middle, in rows' worth of links."""

    sizes: Floats
    border: Floats
    middle: Floats

    def normalised_cut(self) -> float:
        """Of Shi and Malik (2000). A few more links are assumed, so that of clean cuts the even one is least."""
        return math.fsum((self.border + 0.3) / self.sizes)

    def depths(self) -> Floats:
        """The logarithm of how many more links cross each cluster's middle than its border. About -0.7 for no gap."""
        return np.array([math.log(ratio) for ratio in (self.middle + 1) / (self.border + 1)])

    def bits(self) -> Floats:
        """Each cluster's part in the partition's entropy."""
        return np.array([-share * math.log2(share) for share in self.sizes / math.fsum(self.sizes)])

    def mean_depth(self) -> float:
        """Weighted by `bits`, since a cluster of nearly all rows has a deep gap whatever is cut from it."""
        return math.fsum(self.depths() * self.bits()) / math.fsum(self.bits())

    def are_clear(self) -> bool:
        return len(self.sizes) > 1 and self.mean_depth() > _CLEAR_DEPTH


class NeighborGraph(NamedTuple):
    """rows: the point that each node stands for. nodes: their weights average 1.

    is_guessed: the node has a missing value, and enough others have none to judge by them.
    """

    rows: Ints
    nodes: Points
    neighbors: Ints
    is_guessed: Flags

    def cuts(self, labels: Labels) -> Cuts:
        """`labels` are of the points. Noise counts as a cluster."""
        used, own = np.unique(labels[self.rows], return_inverse=True)
        values, weights, count = self.nodes.values, self.nodes.weights, len(used)
        sizes, sides = np.bincount(own, weights).astype(np.float64), np.empty(len(own), np.bool_)
        _halve(values, weights, own, sizes, np.zeros((3, count, values.shape[1])), np.zeros(count), sides)
        border, middle = np.zeros((2, count))
        is_heard = self._is_heard(own, sizes)
        _count_links(self.neighbors, weights * is_heard, own, sides, border, middle)
        # For each node, so that the counts stay in rows' worth.
        links = np.count_nonzero(is_heard[self.neighbors[is_heard]]) / len(own) or 1
        return Cuts(sizes, border / links, middle / links)

    def _is_heard(self, own: Ints, sizes: Floats) -> Flags:
        """A guessed node was labelled at the median, far from its place here, so it would cut links anywhere.

        Its links count only in a cluster that is made of such nodes, and there they should count against it.
        """
        guessed = np.bincount(own, self.nodes.weights * self.is_guessed)
        return ~self.is_guessed | (guessed > _MADE_OF_GUESSES * sizes)[own]


def neighbor_graph(
    points: Points, rounded: Ints, seed: int, categories: Sequence[slice] = (), is_gap: Flags | None = None
) -> NeighborGraph:
    """Of one group's points, which have weight, in any order.

    A value of the features `rounded` stands for any value up to halfway to the next, and is moved that far at random.
    Otherwise the steps of a rating or a count would pass for gaps. So would any one of the `categories`, and so each
    takes another row's value in a few rows. The values that `is_gap` marks lie on a median, and take a donor's.
    """
    is_guessed = np.zeros(len(points.values), np.bool_)
    if is_gap is not None:
        points = points._replace(values=filled_from_donors(points.values, is_gap))
        has_gap = is_gap.any(axis=1)
        is_guessed = has_gap & (has_gap.mean() <= _MOST_GUESSED)
    merged = distinct_points(points)
    points = merged.points
    copies = np.clip(points.weights, 1, max(1, _LEAST_NODES // len(points.values))).astype(np.int64)
    rows = np.arange(len(copies)).repeat(copies)
    values, weights = points.values[rows], (points.weights / copies)[rows]
    random = np.random.default_rng(seed)
    for feature in rounded:
        distinct, places = np.unique(values[:, feature], return_inverse=True)
        if len(steps := np.diff(distinct)):
            widths = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
            values[:, feature] += widths[places] * (random.random(len(rows)) - 0.5)
    for span in categories:
        swapped = np.flatnonzero(random.random(len(rows)) < _SWAPPED_SHARE)
        values[swapped, span] = values[random.integers(len(rows), size=len(swapped)), span]
    nodes = Points.of(values, weights * (len(rows) / math.fsum(weights)), points.metric)
    count = min(_NEIGHBORS if len(rows) > _FEW_ROWS else _NEIGHBORS // 2, len(rows) // 3)
    rows = merged.first_row[rows]
    return NeighborGraph(rows, nodes, k_nearest_others(nodes, count).rows, is_guessed[rows])


@kernel(_nrt=False)
def _halve(
    values: Floats, weights: Floats, labels: Ints, sizes: Floats, work: Floats, farthest: Floats, sides: Flags
) -> None:
    """Each cluster is cut through its mean, across an axis that starts at its farthest row and turns to its length."""
    means, axes, turned = work[0], work[1], work[2]
    count, width = values.shape
    for row in range(count):
        for feature in range(width):
            means[labels[row], feature] += weights[row] * values[row, feature] / sizes[labels[row]]
    for row in range(count):
        own, squared = labels[row], 0.0
        for feature in range(width):
            squared += (values[row, feature] - means[own, feature]) ** 2
        if squared > farthest[own]:
            farthest[own] = squared
            for feature in range(width):
                turned[own, feature] = values[row, feature] - means[own, feature]
    for _ in range(_HALVING_ROUNDS):
        for own in range(len(sizes)):
            for feature in range(width):
                axes[own, feature], turned[own, feature] = turned[own, feature], 0.0
        for row in range(count):
            own, along = labels[row], 0.0
            for feature in range(width):
                along += (values[row, feature] - means[own, feature]) * axes[own, feature]
            sides[row] = along > 0
            pull = weights[row] if along > 0 else -weights[row]
            for feature in range(width):
                turned[own, feature] += pull * (values[row, feature] - means[own, feature])


@kernel(_nrt=False)
def _count_links(
    neighbors: Ints, weights: Floats, labels: Ints, sides: Flags, border: Floats, middle: Floats
) -> None:
    for node in range(len(labels)):
        for rank in range(neighbors.shape[1]):
            other = neighbors[node, rank]
            strength = math.sqrt(weights[node] * weights[other])
            if labels[node] != labels[other]:
                border[labels[node]] += strength
                border[labels[other]] += strength
            elif sides[node] != sides[other]:
                middle[labels[node]] += strength
