"""Records as BLOBs, which DuckDB can hold, sort and spill. They are plain numbers: nothing is unpickled."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbclust.features.rows import as_numpy

SQL_TYPE = 'STRUCT("key" BIGINT, place BIGINT, bytes BLOB)'


def blobs(data: NDArray[np.uint8], ends: NDArray[Any], count: int) -> Any:
    """`data` cut at `ends`, then empty BLOBs up to `count`."""
    offsets = np.full(count + 1, len(data), np.int64)
    offsets[0], offsets[1 : len(ends) + 1] = 0, ends
    return pa.Array.from_buffers(pa.large_binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def contents(array: Any) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """The bytes of all the BLOBs, and the bounds of each among them."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32)
    bounds = bounds[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


@lru_cache(maxsize=16)
def no_blocks(count: int) -> Any:
    return blobs(np.empty(0, np.uint8), np.zeros(0), count)


@lru_cache(maxsize=16)
def no_blocks_result(count: int) -> Any:
    """As the table that DuckDB would make of them for each batch."""
    return pa.Table.from_arrays([no_blocks(count)], ["block"])


@lru_cache(maxsize=16)
def stand_in_block(count: int) -> Any:
    """For rows that stay in Python. It has one byte, and so is shorter than any record."""
    return blobs(np.zeros(1, np.uint8), np.ones(1), count)


@cache
def empty_piece() -> Any:
    return _pieces(np.zeros(1, np.int64), np.zeros(1, np.int64), no_blocks(1))


def _pieces(keys: NDArray[np.int64], places: NDArray[np.int64], data: Any) -> Any:
    numbers = [pa.Array.from_buffers(pa.int64(), len(keys), [None, pa.py_buffer(n)]) for n in (keys, places)]
    return pa.StructArray.from_arrays([*numbers, data], ["key", "place", "bytes"])


def joined(first: Any, second: Any) -> Any:
    return pa.concat_arrays([first.cast(second.type), second]) if len(first) else second


def in_one_list(entries: Any, count: int) -> Any:
    """A UDF's result for `count` rows: a list of the entries, then empty lists."""
    offsets = np.full(count + 1, len(entries), np.int32)
    offsets[0] = 0
    return pa.Array.from_buffers(
        pa.list_(entries.type), count, [None, pa.py_buffer(offsets)], children=[entries]
    )


class Parcel(NamedTuple):
    """Records for a key, to be cut into pieces of at most so many bytes."""

    key: int
    records: NDArray[Any]
    piece_bytes: int


class Shuffle:
    """Cuts records into pieces on their way into a sort, and joins each key's as they come out.

    It counts what it sends, so it knows when a key is whole. After a sort, it holds one key at a time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._layouts: dict[int, np.dtype[Any]] = {}
        self._sent = Counter[int]()
        self._arrived = Counter[int]()
        self._filling: dict[int, NDArray[np.uint8]] = {}

    @property
    def is_filling(self) -> bool:
        return bool(self._filling)

    def awaits_any(self, first_key: int) -> bool:
        """Whether anything sent to a key from that one up has yet to arrive."""
        return any(key >= first_key for key in self._sent)

    def send(self, parcels: Iterable[Parcel]) -> Any:
        none = np.empty(0, np.int64)
        keys, places, sizes, data = [none], [none], [none], [np.empty(0, np.uint8)]
        for key, records, piece_bytes in parcels:
            with self._lock:
                self._layouts[key] = records.dtype
                first = self._sent[key]
                self._sent[key] += records.nbytes
            starts = np.arange(0, records.nbytes, piece_bytes)
            keys.append(np.full(len(starts), key))
            places.append(first + starts)
            sizes.append(np.minimum(records.nbytes - starts, piece_bytes))
            data.append(np.ascontiguousarray(records).view(np.uint8))
        ends = np.concatenate(sizes).cumsum()
        return _pieces(
            np.concatenate(keys), np.concatenate(places), blobs(np.concatenate(data), ends, len(ends))
        )

    def receive(self, pieces: Any) -> Iterator[tuple[int, NDArray[Any]]]:
        """The keys that these pieces complete, with all their records."""
        keys, places = as_numpy(pieces.field(0)), as_numpy(pieces.field(1))
        data, bounds = contents(pieces.field(2))
        breaks = np.flatnonzero((np.diff(keys) != 0) | (np.diff(places) != np.diff(bounds)[:-1])) + 1
        for first, last in pairwise([0, *breaks.tolist(), len(keys)]):
            key, place, run = int(keys[first]), int(places[first]), data[bounds[first] : bounds[last]]
            if key not in self._filling:
                self._filling[key] = np.empty(self._sent[key], np.uint8)
            self._filling[key][place : place + len(run)] = run
            self._arrived[key] += len(run)
            if self._arrived[key] == self._sent[key]:
                del self._sent[key], self._arrived[key]
                yield key, self._filling.pop(key).view(self._layouts.pop(key))
