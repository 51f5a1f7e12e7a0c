"""The UDFs of `sql/pulled.sql`: run a method and hold its labels, then hand them out by row number."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.execution.answers import to_arrow

from . import inboxes, pieces


class _HeldLabels:
    """They outlast the scan for a while, since a recursive query may scan again. A reader may pause for long."""

    def __init__(self, columns: dict[str, Any]) -> None:
        rows = pa.StructArray.from_arrays(list(columns.values()), list(columns))
        self._table = pa.Table.from_arrays([rows], ["answer"])
        self._unread = self.count = len(rows)
        self._lock = threading.Lock()

    @property
    def is_filling(self) -> bool:
        """Which makes an inbox go soon after its last use."""
        return self._unread <= 0

    def of_rows(self, numbers: Any) -> Any:
        """The numbers rise, but a filter may have left gaps."""
        first, last = numbers[0].as_py(), numbers[-1].as_py()
        with self._lock:
            self._unread -= len(numbers)
        is_run = last - first == len(numbers) - 1
        return self._table.slice(first, len(numbers)) if is_run else self._table.take(numbers)


def hold(tickets: Any) -> Any:
    ticket = tickets[0].as_py()
    with inboxes.working_on(tickets) as inbox:
        held = _HeldLabels(inbox.answer(None)[1])
        inboxes.replace(ticket, held)
    told = to_arrow({"told": np.array([ticket, inbox.first_number, held.count])}, {"told": "BIGINT"})
    return pieces.in_one_list(told["told"], 1)


def pull(tickets: Any, numbers: Any) -> Any:
    with inboxes.using(tickets) as held:
        return held.of_rows(numbers)
