"""Quantised points laid out cell by cell, and the scan of one cell for each query."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.approximate.quantised import PACKET, PANEL, Quantised, multiply
from dbclust.algorithms.primitives.gathering import order_by_group
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of, places_in_group
from dbclust.algorithms.primitives.simd.lanes import lowest_lane
from dbclust.algorithms.primitives.simd.singles import SPAN, Singles, aligned_singles, every, read

_RUN = 64  # queries that stay in the processor's cache while a cell passes through it
_CHUNK = 2_048


class Cells(NamedTuple):
    """Cell c is the slots `bounds[c]:bounds[c + 1]`, a multiple of SPAN. A spare slot is infinitely far away."""

    bounds: Ints
    rows: Labels
    panels: Labels
    scales: Singles
    squares: Singles


class FoundSoFar(NamedTuple):
    """(queries, k) arrays, nearest first, with quantised distances. Places not yet taken hold -1 and the limit."""

    rows: Labels
    squares: Singles

    @classmethod
    def none(cls, k: int, limits: Singles) -> "FoundSoFar":
        return cls(np.full((len(limits), k), -1, np.int32), limits[:, None].repeat(k, axis=1))


class Sides(NamedTuple):
    """A query passes over the points on its own side, and those whose side is negative."""

    of_query: Labels
    of_row: Labels


def build_cells(points: Quantised, cell_of: Ints, count: int) -> Cells:
    sizes = np.bincount(cell_of, minlength=count)
    bounds, order = bounds_of(sizes + -sizes % SPAN), order_by_group(cell_of, count)[0]
    rows = np.full(bounds[-1], -1, np.int32)
    rows[bounds[:-1].repeat(sizes) + places_in_group(bounds_of(sizes))] = order
    panels = aligned_singles(len(rows) // PANEL, points.pairs.shape[1], PANEL).view(np.int32)
    runtime.run_chunks(_fill_panels, len(rows), points.pairs, rows, panels, chunk=_CHUNK, name="indexing")
    squares = np.where(rows < 0, np.float32(np.inf), points.squares[rows])
    return Cells(bounds, rows, panels, points.scales[rows], squares)


@kernel(_nrt=False)
def _fill_panels(start: int, stop: int, pairs: Labels, rows: Labels, panels: Labels) -> None:
    for slot in range(start, stop):
        if rows[slot] >= 0:
            row, panel, lane = np.uint64(rows[slot]), np.uint64(slot // PANEL), np.uint64(slot % PANEL)
            for pair in range(pairs.shape[1]):
                panels[panel, pair, lane] = pairs[row, pair]


def scan(
    cells: Cells, queries: Quantised, asking: Ints, probed: Ints, sides: Sides, found: FoundSoFar
) -> None:
    """Compare each query of `asking` with all of its `probed` cell. Only one thread writes to a query's list."""
    order = order_by_group(probed, len(cells.bounds) - 1)[0]
    arguments = (cells, queries, queries.pairs, asking.take(order), probed.take(order), sides, found)
    runtime.run_chunks(_scan, len(asking), *arguments, chunk=_CHUNK, name="finding neighbours")


@kernel
def _scan(
    start: int, stop: int, cells: Cells, queries: Quantised, pairs: Labels, asking: Ints, probed: Ints,
    sides: Sides, found: FoundSoFar,
) -> None:  # fmt: skip
    dots, last = np.empty((PACKET, SPAN), np.float32), found.rows.shape[1] - 1
    while start < stop:
        cell, end = probed[start], start + 1
        while end < min(stop, start + _RUN) and probed[end] == cell:
            end += 1
        for slot in range(cells.bounds[cell], cells.bounds[cell + 1], SPAN):
            for first in range(start, end, PACKET):
                packet = (
                    asking[first],
                    asking[min(first + 1, end - 1)],
                    asking[min(first + 2, end - 1)],
                    asking[min(first + 3, end - 1)],
                )
                for column in range(0, SPAN, PANEL):
                    multiply(pairs, packet, cells.panels, (slot + column) // PANEL, dots, column)
                for place in range(min(PACKET, end - first)):
                    query = asking[first + place]
                    own, twice = queries.squares[query], np.float32(2) * queries.scales[query]
                    across = read(dots, (place, 0)) * read(cells.scales, slot) * every(twice)
                    lanes = read(cells.squares, slot) + every(own) - across < every(
                        found.squares[query, last]
                    )
                    while lanes:
                        lane = lowest_lane(lanes)
                        lanes &= lanes - 1
                        row = cells.rows[slot + lane]
                        if 0 <= sides.of_row[row] != sides.of_query[query]:
                            dot = dots[place, lane] * cells.scales[slot + lane] * twice
                            _insert(found, np.uint64(query), row, cells.squares[slot + lane] + own - dot)
        start = end


@inner_kernel
def _insert(found: FoundSoFar, query: np.uint64, row: int, square: float) -> None:
    rank, one = np.uint64(found.rows.shape[1] - 1), np.uint64(1)
    if square < found.squares[query, rank]:
        while rank and square < found.squares[query, rank - one]:
            found.rows[query, rank] = found.rows[query, rank - one]
            found.squares[query, rank] = found.squares[query, rank - one]
            rank -= one
        found.rows[query, rank], found.squares[query, rank] = row, square
