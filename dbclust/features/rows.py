"""The rows as an engine hands them over: Arrow batches in any order, gathered into arrays."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.features.choice import AuxiliaryColumn, Selection
from dbclust.features.schema import CATEGORIES, EXACT_AS_DOUBLE, SourceColumn
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.runtime.errors import DataError
from dbclust.runtime.memory import COPIES, LEAST_COPIES, ROW_BYTES, working_bytes
from dbclust.runtime.messages import show

MISSING_TIME = -(2**63)

_LEAST_WIDTH_TO_OVERWRITE = 96  # narrower rows are sooner copied than ranked


@dataclass(frozen=True)
class SourceRows:
    """In source order, with NaN for NULL.

    parts: for each of `Selection.parts`, a matrix, or an Arrow array of text.
    auxiliaries: by option, each as it is `sent_as`.
    groups: codes that are equal within a group, or None without `partition_by`.
    text_samples: values of each of `Selection.sampled_text`.
    """

    count: int
    parts: Sequence[Any]
    auxiliaries: Mapping[str, Floats] = field(default_factory=dict)
    groups: Ints | None = None
    text_samples: Sequence[Sequence[str | None]] = ()

    def take(self, rows: slice | Ints) -> "SourceRows":
        parts = [
            part[rows] if isinstance(rows, slice) or isinstance(part, np.ndarray) else part.take(rows)
            for part in self.parts
        ]
        auxiliaries = {option: values[rows] for option, values in self.auxiliaries.items()}
        count = len(range(self.count)[rows]) if isinstance(rows, slice) else len(rows)
        return SourceRows(count, parts, auxiliaries, None if self.groups is None else self.groups[rows])


class SourceBlock(NamedTuple):
    """Some rows as an engine hands them over. `numbers` tell them from the table's other rows."""

    rows: SourceRows
    numbers: Ints


def sent_as(auxiliary: AuxiliaryColumn) -> type:
    """A time that float64 might round comes as int64, with MISSING_TIME for NULL: see `features.times`."""
    column = auxiliary.column
    is_wide = auxiliary.reading == "time" and column.kind == "integer" and column.type not in EXACT_AS_DOUBLE
    return np.int64 if is_wide else np.float64


def can_overwrite(call: Call, width: int) -> bool:
    """Whether a method's points take the place of its rows. Gaps that are filled would change the rows' order."""
    method = call.function
    needs_rows = not isinstance(method, Method) or method.takes_block or method.prepares
    return width >= _LEAST_WIDTH_TO_OVERWRITE and not (
        needs_rows or call.imputes or call.metric.projected_width
    )


def held_width(call: Call, width: int) -> int:
    """The width of rows that take as much memory as these do while the call works on them."""
    function, copies = call.function, COPIES
    if isinstance(function, Method) and can_overwrite(call, width) and not call.options.get("partition_by"):
        copies = function.wide_copies
    return math.ceil((8 * copies * width + function.row_bytes - ROW_BYTES) / (8 * COPIES))


def require_room(count: int, width: int) -> None:
    """As much as any function needs."""
    work = f"holding {count:,} rows of {width:,} features"
    copies = LEAST_COPIES if width >= _LEAST_WIDTH_TO_OVERWRITE else COPIES
    runtime.require_memory(working_bytes(count, width, copies), work, "use fewer rows or features")


def uneven_lengths(column: SourceColumn, *lengths: int) -> DataError:
    return DataError(
        f"{show(column.name)} has {min(lengths)} elements in one row and {max(lengths)} in another. "
        "Keep rows of one length in a query as the source."
    )


class RowCollector:
    """Copies each batch straight to its place, so that the features are copied once. Thread-safe.

    A batch's columns are the selection's parts (lists or structs of floats, or text), its auxiliary
    columns, and the group.
    """

    def __init__(self, selection: Selection, count: int) -> None:
        self._selection = selection
        self._count = count
        self._stores = [
            _TextStore() if part[0].kind in CATEGORIES else _MatrixStore(part[0], count)
            for part in selection.parts
        ]
        self._auxiliaries: dict[str, Any] = {
            option: np.empty(count, sent_as(own)) for option, own in selection.auxiliaries.items()
        }
        self._groups = np.empty(count, np.int64) if selection.partition else None

    def add(self, positions: Ints, columns: Sequence[Any]) -> None:
        first, size = int(positions[0]), len(positions)
        is_run = positions[-1] - first == size - 1 and bool((positions[1:] > positions[:-1]).all())
        places = slice(first, first + size) if is_run else positions
        for store, column in zip(self._stores, columns, strict=False):
            store.add(places, column)
        for auxiliary, column in zip(self._auxiliaries.values(), columns[len(self._stores) :], strict=False):
            auxiliary[places] = as_numpy(column)
        if self._groups is not None:
            self._groups[places] = as_numpy(columns[-1])

    def rows(self, text_samples: Sequence[Sequence[str | None]] = ()) -> SourceRows:
        parts = [store.whole() for store in self._stores]
        return SourceRows(self._count, parts, self._auxiliaries, self._groups, text_samples)


class _MatrixStore:
    """A list's length is not in its type, so the matrix is made when the first list comes."""

    def __init__(self, column: SourceColumn, count: int) -> None:
        self._column = column
        self._count = count
        self._matrix: Floats | None = None
        self._gaps: list[slice | Ints] = []
        self._lock = threading.Lock()

    def add(self, places: slice | Ints, batch: Any) -> None:
        if isinstance(batch, pa.StructArray):
            matrix = self._allocated(batch.type.num_fields)
            for feature in range(matrix.shape[1]):
                matrix[places, feature] = as_numpy(batch.field(feature))
        elif (block := as_matrix(self._column, batch)) is None:
            self._gaps.append(places)
        else:
            matrix = self._allocated(block.shape[1])
            if block.shape[1] != matrix.shape[1]:
                raise uneven_lengths(self._column, block.shape[1], matrix.shape[1])
            matrix[places] = block

    def _allocated(self, width: int) -> Floats:
        with self._lock:
            if self._matrix is None:
                require_room(self._count, width)
                self._matrix = np.empty((self._count, width))
            return self._matrix

    def whole(self) -> Floats:
        if self._matrix is None:
            return np.full((self._count, 2), np.nan)  # any width would do but for haversine
        for places in self._gaps:
            self._matrix[places] = np.nan
        return self._matrix


def as_numpy(numbers: Any) -> Any:
    """Read-only, with NaN for NULL. Arrow's own way imports pandas, which takes longer than a small call."""
    return numbers.to_numpy(zero_copy_only=False) if numbers.null_count else np.from_dlpack(numbers)


def as_matrix(column: SourceColumn, batch: Any) -> Any:
    """A batch of structs or lists. None if it has no element to tell the width by."""
    if isinstance(batch, pa.StructArray):
        stacked = np.empty((len(batch), batch.type.num_fields))
        for feature in range(stacked.shape[1]):
            stacked[:, feature] = as_numpy(batch.field(feature))
        return stacked
    values = as_numpy(batch.flatten()) if batch.null_count else _values(batch)
    if not len(values):
        return None
    lengths = _lengths(batch)
    width = int(lengths.max())
    is_whole = lengths == width
    if is_whole.all():
        return values.reshape(-1, width)
    if len(odd := lengths[~is_whole & (lengths > 0)]):
        raise uneven_lengths(column, width, int(odd[0]))
    matrix = np.full((len(batch), width), np.nan)
    matrix[is_whole] = values.reshape(-1, width)
    return matrix


def _values(lists: Any) -> Any:
    """`flatten`, without the detour through Arrow's compute functions that doubles a small batch's cost."""
    if isinstance(lists, pa.FixedSizeListArray):
        width = lists.type.list_size
        start, stop = lists.offset * width, (lists.offset + len(lists)) * width
    else:
        offsets = as_numpy(lists.offsets)
        start, stop = offsets[0], offsets[-1]
    return as_numpy(lists.values)[start:stop]


def _lengths(lists: Any) -> Any:
    if lists.null_count:
        return as_numpy(lists.value_lengths().fill_null(0))
    if isinstance(lists, pa.FixedSizeListArray):
        return np.full(len(lists), lists.type.list_size)
    offsets = as_numpy(lists.offsets)
    return offsets[1:] - offsets[:-1]


class _TextStore:
    def __init__(self) -> None:
        self._batches: list[tuple[Ints, Any]] = []

    def add(self, places: slice | Ints, text: Any) -> None:
        self._batches.append((np.r_[places], text.cast(pa.large_string())))

    def whole(self) -> Any:
        positions, texts = zip(*self._batches, strict=True)
        return pa.concat_arrays(texts).take(np.argsort(np.concatenate(positions), kind="stable"))
