"""The heaviest matching of a sparse bipartite graph, by shortest augmenting paths (Kuhn 1955; Tomizawa 1971).

Each row has a profit and each column a price. Neither is negative, and together they cover the weight of any edge,
exactly so where it is matched. A search sees only the edges that compete with its row, so rows without a rival cost
O(1) each.
"""

import heapq
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints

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
    done = 0
    while done < rows:
        runtime.checkpoint()
        done = _add_rows(done, starts, columns, weights, matching)
    return matching.column_of


@kernel
def _add_rows(root: int, starts: Ints, columns: Ints, weights: Floats, matching: _Matching) -> int:
    """From `root` on, for a chunk of work. Returns the next row to add."""
    column_of, row_of, profits, prices, distances, reached_from = matching
    queue, reached, edges_seen = [(0.0, root, root)], [root], 0
    while root < len(column_of) and edges_seen < _EDGES_A_CHUNK:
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

        # Back along the path, each row takes the column that the one after it gave up.
        while last_row != UNMATCHED:
            given_up, column_of[last_row] = column_of[last_row], last_column
            if last_column != UNMATCHED:
                row_of[last_column] = last_row
            last_row, last_column = UNMATCHED if last_row == root else reached_from[given_up], given_up
        root += 1
    return root
