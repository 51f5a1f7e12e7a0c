"""A statement's rows as an Arrow table. The driver would give bytes for each type that it does not know."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dbclust.engines.postgres.columns import MOST_DIGITS, SHAPES
from dbclust.engines.postgres.server import Server
from dbclust.engines.postgres.syntax import can_nest

_CASTS = {"money": "numeric", "oid": "bigint", "vector": "float4[]", "halfvec": "float4[]"}


def result_of(server: Server, statement: str) -> Any:
    """Runs it. Without rows to give, the table has no columns."""
    schema = server.describe(statement)
    if not schema.names:
        server.execute(statement)
        return pa.table({})
    if nests := can_nest(statement):
        aliases = [f"c{place}" for place in range(len(schema))]
        values = ", ".join(alias + _cast(field) for alias, field in zip(aliases, schema, strict=True))
        statement = f"WITH __dbclust_rows ({', '.join(aliases)}) AS ({statement}\n) SELECT {values} FROM __dbclust_rows"
    rows = pa.Table.from_batches(server.batches(statement, by_copy=nests))
    columns = [
        _decoded(column, _type_name(field)) for field, column in zip(rows.schema, rows.columns, strict=True)
    ]
    marks = [
        {"ARROW:extension:name": "geoarrow.wkb"} if _type_name(f) in SHAPES else None for f in rows.schema
    ]
    fields = [
        pa.field(name, column.type, metadata=mark)
        for name, column, mark in zip(schema.names, columns, marks, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _type_name(field: Any) -> str:
    return str((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def _cast(field: Any) -> str:
    name = _type_name(field)
    if name in _CASTS:
        return f"::{_CASTS[name]}"
    is_list = pa.types.is_list(field.type)
    item = field.type.value_type if is_list else field.type
    is_unknown = isinstance(item, pa.OpaqueType) or pa.types.is_nested(item)
    return "::text" + "[]" * is_list if is_unknown and name not in ("numeric", *SHAPES) else ""


def _decoded(column: Any, type_name: str) -> Any:
    if not isinstance(column.type, pa.OpaqueType):
        return column
    stored = column.cast(column.type.storage_type)
    if type_name != "numeric":
        return stored
    # The driver gives text, and not the declared scale. What no decimal holds, as NaN, stays text.
    scale = pc.max(pc.utf8_length(pc.replace_substring_regex(stored, r"^[^.]*\.?", ""))).as_py() or 0
    try:
        return stored.cast(pa.decimal128(MOST_DIGITS, scale))
    except pa.ArrowInvalid:
        return stored
