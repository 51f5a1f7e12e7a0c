"""An inverted file (Sivic and Zisserman 2003): k-means cuts the points into cells, and a query scans the nearest few.

Cells have a fixed mean size, and their centres are searched through an inverted file of their own. So a query's
cost grows with the logarithm of the number of points.
"""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.approximate.cells import FoundSoFar, Sides, build_cells, scan
from dbclust.algorithms.neighbors.approximate.quantised import Quantised, quantise
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels
from dbclust.algorithms.primitives.simd.singles import Singles

_CELL_SIZE = 128
_MOST_IN_ONE_CELL = 4_000  # with fewer points, choosing cells would save nothing
_PROBES = 24
_TRAINING_ROWS = 32  # for each centre
_TRAINING_ROUNDS = 3
# A neighbour seldom lies straight across a cell's wall, the less so in more dimensions. So a cell is left out if
# its wall is past this share of the search radius, over the fourth root of the width.
_WALL_SHARE = 1.2


class InvertedFile:
    """The same points in the same order give the same answers."""

    def __init__(self, points: Quantised) -> None:
        count = len(points.scales)
        self.points, self.centers, self._own_probes = points, None, None
        if count <= _MOST_IN_ONE_CELL:
            self._cells = build_cells(points, np.zeros(count, np.int64), 1)
        else:
            self.centers = InvertedFile(_train_centers(points, count // _CELL_SIZE))
            self._own_probes = self.centers.nearest(points, _PROBES)
            self._cells = build_cells(
                points, self._own_probes.rows[:, 0].astype(np.int64), count // _CELL_SIZE
            )

    def nearest(self, queries: Quantised, k: int) -> FoundSoFar:
        count = len(queries.scales)
        sides = Sides(np.zeros(count, np.int32), np.ones(len(self.points.scales), np.int32))
        probes = self.centers.nearest(queries, _PROBES) if self.centers else None
        found = FoundSoFar.none(k, np.full(count, np.inf, np.float32))
        return self._search(queries, np.arange(count), probes, sides, found)

    def nearest_foreign(self, asking: Ints, sides: Labels, k: int, limits: Singles) -> FoundSoFar:
        """For the points of `asking`, the nearest that are on another side and under their squared distance."""
        found = FoundSoFar.none(k, limits)
        return self._search(self.points, asking, self._own_probes, Sides(sides, sides), found)

    def _search(
        self, queries: Quantised, asking: Ints, probes: FoundSoFar | None, sides: Sides, found: FoundSoFar
    ) -> FoundSoFar:
        if probes is None or self.centers is None:
            scan(self._cells, queries, asking, np.zeros_like(asking), sides, found)
            return found
        is_near = np.empty(len(asking), np.bool_)
        for rank in range(_PROBES):
            arguments = (asking, probes, rank, self.centers.points, found, is_near)
            runtime.run_chunks(_mark_near_cells, len(asking), *arguments, chunk=1 << 14)
            near = asking[is_near]
            scan(self._cells, queries, near, probes.rows[near, rank].astype(np.int64), sides, found)
        return found


@kernel(_nrt=False)
def _mark_near_cells(
    start: int, stop: int, asking: Ints, probes: FoundSoFar, rank: int, centers: Quantised, found: FoundSoFar,
    is_near: Flags,
) -> None:  # fmt: skip
    """The wall is the plane halfway between the query's own centre and the other."""
    squared_share = _WALL_SHARE**2 / np.sqrt(centers.digits.shape[1])
    for place in range(start, stop):
        query = asking[place]
        own, other = probes.rows[query, 0], probes.rows[query, rank]
        farther = np.float64(probes.squares[query, rank]) - probes.squares[query, 0]
        allowed = 4 * squared_share * found.squares[query, found.rows.shape[1] - 1]
        lengths = np.float64(centers.squares[own]) + centers.squares[other]
        is_near[place] = rank == 0
        if rank and other >= 0 and farther * farther <= allowed * 2 * lengths:
            dot = np.int32(0)
            for feature in range(centers.digits.shape[1]):
                product = (
                    np.int32(centers.digits[np.uint32(own), feature])
                    * centers.digits[np.uint32(other), feature]
                )
                dot = np.int32(dot + product)
            apart = lengths - 2.0 * dot * centers.scales[own] * centers.scales[other]
            is_near[place] = farther * farther <= allowed * apart


def _train_centers(points: Quantised, count: int) -> Quantised:
    """A few of Lloyd's rounds on a sample."""
    rows = np.random.default_rng(0).permutation(len(points.scales))[: count * _TRAINING_ROWS]
    sample, centers = points.take(rows), points.take(rows[:count])
    for _ in range(_TRAINING_ROUNDS):
        cell_of = InvertedFile(centers).nearest(sample, 1).rows[:, 0].copy()
        sums = centers.digits.astype(np.float64) * centers.scales[:, None]  # so that no cell is empty
        _add_up(sample, cell_of, sums)
        means = sums / (1 + np.bincount(cell_of, minlength=count))[:, None]
        centers = quantise(means, np.zeros(means.shape[1]), 1.0)
    return centers


@kernel(_nrt=False)
def _add_up(points: Quantised, cell_of: Labels, sums: Floats) -> None:
    for row in range(len(cell_of)):
        cell, scale = np.uint32(cell_of[row]), np.float64(points.scales[row])
        for feature in range(sums.shape[1]):
            sums[cell, feature] += points.digits[row, feature] * scale
