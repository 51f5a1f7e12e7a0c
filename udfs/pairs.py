"""The inbox of `sql/pairs.sql`."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from dbclust.execution.pairs import PairCollector
from dbclust.execution.request import Request

from . import pieces


class PairInbox:
    is_filling = False  # the user's query may take long from one batch of pairs to the next
    is_done = True

    def __init__(self, request: Request, count: int) -> None:
        self._collector = PairCollector(request, count)

    def receive(self, columns: Sequence[Any]) -> Any:
        """A batch of pairs begins with a boolean."""
        if columns[0].type == pa.bool_():
            self._collector.add_pairs(columns[1:])
        else:
            self._collector.add_rows(columns)
        return pieces.no_blocks(len(columns[0]))

    def answer(self, arrived: Any) -> tuple[int, dict[str, Any]]:
        return 0, self._collector.answer()
