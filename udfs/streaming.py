"""The UDFs of `sql/answer.sql`: open an inbox, stream the rows into it, run the function."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.engines.duckdb.planning.blocks import passes_of
from dbclust.engines.duckdb.templates import identifier
from dbclust.execution.answers import answer, answer_types, to_arrow
from dbclust.execution.out_of_core import sizes
from dbclust.execution.request import Request, read_request
from dbclust.features.encoding import FREE_TEXT_WIDTH, MOST_CATEGORIES, Form, check_category_count
from dbclust.features.rows import RowCollector, as_numpy, held_width
from dbclust.features.schema import CATEGORIES
from dbclust.functions.declarations import Function, FunctionKind, load
from dbclust.runtime.messages import speaking_for

from . import inboxes, pieces
from .jobs import enter_statement, start_job

_BATCH_ROWS = 2048
_VALUES_A_COPY = 1 << 19
_ROWS_A_CHUNK = 1 << 15


class _Whole:
    """The inbox of a table that fits the memory budget. `out_of_core.OutOfCoreInbox` is that of a larger one."""

    def __init__(
        self, request: Request, count: int, width: int, text_samples: list[list[str | None]]
    ) -> None:
        self._request = request
        self._collector = RowCollector(request.selection, count)
        self._text_samples = text_samples
        self._unseen = count
        self._waiting: list[Sequence[Any]] = []
        self._batches_a_copy = max(1, _VALUES_A_COPY // (_BATCH_ROWS * (width + 1)))
        self._lock = threading.Lock()
        self._copier = ThreadPoolExecutor(1, thread_name_prefix="dbclust-copier")
        self._copying: Future[None] | None = None
        self._parts: Any = None
        self.is_done = False
        self.first_number = 0  # of the answers: see sql/labels.sql

    @property
    def is_filling(self) -> bool:
        return self._unseen > 0

    def receive(self, columns: Sequence[Any]) -> Any:
        """Batches are copied several at a time, since each step of a copy costs more than its few values do.

        DuckDB hands them over on one thread, so another does the copying meanwhile.
        """
        size = len(columns[0])
        with self._lock:
            self._waiting.append(columns)
            self._unseen -= size
            if self._unseen and len(self._waiting) < self._batches_a_copy:
                return pieces.no_blocks_result(size)
            batches, self._waiting = self._waiting, []
            if self._copying is not None:
                self._copying.result()
            if self._unseen and runtime.current_job().threads > 1:
                self._copying = self._copier.submit(copy_context().run, self._copy_batches, batches)
            else:
                self._copy_batches(batches)
            return pieces.no_blocks_result(size) if self._unseen else pieces.stand_in_block(size)

    def _copy_batches(self, batches: Sequence[Sequence[Any]]) -> None:
        columns = [pa.concat_arrays(parts) if parts[1:] else parts[0] for parts in zip(*batches, strict=True)]
        self._collector.add(as_numpy(columns[0]), columns[1:])

    def receive_all(self, lists: Any) -> None:
        columns = lists.chunk(0)[0].values.flatten()
        runtime.run_chunks(self._copy, len(columns[0]), columns, chunk=_ROWS_A_CHUNK, name="reading")
        self._unseen = 0

    def _copy(self, start: int, stop: int, columns: Sequence[Any]) -> None:
        numbers, *values = (column.slice(start, stop - start) for column in columns)
        self._collector.add(as_numpy(numbers), values)

    def route(self, blocks: Any) -> Any:
        return pieces.empty_piece()

    work = route

    def answer(self, arrived: Any) -> tuple[int, dict[str, Any]]:
        assert not self._unseen, "some rows never came"
        self._parts = self._parts or answer(self._request, self._collector.rows(self._text_samples))
        first, columns, self.is_done = next(self._parts)
        return first, columns


def answer_fields(function: Function) -> str:
    return ", ".join(f"{identifier(name)} {type_}" for name, type_ in answer_types(function).items())


def return_type(function: Function) -> str:
    return f"STRUCT(answer_no BIGINT, {answer_fields(function)})[]"


def open_inbox(*columns: Any) -> Any:
    """Takes the arguments in `sql/answer.sql` and, from `sql/gathered.sql`, a list of all the rows too."""
    requests, counts, first_numbers, widths, text_samples, connections, queries, *lists = columns
    request, count = read_request(requests[0].as_py()), counts[0].as_py()
    statement = enter_statement(request, connections, queries)
    ticket = -1
    if count:
        name, job = request.call.function.name, start_job(request)
        samples = [sample or [] for sample in text_samples[0].as_py()]
        with runtime.running(job), speaking_for(name):
            if request.call.function.kind is FunctionKind.EXPLANATION:
                inbox = load("dbclust.udfs.scans:Scans")(request, count, widths[0].as_py())
            elif "pairs" in request.schemas:
                inbox = load("dbclust.udfs.pairs:PairInbox")(request, count)
            else:
                inbox = _inbox_for(request, count, [width or 2 for width in widths[0].as_py()], samples)
            for rows in lists:
                inbox.receive_all(rows)
        inbox.first_number = first_numbers[0].as_py()
        ticket = inboxes.add(inbox, name, job, statement)
    return to_arrow({"ticket": np.array([ticket])}, {"ticket": "BIGINT"})["ticket"]


def _inbox_for(request: Request, count: int, widths: list[int], samples: list[list[str | None]]) -> Any:
    for place, part in enumerate(request.selection.parts):
        if part[0].kind in CATEGORIES and request.call.function.prepares:
            widths[place] = 1 if widths[place] <= MOST_CATEGORIES else FREE_TEXT_WIDTH
        elif part[0].kind in CATEGORIES:
            check_category_count(part[0], widths[place])
            form = Form.for_column(request.call, widths[place], count)
            widths[place] = form.width(widths[place] + request.call.imputes)
    if count <= sizes.for_width(held_width(request.call, sum(widths))).most_rows:
        return _Whole(request, count, sum(widths), samples)
    if not passes_of(request):
        raise sizes.too_large(request.call, count, sum(widths))
    return load("dbclust.udfs.out_of_core:OutOfCoreInbox")(request, count, widths, samples)  # imports Numba


def receive(*batch: Any) -> Any:
    """Takes a ticket, row numbers, and the columns that a `RowCollector` takes."""
    tickets, *columns = [column.chunk(0) for column in batch]
    with inboxes.using(tickets) as inbox:
        return inbox.receive(columns)


def receive_all(tickets: Any, lists: Any) -> Any:
    """Takes one list of all the rows, each a struct of what `receive` takes."""
    with inboxes.using(tickets) as inbox:
        inbox.receive_all(lists)
    return tickets


def run_function(tickets: Any, arrived: Any) -> Any:
    with inboxes.working_on(tickets) as inbox:
        first, columns = inbox.answer(arrived.chunk(0))
    if inbox.is_done:
        inboxes.remove(tickets[0].as_py())
    return numbered_list(columns, first + inbox.first_number, len(tickets))


def numbered_list(columns: dict[str, Any], first: int, count: int) -> Any:
    """Answers as the `return_type`, for a UDF's `count` rows."""
    numbers = np.arange(first, first + len(next(iter(columns.values()))))
    columns = to_arrow({"answer_no": numbers}, {"answer_no": "BIGINT"}) | columns
    return pieces.in_one_list(pa.StructArray.from_arrays(list(columns.values()), list(columns)), count)
