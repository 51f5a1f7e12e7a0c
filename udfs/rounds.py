"""The UDFs of `sql/rounds.sql`, `sql/shuffle.sql` and `sql/tiles.sql`."""

from typing import Any

import pyarrow as pa

from . import inboxes, pieces


def summarize(tickets: Any, blocks: Any) -> Any:
    with inboxes.working_on(tickets) as run:
        run.summarize(blocks.chunk(0))
    return pa.nulls(len(tickets)).is_null()


def advance(tickets: Any) -> Any:
    """Whether another round is needed."""
    with inboxes.working_on(tickets) as run:
        return pa.nulls(1).is_null() if run.advance() else pa.nulls(1).is_valid()


def route(tickets: Any, blocks: Any, round_counts: Any) -> Any:
    """Takes the count of rounds so that DuckDB must finish them first."""
    with inboxes.working_on(tickets) as run:
        return pieces.in_one_list(run.route(blocks.chunk(0)), len(tickets))


def work(tickets: Any, arrived: Any) -> Any:
    with inboxes.working_on(tickets) as run:
        return pieces.in_one_list(run.work(arrived.chunk(0)), len(tickets))
