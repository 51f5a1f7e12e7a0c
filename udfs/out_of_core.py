"""What Python holds of a statement on a table over the memory budget. DuckDB holds the rows."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.primitives.blocks import Records
from dbclust.algorithms.primitives.points import Labels
from dbclust.engines.duckdb.planning.blocks import passes_of
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.out_of_core import sizes
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.execution.out_of_core.frames import as_frame, read_frames
from dbclust.execution.out_of_core.records import joined, split
from dbclust.execution.out_of_core.sweep import Sweep
from dbclust.execution.request import Request
from dbclust.features.rows import SourceBlock, as_numpy
from dbclust.functions.declarations import Method, load
from dbclust.runtime.memory import bytes_in
from dbclust.runtime.passes import Merger, Pass

from . import pieces
from .packing import Packer
from .pieces import Parcel

# DuckDB hands a UDF this many values at a time, and its sort holds this many in memory, whatever their size.
_VECTOR = 2048
_SORT_PARTITION = 122_880

# Keys from here up are those of tiles. Below are the stretches of the source that answers go back to.
_FIRST_TILE = 1 << 48


class OutOfCoreInbox:
    """The methods are called in the order in which they stand, each for all the rows before the next."""

    def __init__(
        self, request: Request, count: int, widths: list[int], text_samples: list[list[str | None]]
    ) -> None:
        job = runtime.current_job()
        self._count = count
        self._is_report = not isinstance(request.call.function, Method)
        self._types = answer_types(request.call.function)
        block_bytes = np.clip(job.memory_budget // (16 * job.threads * _VECTOR), 256, 16_384)
        self._packer = Packer(request, count, widths, int(block_bytes))
        self._piece_bytes = int(np.clip(job.memory_budget // (4 * _SORT_PARTITION), 256, 4096))
        self._shuffle = pieces.Shuffle()
        self._stretch = sizes.for_width(1).block_rows
        self._enough_rows = sizes.for_width(sum(widths)).block_rows // job.threads
        self._batches_at_once = min(16, int(block_bytes) // (8 * (sum(widths) + 2)))
        self._unpacked: list[Sequence[Any]] = []
        self._waiting: list[Records] = []
        self._passes = load(passes_of(request))(request, count, text_samples)
        self._lock = threading.Lock()
        self._stage = ExitStack()
        self._step: Pass = next(self._passes)
        self._merger = Merger(self._step.merge)
        self._result: Any = None
        self._sweep: Sweep[list[Parcel]] | None = None
        self._summaries: dict[int, Any] = {}
        self._onward: dict[int, list[Records]] = {}
        self._numbers: dict[int, Labels] | None = None
        self._rows_seen = self._answered = self._round = self._held = 0
        self.is_done = self._is_packed = self._is_clustering = False
        self.first_number = 0
        self._begin("packing")

    @property
    def is_filling(self) -> bool:
        """While packing it holds next to nothing, and may wait long for a join that spills."""
        return self._shuffle.is_filling or (self._is_packed and self._rows_seen > 0)

    def _begin(self, name: str) -> None:
        self._stage.close()
        self._report = self._stage.enter_context(runtime.stage(name, self._count))

    def _count_rows(self, rows: int) -> bool:
        """Whether these are the last rows of a scan."""
        self._report(rows)
        self._rows_seen = (self._rows_seen + rows) % self._count
        return not self._rows_seen

    def _fill_block(self, blocks: Any) -> SourceBlock | None:
        """DuckDB may hand over only a few blocks at a time. They wait here until they are worth a step."""
        records = self._packer.records(blocks)
        with self._lock:
            self._waiting.append(records)
            is_last = self._count_rows(len(records))
            if not is_last and sum(map(len, self._waiting)) < self._enough_rows:
                return None
            parts, self._waiting = self._waiting, []
        return self._packer.unpack(joined(parts))

    def receive(self, batch: Sequence[Any]) -> Any:
        """Full batches of narrow rows wait for more, since each step of packing costs more than their values do."""
        size = len(batch[0])
        with self._lock:
            self._unpacked.append(batch)
            if self._count_rows(size):
                self._is_packed = True
                self._begin(self._step.name)
            elif size == _VECTOR and len(self._unpacked) < self._batches_at_once:
                return pieces.no_blocks_result(size)
            batches, self._unpacked = self._unpacked, []
            numbers, *columns = (
                pa.concat_arrays(own) if own[1:] else own[0] for own in zip(*batches, strict=True)
            )
            return self._packer.pack(as_numpy(numbers), columns, size)

    def summarize(self, blocks: Any) -> None:
        if (block := self._fill_block(blocks)) is not None:
            summary = self._step.summarize(block)
            with self._lock:
                self._merger.add(summary)

    def advance(self) -> bool:
        assert self._rows_seen == 0, "a round missed some rows"
        self._round += 1
        self._stage.close()
        try:
            self._step = self._passes.send(self._merger.total())
        except StopIteration as stop:
            self._result = stop.value
            if isinstance(self._result, FinalStage) and self._result.tiles_at_once:
                self._sweep = Sweep(self._result, self._work_on)
        self._merger = Merger(self._step.merge)
        self._begin(f"{self._step.name}, round {self._round}" if self._result is None else "labelling")
        return self._result is None

    def route(self, blocks: Any) -> Any:
        with self._lock:
            self._round, is_first = 0, self._round > 0
        call_for_report = pieces.empty_piece()[: int(is_first and self._is_report)]
        if not isinstance(self._result, FinalStage):
            return call_for_report
        if (block := self._fill_block(blocks)) is None:
            return call_for_report
        answers, tiles = self._result.route(block)
        parcels = self._homeward(answers)
        if self._sweep:
            worked, tiles = self._sweep.add(block.numbers, tiles)
            parcels += chain(*worked)
        parcels += [Parcel(_FIRST_TILE + key, own, self._piece_bytes) for key, own in tiles]
        return pieces.joined(call_for_report, self._shuffle.send(parcels))

    def _homeward(self, answers: Records) -> list[Parcel]:
        """However small the frames are, a vector of their pieces must not unpack to much more than a stretch."""
        parcels = []
        for key, own in split(answers["row"] // self._stretch, answers):
            frame = as_frame(own)
            piece_bytes = len(frame) * self._stretch // (len(own) * _VECTOR)
            parcels.append(Parcel(key, frame, min(max(piece_bytes, 1), self._piece_bytes)))
        return parcels

    def work(self, arrived: Any) -> Any:
        """Pieces that hold answers already sort first, and go on as they are."""
        answered = int(np.count_nonzero(as_numpy(arrived.field(0)) < _FIRST_TILE))
        parcels: list[Parcel] = []
        for key, records in self._shuffle.receive(arrived[answered:]) if answered < len(arrived) else ():
            if not self._is_clustering:
                self._is_clustering = True
                self._begin("clustering")
            parcels += self._work_on(key - _FIRST_TILE, [records])
            if not self._shuffle.awaits_any(_FIRST_TILE):
                for tile in sorted(self._onward):
                    parcels += self._work_on(tile, [])
        return pieces.joined(arrived[:answered], self._shuffle.send(parcels))

    def _work_on(self, tile: int, parts: list[Records]) -> list[Parcel]:
        records = joined(parts + self._onward.pop(tile, []))
        answers, self._summaries[tile], onward = self._result.work(tile, records)
        for later, own in onward:
            self._onward.setdefault(later, []).append(own)
        with self._lock:
            self._held += bytes_in((self._summaries[tile], onward))
        work = "holding the result" if self._is_report else "joining the tiles' clusters"
        runtime.require_memory(self._held, work, "ask for fewer, larger clusters")
        if self._is_clustering:
            self._report(len(answers))
        return self._homeward(answers)

    def answer(self, arrived: Any) -> tuple[int, dict[str, Any]]:
        """The answers that are now complete, and the number of the first."""
        assert self._result is not None, "the answer was asked for before the last round"
        if self._is_report:
            self._finish()
            columns = self._result if isinstance(self._result, dict) else self._result.report(self._summaries)
            return 0, to_arrow(columns, self._types)
        if self._numbers is None:
            self._numbers, self._summaries = self._result.merge(self._summaries), {}
        runtime.checkpoint()
        is_blocks = arrived.field(0).null_count > 0
        first, answers = self._answered, self._label(arrived.field(2)) if is_blocks else self._gather(arrived)
        self._answered += len(answers["cluster"])
        if self._answered == self._count:
            self._finish()
        return first, to_arrow(self._result.columns(answers, self._numbers), self._types)

    def _label(self, blocks: Any) -> Records:
        answers: Records = self._result.no_answers(0)
        if (block := self._fill_block(blocks)) is not None:
            expected = np.arange(self._answered, self._answered + block.rows.count)
            assert np.array_equal(block.numbers, expected), "the blocks are out of order"
            answers = self._result.route(block)[0]
        return answers

    def _gather(self, arrived: Any) -> dict[str, Any]:
        layout = self._result.no_answers(0).dtype
        parts = [part for _, own in self._shuffle.receive(arrived) for part in read_frames(own, layout)]
        count = sum(len(part["row"]) for part in parts)
        answers = {name: np.empty(count, layout[name]) for name in layout.names if name != "row"}
        for part in parts:
            rows = part["row"] - self._answered
            for name, field in answers.items():
                field[rows] = part[name]
        return answers

    def _finish(self) -> None:
        self._stage.close()
        self.is_done = True
