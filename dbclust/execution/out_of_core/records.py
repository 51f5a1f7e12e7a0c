"""Rows as NumPy records, the form in which they travel: any run of them is plain bytes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.primitives.points import Ints


def pack(columns: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    layout = np.dtype([(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    records = np.empty(len(next(iter(columns.values()))), layout)
    for name, column in columns.items():
        _by_row(records[name])[:] = _by_row(np.ascontiguousarray(column))
    return records


def unpack(records: NDArray[Any], name: str, dtype: Any = np.float64) -> NDArray[Any]:
    """A field as an array of its own."""
    field = records[name]
    if field.dtype != dtype:
        return field.astype(dtype, order="C")
    column = np.empty(field.shape, dtype)
    _by_row(column)[:] = _by_row(field)
    return column


def _by_row(column: NDArray[Any]) -> NDArray[Any]:
    """NumPy copies a narrow matrix several times faster when it takes each row for one item."""
    return column if column.ndim == 1 else column.view(f"V{column.itemsize * column.shape[1]}")[:, 0]


def opaque(records: NDArray[Any]) -> NDArray[Any]:
    """The records without their fields, which NumPy would move one by one."""
    return records.view(f"V{records.itemsize}")


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([opaque(part) for part in parts]).view(parts[0].dtype)


def split(keys: Ints, records: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each key with its records."""
    if not len(keys):
        return
    if (keys[1:] < keys[:-1]).any():
        steps = keys - keys.min()
        order = np.argsort(steps.astype(np.min_scalar_type(steps.max())), kind="stable")  # a radix sort
        keys, records = keys.take(order), opaque(records).take(order).view(records.dtype)
    bounds = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    for start, stop in pairwise(bounds):
        yield int(keys[start]), records[start:stop]
