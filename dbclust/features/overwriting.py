"""Preparing wide rows where they lie, for a caller that is done with them. A copy would be most of its memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.columns import CHUNK_VALUES, rows_per_chunk
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import Distinct, value_order
from dbclust.features.transforms.pipeline import Pipeline

_COLUMNS_A_MOVE = 16


def take_in_place(values: Floats, rows: Ints) -> Floats:
    """`values[rows]`, at the front of `values`. A few columns are moved at a time."""

    def take(start: int, stop: int) -> None:
        values[: len(rows), start:stop] = values[rows, start:stop]

    runtime.run_chunks(take, values.shape[1], chunk=max(_COLUMNS_A_MOVE, CHUNK_VALUES // (len(rows) + 1)))
    return values[: len(rows)]


def ranks_of(values: Floats, bounds: Ints) -> Floats:
    """One column that orders each group's rows as their values do, with the same ties."""
    order, is_new = _sorted_rows(values, bounds)
    ranks = np.empty((len(order), 1))
    ranks[order, 0] = is_new.cumsum()
    return ranks


@contextmanager
def distinct_in_place(points: Points) -> Iterator[Distinct]:
    """`distinct_points`, in the points' own array. Their order is put back afterwards, unless the work fails."""
    order, is_new = _sorted_rows(points.values, points.bounds)
    starts, of_row = np.flatnonzero(is_new), np.empty_like(order)
    of_row[order] = is_new.cumsum() - 1
    weights, bounds = np.add.reduceat(points.weights[order], starts), np.searchsorted(starts, points.bounds)
    values = take_in_place(points.values, order[starts])
    yield Distinct(Points(values, weights, points.metric, bounds), of_row, order[starts])
    take_in_place(points.values, of_row)


def _sorted_rows(values: Floats, bounds: Ints) -> tuple[Ints, Flags]:
    """Their `value_order`, and where in it a group or a value begins."""
    order = value_order(values, bounds)
    is_new, leading = np.ones(len(order), np.bool_), values[order, 0]
    suspects = 1 + np.flatnonzero(leading[1:] == leading[:-1])

    def compare(start: int, stop: int) -> None:
        places = suspects[start:stop]
        is_new[places] = (values[order[places]] != values[order[places - 1]]).any(axis=1)

    runtime.run_chunks(compare, len(suspects), chunk=rows_per_chunk(values))
    is_new[bounds[:-1]] = True
    return order, is_new


def embed_in_place(pipeline: Pipeline, values: Floats, groups: Ints | None) -> None:
    def embed(start: int, stop: int) -> None:
        values[start:stop] = pipeline.embed(
            values[start:stop], None if groups is None else groups[start:stop]
        )

    runtime.run_chunks(embed, len(values), chunk=rows_per_chunk(values), name="scaling")
