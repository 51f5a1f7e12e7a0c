"""The heaviest matching of a sparse bipartite graph, by shortest augmenting paths (Kuhn 1955; Tomizawa 1971).

Each row has a profit and each column a price. Neither is negative, and together they cover the weight of any edge,
exactly so where it is matched. First, as many rows as possible get one of their heaviest edges. Each of the rest then
takes a search of its own, which sees only the edges that compete with it.
"""

import heapq
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import per_row

UNMATCHED = -1
_EDGES_A_CHUNK = 1 << 20


class _Matching(NamedTuple):
    """distances, reached_from: by column, for the present search. A column that it has not reached is at infinity."""

    column_of: Ints
    row_of: Ints
    profits: Floats
    prices: Floats
    distances: Floats
    reached_from: Ints


def heaviest_matching(starts: Ints, columns: Ints, weights: Floats) -> Ints:
    """Each row's column, or UNMATCHED. Row r has the edges `starts[r]:starts[r + 1]`, and their sums must be exact.

    Of equal choices, an earlier row keeps what it has, and takes its earlier edge.
    """
    rows, width = len(starts) - 1, int(columns.max(initial=-1)) + 1
    matching = _Matching(
        np.full(rows, UNMATCHED),
        np.full(width, UNMATCHED),
        np.zeros(rows),
        np.zeros(width),
        np.full(width, np.inf),
        np.empty(width, np.int64),
    )
    np.maximum.at(matching.profits, per_row(np.arange(rows), starts), weights)
    roots, phase, seen_in = np.arange(rows), 1, np.zeros(width, np.int64)
    while _augment_from_all(roots, phase, seen_in, starts, columns, weights, matching):
        runtime.checkpoint()
        roots, phase = roots[matching.column_of[roots] == UNMATCHED], phase + 1
    done = 0
    while done < len(roots):
        runtime.checkpoint()
        done = _add_rows(roots, done, starts, columns, weights, matching)
    return matching.column_of


@kernel
def _augment_from_all(
    roots: Ints, phase: int, seen_in: Ints, starts: Ints, columns: Ints, weights: Floats, matching: _Matching
) -> bool:
    """Grow disjoint trees along heaviest edges, each until it finds a free column. Returns whether any did.

    Where many weights tie, separate searches would cross the same rows again and again.
    """
    queue = [(root, root) for root in roots]
    head, found = 0, False
    while head < len(queue):
        row, root = queue[head]
        head += 1
        for edge in range(starts[row], starts[row + 1]):
            column = columns[edge]
            if matching.column_of[root] != UNMATCHED:
                break
            if weights[edge] == matching.profits[row] and seen_in[column] != phase:
                seen_in[column], matching.reached_from[column] = phase, row
                if matching.row_of[column] == UNMATCHED:
                    _augment(root, row, column, matching)
                    found = True
                else:
                    queue.append((matching.row_of[column], root))
    return found


@kernel
def _add_rows(
    roots: Ints, done: int, starts: Ints, columns: Ints, weights: Floats, matching: _Matching
) -> int:
    """The roots from `done` on, for a chunk of work. Returns how many are done then."""
    _, row_of, profits, prices, distances, reached_from = matching
    queue, reached, edges_seen = [(0.0, done, done)], [done], 0
    while done < len(roots) and edges_seen < _EDGES_A_CHUNK:
        root = roots[done]
        profits[root] = 0
        queue.clear()
        reached.clear()
        for edge in range(starts[root], starts[root + 1]):
            profits[root] = max(profits[root], weights[edge] - prices[columns[edge]])

        # Dijkstra's search for the cheapest end: a free column, or a row that gives up its own.
        cost, last_row, last_column = profits[root], root, UNMATCHED
        row, distance = root, 0.0
        while row != UNMATCHED:
            if distance + profits[row] < cost:
                cost, last_row, last_column = distance + profits[row], row, UNMATCHED
            for edge in range(starts[row], starts[row + 1]):
                edges_seen += 1
                column = columns[edge]
                further = distance + (profits[row] + prices[column] - weights[edge])
                if further >= cost or further >= distances[column]:
                    continue
                if row_of[column] == UNMATCHED:
                    cost, last_row, last_column = further, row, column
                    continue
                if distances[column] == np.inf:
                    reached.append(column)
                distances[column], reached_from[column] = further, row
                heapq.heappush(queue, (further, edges_seen, column))  # breadth first among equals
            row = UNMATCHED
            while row == UNMATCHED and len(queue) and queue[0][0] < cost:
                distance, _, column = heapq.heappop(queue)
                if distance == distances[column]:
                    row = row_of[column]

        profits[root] -= cost
        for column in reached:
            rise = max(0.0, cost - distances[column])
            prices[column] += rise
            profits[row_of[column]] -= rise
            distances[column] = np.inf
        _augment(root, last_row, last_column, matching)
        done += 1
    return done


@inner_kernel
def _augment(root: int, row: int, column: int, matching: _Matching) -> None:
    """`row` takes `column`, or none. Back along the path, each row takes the one that the row after it gave up."""
    while True:
        given_up, matching.column_of[row] = matching.column_of[row], column
        if column != UNMATCHED:
            matching.row_of[column] = row
        if row == root:
            return
        row, column = matching.reached_from[given_up], given_up
