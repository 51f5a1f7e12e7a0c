"""The UDFs of `sql/answer.sql`: open an inbox, stream the rows into it, run the function."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.answers import answer, answer_types, to_arrow
from dbclust.call import speaking_for
from dbclust.declarations import Function
from dbclust.features.rows import RowCollector
from dbclust.planning.templates import identifier
from dbclust.request import Request, read_request

from . import inboxes
from .jobs import start_job


class _Inbox(NamedTuple):
    request: Request
    job: runtime.Job
    collector: RowCollector
    text_samples: list[list[str | None]]


def return_type(function: Function) -> str:
    fields = ", ".join(f"{identifier(name)} {type_}" for name, type_ in answer_types(function).items())
    return f"STRUCT(answer_no INTEGER, {fields})[]"


def open_inbox(requests: Any, counts: Any, text_samples: Any) -> Any:
    request, count = read_request(requests[0].as_py()), counts[0].as_py()
    ticket = -1
    if count:
        samples = [sample or [] for sample in text_samples[0].as_py()]
        ticket = inboxes.add(
            _Inbox(request, start_job(request), RowCollector(request.selection, count), samples)
        )
    return to_arrow({"ticket": np.array([ticket])}, {"ticket": "BIGINT"})["ticket"]


def receive(*batch: Any) -> Any:
    """Takes a ticket, row numbers, and the columns that a `RowCollector` takes."""
    tickets, row_numbers, *columns = (column.chunk(0) for column in batch)
    ticket = tickets[0].as_py()
    inbox: _Inbox = inboxes.get(ticket)
    try:
        with runtime.running(inbox.job), speaking_for(inbox.request.call.function.name):
            if inbox.collector.add(row_numbers.to_numpy(), columns):
                inboxes.mark_full(ticket)
    except BaseException:
        inboxes.remove(ticket)
        raise
    return _receipts(len(tickets))


@lru_cache(maxsize=16)
def _receipts(count: int) -> Any:
    return pa.nulls(count).is_null()


def run_function(tickets: Any, row_counts: Any) -> Any:
    ticket = tickets[0].as_py()
    inbox: _Inbox = inboxes.get(ticket)
    inboxes.remove(ticket)
    rows = inbox.collector.rows(inbox.text_samples)
    assert rows.count == row_counts[0].as_py(), "some rows never arrived"
    with runtime.running(inbox.job):
        columns = answer(inbox.request, rows)
    size = len(next(iter(columns.values())))
    columns = to_arrow({"answer_no": np.arange(size, dtype=np.int32)}, {"answer_no": "INTEGER"}) | columns
    offsets = pa.py_buffer(np.array([0, size], np.int32))
    entries = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    return pa.Array.from_buffers(pa.list_(entries.type), 1, [None, offsets], children=[entries])
