"""Labelling a table of PostgreSQL's in place, in one transaction.

While the labels are found, the table is open to readers and writers, and closed to changes of its definition.
"""

import dataclasses
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from dbclust.engines.common.python_calls import checked_call
from dbclust.engines.duckdb.in_place.catalog import Table, TableColumn
from dbclust.engines.duckdb.in_place.changes import plan_changes
from dbclust.engines.duckdb.in_place.conditions import check_condition, misfit
from dbclust.engines.duckdb.in_place.history import read_history
from dbclust.engines.duckdb.in_place.runs import KEY, Labelled, LabelRun
from dbclust.engines.postgres import writing
from dbclust.engines.postgres.calls import Calls, in_servers_types
from dbclust.engines.postgres.columns import Reading, reading
from dbclust.engines.postgres.failures import WrongStatementError
from dbclust.engines.postgres.relations import ServerRelation, find_relation
from dbclust.engines.postgres.server import Server
from dbclust.engines.postgres.session import Config, Session
from dbclust.engines.postgres.session import session as open_session
from dbclust.engines.postgres.sources import Source
from dbclust.engines.postgres.syntax import identifier, literal, stays_in_brackets
from dbclust.engines.postgres.urls import Url
from dbclust.functions.declarations import FunctionKind, Method
from dbclust.functions.spelling import Caller, sql_type
from dbclust.runtime.errors import ArgumentError, DbclustError
from dbclust.runtime.messages import show, speaking_for

_LONGEST_NAME = 63


def opened(url: Url, config: Config) -> AbstractContextManager[Session]:
    """Each statement sees the latest rows, so that the last can tell which have changed since the first."""
    return open_session(url, "READ COMMITTED", config)


def label_table(
    session: Session,
    name: str,
    method: Method,
    options: Mapping[str, Any],
    caller: Caller,
    *,
    replace: bool,
    keep_numbers: bool | None,
    where: str | None,
) -> Labelled:
    server, call = session.server, checked_call(method, {**options, "source": name})
    with speaking_for(method.name):
        if is_partial := where is not None:
            check_condition(method, where, stays_in_brackets)
        relation = _locked_table(server, call["source"])
        table = _as_table(relation)
        named, others, _ = Calls(session).fetch_others(call)
        caller = caller._replace(dialect="postgres", in_place=True, source=call["source"], relation=table.sql)
        with in_servers_types(relation.columns):
            if method.kind is FunctionKind.PREDICTION:  # what it adds depends on its model
                bound = Source.of(method, {**options, "source": name}, caller, relation.columns, others)
                call = dataclasses.replace(
                    call, function=dataclasses.replace(method, outputs=bound.request.call.function.outputs)
                )
            changes = plan_changes(table, call, replace, is_partial)
            _check_names(server, relation, [new for new in changes.written if not table.get(new)])
            history = read_history(table, call, keep_numbers, is_partial)
            if history.labels:
                history = history.above(_highest_label(server, table, history.labels))
            run = LabelRun(table, call, {**options, **named}, changes, history)

            read = [column for column in relation.columns if table.get(column.name) in changes.read]
            source = Source.of(method, run.arguments() | {"source": name}, caller, read, others)
            rows = _rows(server, run, where)
            readings = source.to_send(server, rows) | {KEY: Reading("BLOB", f"source.{KEY}")}
            old = [reading(c) for c in relation.columns if history.labels and c.name == history.labels.name]
            labels = (
                {call["output"]: old[0] if old else Reading("INTEGER", "")} if history.keeps_numbers else {}
            )
            horizon = writing.oldest_writer(server)
            fetched = session.fetch(rows, readings | labels)
            count = run.find_labels(session.local, fetched, caller)
        late_rows = partial(session.fetch, writing.written_since(rows, horizon), readings)
        features = [column.name for column in source.needed()]
        changed = writing.write_labels(session, run, fetched, late_rows, features, is_partial)
    return Labelled(count, list(changes.written), changed)


def _locked_table(server: Server, name: str) -> ServerRelation:
    """The lock lets no other run, no ALTER TABLE and no VACUUM in. Once we have it, we look again."""
    server.execute(f"LOCK TABLE {_own_table(server, name).sql} IN SHARE UPDATE EXCLUSIVE MODE")
    return _own_table(server, name)


def _own_table(server: Server, name: str) -> ServerRelation:
    relation = find_relation(server, name)
    if relation is None or relation.kind not in "rp" or not relation.is_heap:
        fault = (
            f"{show(name)} is a view, or has foreign or columnar storage"
            if relation
            else f"there is no table {show(name)} on the search path"
        )
        raise ArgumentError(
            f"{fault}. Labels are written into a table; to keep those of anything else, use CREATE TABLE ... AS "
            "with the method."
        )
    if not relation.is_owned:
        raise DbclustError(
            f"permission denied: only the owner of {show(name)} may add columns and comment on them. Connect as "
            "that role or a member of it, or keep the labels apart with CREATE TABLE ... AS."
        )
    if relation.hides_rows:
        raise DbclustError(
            f"row-level security on {show(name)} applies to this role, so some rows could be left with old labels. "
            "Connect as a role with BYPASSRLS, or keep the labels apart with CREATE TABLE ... AS."
        )
    return relation


def _as_table(relation: ServerRelation) -> Table:
    columns = [
        TableColumn(c.name, reading(c).type, c.comment, c.is_generated, c.is_fixed) for c in relation.columns
    ]
    return Table(relation.sql, relation.name, columns, False, partial(sql_type, dialect="postgres"))


def _check_names(server: Server, relation: ServerRelation, new_names: list[str]) -> None:
    """PostgreSQL would cut a long name short, and would merge a new column with an heir's own."""
    other_name = "Choose another name, as in output := 'segment'."
    for name in new_names:
        if len(name.encode()) > _LONGEST_NAME:
            raise ArgumentError(f"{show(name)} is over PostgreSQL's {_LONGEST_NAME} bytes. {other_name}")
        family = ", ".join(map(str, relation.family))
        namesakes = f"FROM pg_catalog.pg_attribute WHERE attrelid IN ({family}) AND attname = {literal(name)}"
        for (table,) in server.rows(f"SELECT attrelid::regclass::text {namesakes}"):
            raise ArgumentError(f"{show(table)} has a column {show(name)} of its own. {other_name}")


def _highest_label(server: Server, table: Table, labels: TableColumn) -> int | None:
    value = identifier(labels.name)
    if labels.type != "INTEGER":
        value = f"substring({value}::text FROM '^[0-9]{{1,9}}(?![0-9])')::int"
    highest: int | None = server.rows(f"SELECT max({value}) FROM {table.sql}")[0][0]
    return highest


def _rows(server: Server, run: LabelRun, where: str | None) -> str:
    """The rows to label, with their keys, to follow FROM. `where` sees the new columns too."""
    table, own = run.table, identifier(run.table.name)
    added = "".join(
        f", NULL::{table.type_sql(type_)} AS {identifier(name)}"
        for name, type_ in run.changes.written.items()
        if not table.get(name)
    )
    keys = f"{writing.key_sql('target')} AS {KEY}, target.xmin AS {writing.WRITER}"
    rows = f"(SELECT target.*{added}, {keys} FROM {table.sql} AS target)"
    if where is not None:
        rows = f"(SELECT * FROM {rows} AS {own} WHERE ({where}\n))"
        try:
            server.describe(f"SELECT 1 FROM {rows} AS source")
        except WrongStatementError as error:
            raise misfit(str(error)) from None
    return f"{rows} AS source"
