"""A column of PostgreSQL's, and the form in which its values reach DuckDB."""

from typing import NamedTuple

from dbclust.engines.duckdb import templates as duckdb_sql
from dbclust.engines.postgres.syntax import identifier
from dbclust.features import names

# Those that the driver reads as they are.
_PLAIN = {
    **{"bool": "BOOLEAN", "int2": "SMALLINT", "int4": "INTEGER", "int8": "BIGINT"},
    **{"float4": "FLOAT", "float8": "DOUBLE", "date": "DATE", "time": "TIME", "interval": "INTERVAL"},
    **{"timestamp": "TIMESTAMP", "timestamptz": "TIMESTAMP WITH TIME ZONE"},
}
_TEXTS = ("text", "varchar", "bpchar", "name", "char")
_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_VECTORS = ("vector", "halfvec", "sparsevec")
SHAPES = ("geometry", "geography")
_LONGITUDE_LATITUDE = 4326
MOST_DIGITS = 38


class ServerColumn(NamedTuple):
    """declared: its type, as SQL. base, schema, modifiers: of the type beneath its domains and arrays.
    words: an enum's. is_fixed: something would be lost with it, or keeps it from being dropped.
    """

    name: str
    declared: str
    base: str
    schema: str
    modifiers: list[str]
    is_array: bool
    words: list[str]
    comment: str | None
    is_generated: bool
    is_fixed: bool

    @property
    def sql(self) -> str:
        return f"source.{identifier(self.name)}"

    @property
    def srid(self) -> int | None:
        """Of a shape, if its type settles that."""
        if self.modifiers[1:]:
            return int(self.modifiers[1])
        return _LONGITUDE_LATITUDE if self.base == "geography" else None


class Reading(NamedTuple):
    """type: in DuckDB. sent: what PostgreSQL selects. received: DuckDB's SQL for the value, with `?` for what came."""

    type: str
    sent: str
    received: str = ""

    def value(self, sent: str) -> str:
        return self.received.replace("?", sent, 1) if self.received else f"{sent}::{self.type}"


def reading(column: ServerColumn, is_key: bool = False, is_measured: bool = False) -> Reading:
    """`is_key`: values must be equal in DuckDB just where they are in PostgreSQL, and may have to go back as text.
    `is_measured`: the call names it as a feature.
    """
    value, base = column.sql, column.base
    other = Reading("BLOB", f"{value}::text", "encode(?)")
    if column.is_array or base in (*_VECTORS, *SHAPES, "point"):
        return (None if is_key else _sequence(column)) or other
    if base in _PLAIN:
        return Reading(_PLAIN[base], value)
    if base in ("numeric", "money"):
        return _decimal(column, is_key, is_measured)
    if base in (*_TEXTS, "citext"):
        return Reading("VARCHAR", f"lower({value}::text)" if base == "citext" else f"{value}::text")
    if column.words:
        return Reading(f"ENUM({', '.join(map(duckdb_sql.literal, column.words))})", other.sent)
    return Reading("UUID", other.sent) if base == "uuid" else other


def _decimal(column: ServerColumn, is_key: bool, is_measured: bool) -> Reading:
    number = f"{column.sql}::numeric"
    if is_key:  # a DOUBLE would merge long keys, and a DECIMAL has no NaN
        return Reading("VARCHAR", f"trim_scale({number})::text")
    digits, scale = map(int, column.modifiers or (0, -1))
    if not column.modifiers and names.is_key(column.name) and not is_measured:
        digits, scale = MOST_DIGITS, 0  # only a whole number is taken for a key by its name
    if 0 <= scale <= digits <= MOST_DIGITS:
        return Reading(
            f"DECIMAL({digits},{scale})", f"{number}::text", f"TRY_CAST(? AS DECIMAL({digits},{scale}))"
        )
    return Reading("DOUBLE", f"{number}::float8")


def _sequence(column: ServerColumn) -> Reading | None:
    """Through casts, which need no extension's schema to be on the search path."""
    value, base = column.sql, column.base
    if column.is_array:
        element = "float4" if base == "float4" else "float8"
        return Reading(f"{_PLAIN[element]}[]", f"{value}::{element}[]") if base in _NUMBERS else None
    if base in _VECTORS:
        dense = f"{value}::{column.schema}.vector" if base == "sparsevec" else value
        return Reading("FLOAT[]", f"{dense}::float4[]")
    if base == "point":
        return Reading("GEOMETRY", f"'POINT' || replace({value}::text, ',', ' ')")
    if not column.srid:
        return Reading("GEOMETRY", f"{value}::bytea", "ST_GeomFromWKB(?)")
    system = "OGC:CRS84" if column.srid == _LONGITUDE_LATITUDE else f"EPSG:{column.srid}"
    return Reading(f"GEOMETRY('{system}')", f"{value}::bytea", f"ST_SetCRS(ST_GeomFromWKB(?), '{system}')")
