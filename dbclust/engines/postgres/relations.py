"""What a call's text names on the server: a table, a view, or a query, which becomes a temporary view."""

import itertools
import re
from typing import NamedTuple

from dbclust.engines.common.templates import render
from dbclust.engines.postgres.columns import ServerColumn
from dbclust.engines.postgres.failures import ServerError
from dbclust.engines.postgres.server import Server
from dbclust.engines.postgres.session import Session
from dbclust.engines.postgres.syntax import identifier, literal
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

_PART = r'(?:[^\W\d][\w$]*|"(?:[^"]|"")+")'
_NAME = re.compile(rf"{_PART}(\.{_PART}){{0,2}}")


class StaleSnapshotError(ServerError):
    """A table was replaced just as the transaction began. A new one will see it."""


class ServerRelation(NamedTuple):
    """See `sql/postgres_relation.sql`. kind: its `relkind`."""

    oid: int
    sql: str
    name: str
    kind: str
    family: list[int]
    is_heap: bool
    is_owned: bool
    hides_rows: bool
    columns: list[ServerColumn]

    @property
    def has_own_ctids(self) -> bool:
        """Partitions share theirs, and a view has none."""
        return self.kind in "rm" and self.is_heap and len(self.family) == 1

    @property
    def is_computed(self) -> bool:
        """Whether reading it twice may give other rows."""
        return not self.is_heap

    @property
    def rows(self) -> str:
        """To follow FROM. An heir that is added meanwhile stays out."""
        return "ONLY " * self.has_own_ctids + self.sql


def find_relation(server: Server, text: str) -> ServerRelation | None:
    """As SQL would take the name, by the search path. Failing that, the text is taken whole."""
    names = [text] * bool(_NAME.fullmatch(text)) + [identifier(text)]
    found = f"coalesce({', '.join(f'to_regclass({literal(name)})' for name in names)})"
    for row in server.rows(render("postgres_relation", found=found)):
        relation = ServerRelation._make([*row, []])
        listed = render("postgres_columns", oid=relation.oid, family=", ".join(map(str, relation.family)))
        return _with_distinct_names(
            relation._replace(columns=[ServerColumn(*row) for row in server.rows(listed)])
        )
    if server.rows(f"SELECT {found} IS NOT NULL") == [(True,)]:
        raise _stale(text)
    return None


def _with_distinct_names(relation: ServerRelation) -> ServerRelation:
    seen: dict[str, str] = {}
    for column in relation.columns:
        if (other := seen.setdefault(column.name.lower(), column.name)) != column.name:
            raise ArgumentError(
                f"the columns {show(other)} and {show(column.name)} differ only in case, which options ignore. "
                "Rename one, or leave it out in a query as the source."
            )
    return relation


def of_query(session: Session, query: str) -> ServerRelation:
    """A view's columns must have distinct names, so a second `id` becomes `id_1`, as in DuckDB."""
    names: list[str] = []
    for name in session.server.describe(query).names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        names.append(next(own for own in itertools.chain([name], numbered) if own not in names))
    if not names:
        raise ArgumentError("the query has no columns. Select the features.")
    return _temporary(session, "VIEW", f"({', '.join(map(identifier, names))}) AS {query}")


def copied(session: Session, relation: ServerRelation) -> ServerRelation:
    """Evaluated once, into a table on the server."""
    return _temporary(session, "TABLE", f"AS SELECT * FROM {relation.rows}")._replace(
        columns=relation.columns
    )


def _temporary(session: Session, kind: str, definition: str) -> ServerRelation:
    if not session.server.may_copy:
        raise ServerError(
            "a query as the source needs temporary tables, and so does labelling the rows of a view or a partitioned "
            "table. This server or role cannot make any. Name a plain table or a partition, or connect to the "
            "primary as a role with the TEMPORARY privilege."
        )
    relation = find_relation(session.server, session.create_temporary(kind, definition))
    assert relation is not None
    return relation


def check_snapshot(server: Server) -> None:
    for (table,) in server.rows(render("postgres_replaced")):
        raise _stale(table)


def _stale(table: str) -> StaleSnapshotError:
    return StaleSnapshotError(f"{show(table)} was replaced as this began. Nothing was changed. Run it again.")
