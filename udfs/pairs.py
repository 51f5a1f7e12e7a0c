"""The inbox of `sql/pairs.sql`."""

from collections.abc import Sequence
from typing import Any

from dbclust.execution.pairs import PairCollector
from dbclust.execution.request import Request

from . import pieces


class PairInbox:
    is_filling = False  # the user's query of pairs may take any time
    is_done = True

    def __init__(self, request: Request, count: int) -> None:
        self._collector = PairCollector(request, count)

    def receive(self, columns: Sequence[Any]) -> Any:
        """One row: whether it brings pairs, and then lists of structs, each a batch or NULL."""
        are_pairs, *lists = (column[0] for column in columns)
        add = self._collector.add_pairs if are_pairs.as_py() else self._collector.add_rows
        for batch in lists:
            if batch.is_valid:
                add(batch.values.flatten())
        return pieces.no_blocks(1)

    def answer(self, arrived: Any) -> tuple[int, dict[str, Any]]:
        return 0, self._collector.answer()
