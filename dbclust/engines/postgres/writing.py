"""The last step of `label`: the labels go to their rows, beside other transactions' writes."""

import time
from collections.abc import Callable, Sequence

from dbclust.engines.common.templates import render
from dbclust.engines.duckdb import templates as duckdb_sql
from dbclust.engines.duckdb.in_place.runs import KEY, LABELS, LabelRun
from dbclust.engines.postgres.failures import LOCK_NOT_GRANTED, ServerError
from dbclust.engines.postgres.returning import Sending, ctid_text, send_rows, sending
from dbclust.engines.postgres.server import Server
from dbclust.engines.postgres.session import Session
from dbclust.engines.postgres.syntax import identifier, literal

WRITER = "__dbclust_writer"
# Whoever comes after a waiting lock waits too. So we wait only this long at a time, and let them pass in between.
_TURN_MILLISECONDS = 250


def key_sql(row: str) -> str:
    """A row's version. A ctid alone is shared by partitions, and is used again once its row is gone."""
    return f"tidsend({row}.ctid) || oidsend({row}.tableoid) || xidsend({row}.xmin)"


def oldest_writer(server: Server) -> str:
    """No transaction before this one can write any more."""
    return str(server.rows("SELECT pg_snapshot_xmin(pg_current_snapshot())::xid::text")[0][0])


def written_since(rows: str, writer: str) -> str:
    return f"{rows} WHERE age(source.{WRITER}) <= age('{writer}'::xid)"


def write_labels(
    session: Session,
    run: LabelRun,
    fetched: str,
    fetch_late_rows: Callable[[], str],
    features: Sequence[str],
    is_partial: bool,
) -> int:
    """Returns how many rows were written. `fetched` is the local view that the method read."""
    server, table, changes = session.server, run.table, run.changes
    types = session.local.sql(f"FROM {LABELS}").types[1:]
    sendings = {
        name: sending(session, name, type_) for name, type_ in zip(changes.written, types, strict=True)
    }
    columns = {"key": Sending(KEY, "bytea"), "place": Sending(ctid_text(f"{KEY}[1:6]::BIT::BIGINT"))}
    columns |= {f"c{place}": own for place, own in enumerate(sendings.values())}
    found = send_rows(session, LABELS, columns)
    statements = changes.statements + run.comment_statements(session.local, fetched, literal)

    # Under new numbers an old label would name another cluster, so no row may slip through with one.
    renumbers = not (run.history.keeps_numbers or is_partial)
    if changes.statements or renumbers:
        _lock(server, table.sql, "ACCESS EXCLUSIVE" if changes.statements else "EXCLUSIVE")
    late = _late_labels(session, fetched, fetch_late_rows(), features, renumbers)
    if session.local.table(late).shape[0]:
        found = f"(SELECT * FROM {found} AS early UNION ALL SELECT * FROM {send_rows(session, late, columns)} AS late)"

    for statement in statements:
        server.execute(statement)
    values = {
        identifier(
            table.stored_name(name)
        ): f"({own.value(f'found.c{place}')})::{table.type_sql(changes.written[name])}"
        for place, (name, own) in enumerate(sendings.items())
    }
    values |= {identifier(name): "NULL" for name in changes.emptied}
    return server.execute(
        render(
            "postgres_update",
            table=table.sql,
            labels=found,
            key=key_sql("target"),
            assignments=", ".join(f"{name} = {value}" for name, value in values.items()),
            differs=" OR ".join(f"target.{name} IS DISTINCT FROM {value}" for name, value in values.items()),
        )
    )


def _late_labels(session: Session, read: str, late: str, features: Sequence[str], or_null: bool) -> str:
    """A local table like `LABELS`. `or_null`: it has the late rows that cannot be labelled too."""
    names = list(map(duckdb_sql.identifier, dict.fromkeys(features)))
    query = render(
        "postgres_late_rows",
        labels=LABELS,
        key=KEY,
        late=late,
        read=read,
        join="LEFT JOIN" if or_null else "JOIN",
        features=", ".join(names),
        same_features=" AND ".join(f"late.{name} IS NOT DISTINCT FROM read.{name}" for name in names),
    )
    return session.store(query)


def _lock(server: Server, table: str, mode: str) -> None:
    """Within `lock_timeout` in all."""
    [(allowed,)] = server.rows("SELECT setting::int FROM pg_catalog.pg_settings WHERE name = 'lock_timeout'")
    deadline = time.monotonic() + allowed / 1000
    server.execute(f"SET LOCAL lock_timeout = {min(allowed, _TURN_MILLISECONDS)}")
    server.execute("SAVEPOINT locking")
    while True:
        try:
            server.execute(f"LOCK TABLE {table} IN {mode} MODE")
            break
        except ServerError as error:
            if error.sqlstate != LOCK_NOT_GRANTED or time.monotonic() > deadline:
                raise
        server.execute("ROLLBACK TO locking")
        time.sleep(_TURN_MILLISECONDS / 1000)
    server.execute(f"SET LOCAL lock_timeout = {allowed}")
