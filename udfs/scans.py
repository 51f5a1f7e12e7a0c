"""What Python holds of a statement that streams its rows once for each pass, as `sql/explanation.sql` does."""

import threading
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from dbclust import runtime
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.request import Request
from dbclust.functions.declarations import load
from dbclust.reports.explaining.columns import as_block
from dbclust.runtime.passes import Merger, Pass, summarize_all

_MOST_BLOCK_BYTES = 16 << 20


class Scans:
    """Blocks that all fit in a part of the memory budget are kept, and then one scan serves every pass."""

    def __init__(self, request: Request, count: int, collated: list[int]) -> None:
        """`collated` has the positions of the source's columns that have a collation."""
        job = runtime.current_job()
        self._count, self._types = count, answer_types(request.call.function)
        self._block_bytes = min(_MOST_BLOCK_BYTES, job.memory_budget // (32 * job.threads))
        self._passes = load(request.call.function.run)(request, collated)
        self._step: Pass = next(self._passes)
        self._merger = Merger(self._step.merge)
        self._lock = threading.Lock()
        self._waiting: list[Any] = []
        self._kept: list[Any] = []
        self._room = job.memory_budget // 4
        self._rows_seen = self._waiting_bytes = 0
        self._result: dict[str, Any] = {}
        self.is_done = False
        self.first_number = 0

    @property
    def is_filling(self) -> bool:
        """Never: a join that spills may pause a scan for long."""
        return False

    def receive(self, columns: Sequence[Any]) -> Any:
        """Returns a value that is not NULL for each row, so that SQL can count them."""
        batch = pa.record_batch(list(columns), names=list(map(str, range(len(columns)))))
        with self._lock:
            self._waiting.append(batch)
            self._rows_seen += len(batch)
            self._waiting_bytes += batch.get_total_buffer_size()
            batches = []
            if self._rows_seen == self._count or self._waiting_bytes >= self._block_bytes:
                batches, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if batches:
            self._add(as_block(batches))
        return pa.repeat(b"", len(batch))

    def _add(self, block: Any) -> None:
        summary = self._step.summarize(block)
        with self._lock:
            self._merger.add(summary)
            self._room -= block.nbytes
            self._kept = [*self._kept, block] if self._room >= 0 else []

    def advance(self) -> bool:
        """Whether another scan is needed."""
        assert self._rows_seen == self._count, "a scan missed some rows"
        try:
            self._step = self._passes.send(self._merger.total())
            while self._kept:
                self._step = self._passes.send(summarize_all(self._step, self._kept))
        except StopIteration as stop:
            self._result, self._kept = stop.value, []
            return False
        self._merger, self._rows_seen = Merger(self._step.merge), 0
        return True

    def answer(self, arrived: Any) -> tuple[int, dict[str, Any]]:
        self.is_done = True
        return 0, to_arrow(self._result, self._types)
