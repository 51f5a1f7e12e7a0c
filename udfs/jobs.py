"""The resources that DuckDB's settings allow a call, and the statement that it is part of."""

from typing import Any

from dbclust.engines.duckdb import interrupts
from dbclust.engines.duckdb.settings import memory_budget
from dbclust.execution.request import Request
from dbclust.runtime import Job
from dbclust.runtime.progress import Progress

from . import inboxes


def start_job(request: Request) -> Job:
    cancelled = interrupts.PressedSinceNow() if request.settings["interruptible"] else bool
    return Job(
        request.settings["threads"], memory_budget(request), cancelled, Progress(request.call.function.name)
    )


def enter_statement(request: Request, connections: Any, queries: Any) -> inboxes.StatementId:
    """From DuckDB's `current_connection_id()` and `current_query_id()`. Drops what earlier statements left."""
    connection = (request.settings["registration"], connections[0].as_py())
    statement = inboxes.StatementId(connection, queries[0].as_py())
    inboxes.drop_those_before(statement)
    return statement
