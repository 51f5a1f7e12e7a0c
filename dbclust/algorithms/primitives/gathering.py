"""Bringing rows together: by group, or in any given order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Ints

_CHUNK_BYTES = 1 << 20
_MOST_ROWS_A_CHUNK = 1 << 15  # each may miss the cache


def take_rows(array: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`array[rows]` on all threads, for rows from 0 up."""
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)

    def take(start: int, stop: int) -> None:
        array.take(rows[start:stop], axis=0, out=taken[start:stop], mode="clip")  # "raise" would buffer

    runtime.run_chunks(take, len(rows), chunk=_rows_a_chunk(taken))
    return taken


def put_rows(array: NDArray[Any], rows: Ints, values: NDArray[Any]) -> None:
    """`array[rows] = values` on all threads, for rows that differ."""

    def put(start: int, stop: int) -> None:
        array[rows[start:stop]] = values[start:stop]

    runtime.run_chunks(put, len(rows), chunk=_rows_a_chunk(array))


def _rows_a_chunk(array: NDArray[Any]) -> int:
    return min(1 + _CHUNK_BYTES // max(1, array[:1].nbytes), _MOST_ROWS_A_CHUNK)


def order_by_group(groups: Ints, count: int) -> tuple[Ints, Ints]:
    """For groups from 0 to under `count`: the rows by group, and the bounds of the groups that have any."""
    order, ends = np.empty(len(groups), np.int64), np.zeros(count + 1, np.int64)
    _counting_sort(groups, ends, order)
    bounds = np.r_[0, ends]
    return order, bounds[np.r_[True, bounds[1:] != bounds[:-1]]]


@kernel(_nrt=False)
def _counting_sort(groups: Ints, ends: Ints, order: Ints) -> None:
    for row in range(len(groups)):
        ends[np.uint64(groups[row] + 1)] += 1
    for group in range(1, len(ends)):
        ends[group] += ends[group - 1]
    for row in range(len(groups)):
        slot = np.uint64(groups[row])
        order[np.uint64(ends[slot])] = row
        ends[slot] += 1
