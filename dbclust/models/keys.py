"""The keys of a model's groups, as Python values that stay the same through Parquet, Spark and data frames."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Ints

Key = tuple[int | str | None, ...]

UNSEEN = -1

_TABLE_ENTRIES_A_GROUP = 16
_MICROSECONDS_A_DAY = 86_400_000_000


def distinct_keys(columns: Sequence[Any], count: int) -> tuple[list[Key], Ints]:
    """The keys in these Arrow columns, and each row's place among them. No columns are one group, ()."""
    if not columns:
        return [()], np.zeros(count, np.int64)
    encoded = [_comparable(column).dictionary_encode(null_encoding="encode") for column in columns]
    values = [_plain_values(column.dictionary) for column in encoded]
    indices = [column.indices.to_numpy().astype(np.int64) for column in encoded]
    if len(columns) == 1:
        return list(zip(values[0], strict=True)), indices[0]
    places = indices[0]
    for own, distinct in zip(indices[1:], values[1:], strict=True):
        _, firsts, places = np.unique(places * len(distinct) + own, return_index=True, return_inverse=True)
    parts = (
        map(distinct.__getitem__, own[firsts].tolist()) for own, distinct in zip(indices, values, strict=True)
    )
    return list(zip(*parts, strict=True)), places


class GroupFinder:
    """Finds rows' groups by their keys, in a time that does not grow with the number of groups."""

    def __init__(self, groups: Mapping[Key, int]) -> None:
        self._groups = groups
        self._by_value = {key[0]: group for key, group in groups.items() if len(key) == 1}
        # Small integers, the commonest keys, index a table. Its last entry is for those outside it.
        whole = {key: group for key, group in self._by_value.items() if isinstance(key, int)}
        self._least, span = min(whole, default=0), max(whole, default=0) - min(whole, default=0)
        self._table: Ints | None = None
        if whole and span < _TABLE_ENTRIES_A_GROUP * len(whole) and abs(self._least) < 2**53:
            self._table = np.full(span + 2, UNSEEN)
            self._table[np.array(list(whole)) - self._least] = list(whole.values())

    def find(self, columns: Sequence[Any], count: int) -> Ints:
        """Each row's group, or UNSEEN."""
        if not columns:
            return np.full(count, self._groups.get((), UNSEEN))
        if len(columns) > 1:
            keys, places = distinct_keys(columns, count)
            found = _looked_up(self._groups, keys)
        elif self._table is not None and _is_plain_integer(column := _comparable(columns[0])):
            entries = (column.to_numpy().astype(np.int64) - self._least).view(np.uint64)
            found, places = self._table, np.minimum(entries, len(self._table) - 1).view(np.int64)
        else:
            encoded = _comparable(columns[0]).dictionary_encode(null_encoding="encode")
            found = _looked_up(self._by_value, _plain_values(encoded.dictionary))
            places = encoded.indices.to_numpy()
        groups: Ints = found.take(places)
        return groups


def _is_plain_integer(column: Any) -> bool:
    return pa.types.is_signed_integer(column.type) and not column.null_count


def _looked_up(groups: Mapping[Any, int], keys: Sequence[Any]) -> Ints:
    return np.fromiter(map(groups.get, keys, repeat(UNSEEN)), np.int64, len(keys))


def _comparable(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
    return column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column


def _plain_values(column: Any) -> list[Any]:
    """Whole numbers and times (in microseconds) as integers, and all else as text."""
    if pa.types.is_date32(column.type):
        return [days and days * _MICROSECONDS_A_DAY for days in column.cast(pa.int32()).to_pylist()]
    if "string" in str(column.type) or _is_plain_integer(column):
        return list(column.to_numpy(zero_copy_only=False).tolist())
    return [value if isinstance(value, int | str | None) else _plain(value) for value in column.to_pylist()]


def _plain(value: Any) -> int | str:
    if isinstance(value, bytes):
        return value.hex()
    if not isinstance(value, float | Decimal) or not math.isfinite(value):
        return str(value)
    return int(value) if value == int(value) else format(Decimal(str(value)), "f").rstrip("0")
