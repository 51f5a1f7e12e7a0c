"""What runs on the executors: Arrow batches in, Arrow batches out, around the steps that DuckDB runs too.

Between tasks, blocks, records and summaries travel as pieces: rows of a key and a pickle.
"""

import gc
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.primitives.blocks import Records
from dbclust.algorithms.primitives.points import Ints, Labels
from dbclust.engines.spark.batches import in_parts
from dbclust.execution.answers import answer, answer_types, to_arrow
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.execution.out_of_core.records import joined
from dbclust.execution.request import Request
from dbclust.features.rows import RowCollector, SourceBlock, SourceRows
from dbclust.functions.declarations import Function, load
from dbclust.models.loading import Model
from dbclust.models.predicting import Predictor, predictor_for
from dbclust.runtime.errors import DbclustError
from dbclust.runtime.messages import speaking_for
from dbclust.runtime.passes import Pass, summarize_all

Batches = Iterator[Any]
Task = Callable[[Batches], Batches]

# The keys of pieces that are bound for no tile.
ANSWERS, SUMMARY = -1, -2
REFUSAL = "refusal"

_PIECE_BYTES = 4 << 20
_BLOCK_BYTES_A_ROW = 1 << 10
_BATCH_ROWS = 1 << 16
_PROTOCOL = 5  # the first that copies an array only once


class Allowance(NamedTuple):
    """What a task of the function may use. `version` is the caller's dbclust."""

    function_name: str
    threads: int
    memory: int
    version: str | None

    @contextmanager
    def running(self) -> Iterator[None]:
        with runtime.running(runtime.Job(self.threads, self.memory)), speaking_for(self.function_name):
            if self.version and version() not in (self.version, None):
                raise DbclustError(not_installed(self.version))
            _freeze_libraries(len(sys.modules))
            yield


@cache
def _freeze_libraries(module_count: int) -> None:
    """Spark's worker collects garbage after each task, which takes 0.1 s among all of Numba's objects."""
    gc.freeze()


@cache
def version() -> str | None:
    """None where the package was shipped as plain files."""
    return next((found.version for found in metadata.distributions(name="dbclust")), None)


def not_installed(wanted: str | None) -> str:
    return (
        f"Spark's executors do not have this program's version of dbclust ({wanted}). Install it in the "
        "Python that they run."
    )


def run_refusing(allowance: Allowance, schema: Any, task: Task, batches: Batches) -> Batches:
    """A refusal goes out as a row, and later tasks pass it on. Raised, it would be retried and logged as a crash."""
    try:
        for batch in run(allowance, task, map(_unless_refused, batches)):
            yield batch.append_column(REFUSAL, pa.nulls(len(batch), pa.binary()))
    except DbclustError as error:
        deque(batches, maxlen=0)  # Spark discards a worker that leaves input unread
        yield pa.RecordBatch.from_pylist([{REFUSAL: pickle.dumps(error)}], schema)


def _unless_refused(batch: Any) -> Any:
    if REFUSAL not in batch.schema.names:
        return batch
    if refusals := batch[REFUSAL].drop_null():
        raise pickle.loads(refusals[0].as_py())
    return batch.drop_columns(REFUSAL)


def run(allowance: Allowance, task: Task, batches: Batches) -> Batches:
    with allowance.running():
        yield from task(batches)


def answer_as_rows(request: Request, count: int, text_samples: Sequence[Any], batches: Batches) -> Batches:
    """The function on all of a source's `inputs`. A method's answer for a row has that row's number."""
    for first, columns, _ in answer(request, _whole(request, count, text_samples, batches)) if count else ():
        yield from numbered_batches(first, columns)


def numbered_batches(first: int, columns: Mapping[str, Any]) -> Batches:
    places = first + np.arange(len(next(iter(columns.values()))))
    yield from pa.table({"row_no": places, **columns}).to_batches(_BATCH_ROWS)


def report_as_piece(request: Request, count: int, text_samples: Sequence[Any], batches: Batches) -> Batches:
    if count:
        run_report = load(request.call.function.run)
        yield _piece(SUMMARY, run_report(request, _whole(request, count, text_samples, batches)))


def _whole(request: Request, count: int, text_samples: Sequence[Any], batches: Batches) -> SourceRows:
    collector = RowCollector(request.selection, count)
    for batch in batches:
        collector.add(batch.column(0).to_numpy(), in_parts(request, batch.columns[1:]))
    return collector.rows(text_samples)


class _HeldBlock(NamedTuple):
    """Every pass ships it from the JVM again, so its numbers are a range where they can be. Unpickled, it is a
    `SourceBlock`."""

    rows: SourceRows
    numbers: range | Ints

    def __reduce__(self) -> tuple[Any, ...]:
        return _source_block, tuple(self)


def _source_block(rows: SourceRows, numbers: range | Ints) -> SourceBlock:
    return SourceBlock(
        rows, np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
    )


def pack(request: Request, batches: Batches) -> Batches:
    """From a source's `inputs` to blocks, so that the passes need not convert the rows again."""
    return pack_with(partial(_block, request), batches)


def pack_with(make_block: Callable[[Sequence[Any]], Any], batches: Batches) -> Batches:
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.nbytes
        if size >= _PIECE_BYTES:
            yield _padded(_piece(0, make_block(waiting)))
            waiting, size = [], 0
    if waiting:
        yield _padded(_piece(0, make_block(waiting)))


def _padded(piece: Any) -> Any:
    """With empty rows. Spark ends a batch at 10,000 rows or 64 MB, and sends small ones four times as fast."""
    padding = [pa.nulls(piece.nbytes // _BLOCK_BYTES_A_ROW, field.type) for field in piece.schema]
    return pa.concat_batches([piece, pa.record_batch(padding, piece.schema)])


def _block(request: Request, batches: Sequence[Any]) -> _HeldBlock:
    numbers = np.concatenate([batch.column(0).to_numpy() for batch in batches])
    collector, first = RowCollector(request.selection, len(numbers)), 0
    for batch in batches:
        collector.add(np.arange(first, first + len(batch)), in_parts(request, batch.columns[1:]))
        first += len(batch)
    is_a_run = (np.diff(numbers) == 1).all()
    return _HeldBlock(collector.rows(), range(numbers[0], numbers[-1] + 1) if is_a_run else numbers)


def summarize(step: Pass, batches: Batches) -> Batches:
    summary = summarize_all(step, (pickle.loads(piece) for _, piece in _pieces(batches)))
    if summary is not None:
        yield _piece(SUMMARY, summary)


def unchanged(summary: Any) -> Any:
    return summary


def label_batch(allowance: Allowance, request: Request, stage: FinalStage, inputs: Sequence[Any]) -> Any:
    """Where a row's label needs no other row."""
    places = np.arange(len(inputs[0]))
    with allowance.running():
        collector = RowCollector(request.selection, len(places))
        collector.add(places, in_parts(request, inputs))
        answers, _ = stage.route(SourceBlock(collector.rows(), places))
        return _as_struct(stage.columns(answers, {}), request.call.function)


@dataclass
class Prediction:
    """Labels a batch of inputs. Each task unpickles a copy, and so builds the model's search once."""

    allowance: Allowance
    request: Request
    model: Model
    _predictor: Predictor | None = None

    def __call__(self, inputs: Sequence[Any]) -> Any:
        with self.allowance.running():
            self._predictor = self._predictor or predictor_for(self.request, self.model)
            found = self._predictor.predict(in_parts(self.request, inputs))
            return _as_struct(found, self.request.call.function)


def _as_struct(columns: Mapping[str, Any], function: Function) -> Any:
    fields = to_arrow(columns, answer_types(function))
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def route(stage: FinalStage, batches: Batches) -> Batches:
    for _, piece in _pieces(batches):
        answers, tiles = stage.route(pickle.loads(piece))
        yield from _records([(ANSWERS, answers), *tiles])


def work(stage: FinalStage, only_early: bool, batches: Batches) -> Batches:
    """Takes pieces in the order of their keys, and holds one tile at a time. Those not due are passed on."""
    for key, pieces in groupby(_pieces(batches), lambda keyed: keyed[0]):
        if key < 0 or (only_early and not stage.is_early(key)):
            yield from (_batch([key], [piece]) for _, piece in pieces)
            continue
        answers, summary, onward = stage.work(key, joined([pickle.loads(piece) for _, piece in pieces]))
        yield from _records([(ANSWERS, answers), *onward])
        yield _piece(SUMMARY, (key, summary))


def finish(stage: FinalStage, numbers: Mapping[int, Labels], batches: Batches) -> Batches:
    """From pieces of answers to rows with their final numbers."""
    types = answer_types(stage.reader.call.function)
    for _, piece in _pieces(batches):
        answers = pickle.loads(piece)
        columns = to_arrow(stage.columns(answers, numbers), types)
        yield pa.record_batch({"row_no": answers["row"].copy(), **columns})


def _pieces(batches: Batches) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        keys, pieces = batch.columns
        for row in np.flatnonzero(keys.is_valid()).tolist():
            yield keys[row].as_py(), pieces[row].as_buffer()


def _records(keyed: Iterable[tuple[int, Records]]) -> Batches:
    """In pieces, and batches of them, that stay small however large a tile is."""
    keys, pieces, size = [], [], 0
    for key, records in keyed:
        step = max(1, _PIECE_BYTES // records.itemsize)
        for first in range(0, len(records), step):
            keys.append(key)
            pieces.append(pickle.dumps(records[first : first + step], _PROTOCOL))
            size += len(pieces[-1])
            if size >= _PIECE_BYTES:
                yield _batch(keys, pieces)
                keys, pieces, size = [], [], 0
    if keys:
        yield _batch(keys, pieces)


def _piece(key: int, value: Any) -> Any:
    return _batch([key], [pickle.dumps(value, _PROTOCOL)])


def _batch(keys: Sequence[int], pieces: Sequence[Any]) -> Any:
    data = pa.array([memoryview(piece) for piece in pieces], pa.binary())
    return pa.record_batch({"key": pa.array(keys, pa.int64()), "piece": data})
