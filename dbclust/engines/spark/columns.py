"""Spark's columns as the shared feature handling knows them, and the other way round."""

from collections.abc import Mapping, Sequence

import numpy as np
from pyspark.sql import Column, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type
from sqlglot import exp

from dbclust.execution.answers import arrow_type
from dbclust.features.choice import AuxiliaryColumn
from dbclust.features.rows import MISSING_TIME, sent_as
from dbclust.features.schema import CATEGORIES, EXACT_AS_DOUBLE, NUMBERS, SourceColumn, alias
from dbclust.functions.declarations import Output

# By Spark's name for a type, DuckDB's. "vector" is MLlib's.
_TYPE_NAMES = {
    "boolean": "BOOLEAN",
    "tinyint": "TINYINT",
    "smallint": "SMALLINT",
    "int": "INTEGER",
    "bigint": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "string": "VARCHAR",
    "char": "VARCHAR",
    "varchar": "VARCHAR",
    "binary": "BLOB",
    "date": "DATE",
    "timestamp": "TIMESTAMP WITH TIME ZONE",
    "timestamp_ntz": "TIMESTAMP",
    "time": "TIME",
    "void": "INTEGER",
    "vector": "DOUBLE[]",
    "geography": "GEOMETRY('OGC:CRS84')",
}
_ORIGINS = {"TIMESTAMP": "TIMESTAMP_NTZ '1970-01-01' ", "TIME": "TIME '00:00:00' "}


def identifier(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("spark")


def type_name(type_: types.DataType) -> str:
    """As DuckDB writes it, which is how a `Schema` takes it."""
    if isinstance(type_, types.ArrayType):
        return f"{type_name(type_.elementType)}[]"
    if isinstance(type_, types.StructType):
        fields = (
            f"{exp.to_identifier(field.name, quoted=True).sql('duckdb')} {type_name(field.dataType)}"
            for field in type_
        )
        return f"STRUCT({', '.join(fields)})"
    if isinstance(type_, types.DayTimeIntervalType):
        return "INTERVAL"
    if isinstance(type_, types.YearMonthIntervalType | types.CalendarIntervalType):
        return "CALENDAR INTERVAL"
    name = type_.simpleString()
    if name.startswith("geometry"):
        srid = name.removeprefix("geometry(").removesuffix(")")
        return geometry_type(0 if srid == "any" else int(srid))
    return _TYPE_NAMES.get(name.partition("(")[0].partition(" ")[0], name.upper())


def geometry_type(srid: int) -> str:
    return f"GEOMETRY('EPSG:{srid}')" if srid else "GEOMETRY"


def answer_schema(sql_types: Mapping[str, str]) -> types.StructType:
    return types.StructType(
        [types.StructField(name, from_arrow_type(arrow_type(type_))) for name, type_ in sql_types.items()]
    )


def output_value(output: Output, value: str) -> str:
    """A task's value for a declared column, as the user sees it. Spark has no enums."""
    if not output.choices:
        return value
    return f"get(array({', '.join(exp.convert(word).sql('spark') for word in output.choices)}), {value})"


def feature_value(column: SourceColumn, schema: types.StructType) -> Column:
    """Text, a list of floats, a DOUBLE, or a geometry's WKB."""
    name = alias(column)
    if column.kind in CATEGORIES:
        return sql.expr(f"CAST({name} AS STRING)")
    if column.kind == "point":
        return sql.expr(f"st_asbinary({name})")
    if column.kind != "vector":
        return sql.expr(_number(column))
    if isinstance(schema[name].dataType, types.UserDefinedType):
        from pyspark.ml.functions import vector_to_array

        return sql.when(sql.expr(f"{name} IS NOT NULL"), vector_to_array(sql.col(name)))
    return sql.expr(name if column.type == "FLOAT[]" else f"CAST({name} AS ARRAY<DOUBLE>)")


def auxiliary_value(auxiliary: AuxiliaryColumn, partition: Sequence[SourceColumn]) -> Column:
    """See `options.Column`. Where only SQL can compare the values, each goes as its rank in its group."""
    column, name = auxiliary.column, alias(auxiliary.column)
    if sent_as(auxiliary) is np.int64:
        return sql.coalesce(sql.col(name).cast("BIGINT"), sql.lit(MISSING_TIME))
    if auxiliary.reading == "time" and column.kind == "time":
        return sql.expr(f"CAST({microseconds(column)} AS DOUBLE)")
    if auxiliary.reading in ("number", "time") or column.type in EXACT_AS_DOUBLE:
        return sql.expr(f"CAST({name} AS DOUBLE)")
    # `one_group` is constant, but Spark does not know that, and so does not warn of a window over all rows.
    group = ", ".join(map(alias, partition)) or "one_group"
    rank = f"WHEN {name} IS NOT NULL THEN dense_rank() OVER (PARTITION BY {group} ORDER BY {name})"
    may_be_noise = auxiliary.reading == "category" and column.kind in NUMBERS + CATEGORIES
    noise = f"WHEN TRY_CAST({name} AS DOUBLE) = -1 THEN -1 " if may_be_noise else ""
    return sql.expr(f"CAST(CASE {noise}{rank} END AS DOUBLE)")


def _number(column: SourceColumn) -> str:
    if column.kind == "time":
        return f"CAST({microseconds(column)} AS DOUBLE) / 1e6"
    return f"CAST({alias(column)} AS DOUBLE)"


def microseconds(column: SourceColumn) -> str:
    """Whatever the session's time zone."""
    name = alias(column)
    if column.type == "DATE":
        return f"unix_date({name}) * 86400000000"
    if column.type == "TIMESTAMP WITH TIME ZONE":
        return f"unix_micros({name})"
    length = f"{name} - {_ORIGINS[column.type]}" if column.type in _ORIGINS else name
    return f"CAST(CAST(CAST({length} AS INTERVAL SECOND) AS DECIMAL(20, 6)) * 1000000 AS BIGINT)"
