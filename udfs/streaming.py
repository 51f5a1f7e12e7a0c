"""The UDFs of `sql/answer.sql`: rows stream in, and the last batch gets the answer."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.answers import answer, answer_types, arrow_type, to_arrow
from dbclust.call import speaking_for
from dbclust.declarations import Function
from dbclust.features.rows import RowCollector
from dbclust.functions import all_functions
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
    return f"STRUCT(answer_no BIGINT, {fields})[]"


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
    name = inbox.request.call.function.name
    try:
        with runtime.running(inbox.job), speaking_for(name):
            if not inbox.collector.add(row_numbers.to_numpy(), columns):
                return _empty_lists(name, len(tickets))
            inboxes.remove(ticket)
            return _in_last_list(
                answer(inbox.request, inbox.collector.rows(inbox.text_samples)), len(tickets)
            )
    except BaseException:
        inboxes.remove(ticket)
        raise


@lru_cache(maxsize=64)
def _empty_lists(function_name: str, count: int) -> Any:
    types = answer_types(all_functions()[function_name])
    return _in_last_list({name: pa.nulls(0, arrow_type(type_)) for name, type_ in types.items()}, count)


def _in_last_list(columns: dict[str, Any], list_count: int) -> Any:
    size = len(next(iter(columns.values())))
    columns = to_arrow({"answer_no": np.arange(size)}, {"answer_no": "BIGINT"}) | columns
    offsets = np.zeros(list_count + 1, np.int32)
    offsets[-1] = size
    rows = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    return pa.Array.from_buffers(
        pa.list_(rows.type), list_count, [None, pa.py_buffer(offsets)], children=[rows]
    )
