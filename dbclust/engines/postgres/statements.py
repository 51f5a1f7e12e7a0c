"""Running a user's statements, in one transaction that reads one snapshot."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from dbclust.engines.common.call_sites import CallSite, replace_calls
from dbclust.engines.common.python_calls import empty_query, no_rows_to_write
from dbclust.engines.postgres import syntax
from dbclust.engines.postgres.calls import Calls
from dbclust.engines.postgres.relations import StaleSnapshotError, check_snapshot
from dbclust.engines.postgres.results import result_of
from dbclust.engines.postgres.session import Config, Session, session
from dbclust.engines.postgres.urls import Url
from dbclust.functions.declarations import Function
from dbclust.functions.spelling import Caller
from dbclust.runtime.errors import ArgumentError


def run_statements(url: Url, text: str, config: Config, must_give_rows: bool = False) -> Any:
    """Returns the last one's rows."""
    statements = syntax.split_statements(text)
    if not statements:
        raise empty_query("points")
    for statement in statements:
        _check(statement)

    def run(opened: Session) -> Any:
        for statement in statements[:-1]:
            opened.server.execute(Calls(opened).rewrite(statement))
            opened.drop_temporaries()
        rows = result_of(opened.server, Calls(opened).rewrite(statements[-1]))
        if must_give_rows and not rows.num_columns:
            raise no_rows_to_write()
        return rows

    return _under_one_snapshot(url, config, run)


def run_call(
    url: Url, function: Function, arguments: Mapping[str, Any], caller: Caller, config: Config
) -> Any:
    return _under_one_snapshot(
        url, config, lambda opened: result_of(opened.server, Calls(opened).run(function, arguments, caller))
    )


def _under_one_snapshot(url: Url, config: Config, work: Callable[[Session], Any]) -> Any:
    """A call reads its table twice, for the features and then for the rows, so both must see the same."""

    def attempt() -> Any:
        with session(url, "REPEATABLE READ", config) as opened:
            rows = work(opened)
            check_snapshot(opened.server)
            return rows

    with suppress(StaleSnapshotError):
        return attempt()
    return attempt()


def _check(statement: str) -> None:
    def refuse(site: CallSite) -> str:
        raise ArgumentError(
            f"{site.function.name}: a view, function or cursor cannot hold a call, which runs outside the server. "
            "Store its rows with CREATE TABLE ... AS."
        )

    if syntax.controls_transactions(statement):
        raise ArgumentError(
            "the statements already run in one transaction. Leave BEGIN, COMMIT and ROLLBACK out."
        )
    if syntax.talks_to_the_client(statement):
        raise ArgumentError("COPY cannot use STDIN or STDOUT here. For the rows, end with a SELECT.")
    if syntax.keeps_its_text(statement):
        replace_calls(statement, syntax.POSTGRES, refuse)
