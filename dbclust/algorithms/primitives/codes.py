"""Sorting whole numbers and looking them up: by place in a table where their range is short."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.points import Ints

_MOST_TABLE_SIZE = 4  # entries for each code


def is_rising(numbers: Ints) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


def _table_size(low: int, high: int, count: int) -> int | None:
    return high - low + 1 if high - low < _MOST_TABLE_SIZE * count else None


def order_of(codes: Ints) -> Ints:
    low = int(codes.min())
    if size := _table_size(low, int(codes.max()), len(codes)):
        table = np.full(size, -1)
        table[codes - low] = np.arange(len(codes))
        if len(order := table if size == len(codes) and table.min() >= 0 else table[table >= 0]) == len(
            codes
        ):
            return order
    return np.argsort(codes)


def places_among(codes: Ints, wanted: Sequence[Ints]) -> list[Ints]:
    """For each array, where its numbers are among the rising `codes`, or -1."""
    if not len(codes):
        return [np.full(len(keys), -1) for keys in wanted]
    low, high = int(codes[0]), int(codes[-1])
    size = _table_size(low, high, len(codes))
    if size is None or any(keys.min(initial=low) < low or keys.max(initial=high) > high for keys in wanted):
        import pyarrow.compute as compute  # slow to import

        def by_hash(keys: Ints) -> Any:
            return np.from_dlpack(compute.index_in(keys, pa.array(codes)).fill_null(-1)).astype(np.int64)

        return runtime.run_each(by_hash, wanted)
    if size == len(codes):
        return [keys - low for keys in wanted]
    table = np.full(size, -1)
    table[codes - low] = np.arange(len(codes))
    return [take_rows(table, keys - low) for keys in wanted]
