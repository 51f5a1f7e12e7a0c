"""The form in which each of DuckDB's columns goes to the server."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dbclust.engines.duckdb import templates as duckdb_sql
from dbclust.engines.duckdb.templates import struct_of
from dbclust.engines.postgres.columns import Reading, ServerColumn
from dbclust.engines.postgres.session import Session
from dbclust.engines.postgres.syntax import literal
from dbclust.features.coordinates import srid_of
from dbclust.functions.spelling import sql_type

# A ctid as one number: its page, and then 16 bits for its place there.
CTID = Reading("BIGINT", "source.ctid", "?::BIT::BIGINT")


def ctid_text(number: str) -> str:
    """In DuckDB."""
    return f"'(' || ({number} >> 16) || ',' || ({number} & 65535) || ')'"


class Sending(NamedTuple):
    """sent: DuckDB's SQL for it. type: as which it arrives. before, after: what PostgreSQL then puts around it."""

    sent: str
    type: str = "text"
    before: str = ""
    after: str = ""

    def value(self, arrived: str) -> str:
        return f"{self.before}{arrived}{self.after}"


def sending(session: Session, name: str, type_: Any) -> Sending:
    """For a column that a function made. `type_` is DuckDB's."""
    value, spelt = duckdb_sql.identifier(name), str(type_)
    if type_.id == "enum":
        words = ", ".join(map(literal, type_.children[0][1]))
        return Sending(f"enum_code({value})::SMALLINT + 1", "int2", f"(ARRAY[{words}])[", "]")
    if type_.id in ("struct", "map"):
        # jsonb holds less than json, and a model's state can be large.
        return Sending(f"to_json({_finite(value, type_)})::VARCHAR", after="::json" + "b" * (name != "state"))
    if spelt == "DOUBLE[]":  # as text, since arrays of it must be possible
        return Sending(f"translate({value}::VARCHAR, '[]', '{{}}')", after="::float8[]")
    if spelt.startswith("GEOMETRY"):
        postgis = (
            "SELECT extnamespace::regnamespace::text FROM pg_catalog.pg_extension WHERE extname = 'postgis'"
        )
        for (schema,) in session.server.rows(postgis):
            return Sending(f"'SRID={srid_of(spelt)};' || {value}::VARCHAR", after=f"::{schema}.geometry")
        return Sending(f"{value}::VARCHAR")
    return Sending(value, sql_type(spelt, "postgres"))


def sending_back(name: str, type_: Any, origin: ServerColumn) -> Sending:
    """For a key that came from the server, and gets its type there again."""
    value = duckdb_sql.identifier(name)
    return Sending(
        f"decode({value})" if type_.id == "blob" else f"{value}::VARCHAR", after=f"::{origin.declared}"
    )


def _finite(value: str, type_: Any) -> str:
    """With text for the numbers that JSON lacks."""
    if type_.id == "struct":
        fields = {n: _finite(f"({value}).{duckdb_sql.identifier(n)}", own) for n, own in type_.children}
        return f"CASE WHEN {value} IS NOT NULL THEN {struct_of(fields)} END"
    if type_.id == "map":
        values = f"list_transform(map_values({value}), lambda item: {_finite('item', type_.children[1][1])})"
        return f"map(map_keys({value}), {values})"
    if str(type_) == "DOUBLE[]":
        return f"list_transform({value}, lambda item: {_finite('item', type_.children[0][1])})"
    if type_.id == "double":
        return f"CASE WHEN isfinite({value}) THEN to_json({value}) ELSE to_json({value}::VARCHAR) END"
    return value


def send_rows(session: Session, rows: str, sendings: Mapping[str, Sending]) -> str:
    """The local `rows`, with a column for each of `sendings`. Returns what follows FROM on the server."""
    selected = ", ".join(f"{own.sent} AS {name}" for name, own in sendings.items())
    types = {name: own.type for name, own in sendings.items()}
    table = session.send(types, session.local_batches(f"SELECT {selected} FROM {rows}"))
    if session.server.may_copy:
        session.server.execute(f"ANALYZE {table}")
    return table
