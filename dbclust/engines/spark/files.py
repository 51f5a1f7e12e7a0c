"""A path or glob as a source, read by the same rules as on DuckDB."""

import re
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as sql

from dbclust.engines.common.csv_columns import TOTAL, Needs, blank_type, column_type, number_patterns
from dbclust.engines.spark.columns import identifier, type_name
from dbclust.functions.spelling import sql_value
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show

ENDING = re.compile(r"\.(parquet|orc|[ct]sv|json|jsonl|ndjson)(\.(gz|bz2|zst))?/?$", re.IGNORECASE)

_CSV = {"header": True, "multiLine": True, "escape": '"', "enforceSchema": False, "mode": "FAILFAST"}
_CSV |= {"nanValue": "nan", "positiveInf": "inf", "negativeInf": "-inf"}  # beside Java's own spellings
_RAGGED = "__dbclust_ragged"

# By DuckDB's names. A cell is of one of the last three only if that would write it the same.
_TYPES = ("BIGINT", "DOUBLE", "VARCHAR", "BOOLEAN", "DATE", "TIMESTAMP")
_SPARK_TYPES = {"VARCHAR": "STRING", "DOUBLE[]": "ARRAY<DOUBLE>", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP"}
_SPARK_TYPES |= {"BLOB": "BINARY"}


def read_files(spark: SparkSession, path: str, needs: Needs) -> DataFrame:
    """A path with no telling ending is in the session's default format, which is Parquet unless changed."""
    (format_, options), pattern = _format_of(path), _as_pattern(spark, path)
    try:
        if format_ == "csv":
            return _read_csv(spark, pattern, options, needs)
        rows = spark.read.load(pattern, format_, **options)
        _ = rows.schema  # Connect looks for the files only now
        return rows
    except AnalysisException as error:
        raise ArgumentError(f"Spark cannot read {show(path)}. {error.getMessage()}") from error


def files_sql(path: str) -> str:
    """What a message may write after FROM to read them, with the types that Spark infers."""
    format_, options = _format_of(path)
    options |= {"inferSchema": True} if format_ == "csv" else {}
    listed = ", ".join(f"{name} = {sql_value(str(value), 'spark')}" for name, value in options.items())
    return f"{format_ or 'parquet'}.{identifier(path)} WITH ({listed})"


def _format_of(path: str) -> tuple[str | None, dict[str, Any]]:
    """Spark's name for it, and the reader's options."""
    ending = found[1].lower() if (found := ENDING.search(path)) else None
    if ending in ("csv", "tsv"):
        return "csv", _CSV | {"sep": "\t" if ending == "tsv" else ","}
    return "json" if ending and "json" in ending else ending, {"mode": "FAILFAST"}


def _as_pattern(spark: SparkSession, path: str) -> str:
    """A file of that very name is meant before those that the name matches as a glob."""
    escaped = re.sub(r"[][{}*?]", r"\\\g<0>", path)
    if escaped == path:
        return path
    try:
        is_named = bool(spark.read.format("binaryFile").load(escaped).inputFiles())
    except AnalysisException:
        is_named = False
    return escaped if is_named else path


def _read_csv(spark: SparkSession, pattern: str, options: dict[str, Any], needs: Needs) -> DataFrame:
    """One pass finds each column's type. Spark's own inference would read 01234 as 1234."""
    # With multiLine, Spark takes the files that it has found for globs again when it looks for their columns.
    inferring = options | {"multiLine": "\\" not in pattern}
    header = spark.read.options(**inferring).csv(pattern).schema
    if not header.names:
        raise DataError(f"{pattern} has no rows and no header. Check the path.")
    names = [field.name for field in header if type_name(field.dataType) == "VARCHAR"]
    lenient = options | {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": _RAGGED}
    text = spark.read.options(**lenient).schema(header.add(_RAGGED, "string")).csv(pattern)
    files = _survey(text, names)
    guessed: dict[str, str] = {}
    columns = {name: sql.col(identifier(name)) for name in text.columns if name != _RAGGED}
    if_blank = blank_type(needs, sum(file["rows"] for file in files))
    for place, name in enumerate(names):
        found = {t for bit, t in enumerate(_TYPES) for file in files if file[f"c{place}"] >> bit & 1}
        needed = needs.types.get(name.lower())
        if needed not in (None, "VARCHAR") and not found <= {"BIGINT", "DOUBLE"} and not guessed:
            inferred = spark.read.options(**inferring, inferSchema=True).csv(pattern).schema
            guessed = {field.name: type_name(field.dataType) for field in inferred}
        type_ = column_type(found, guessed.get(name, "VARCHAR"), needed, if_blank)
        value = columns[name] if found else sql.lit(None)
        columns[name] = value.cast(_SPARK_TYPES.get(type_, type_))
    return text.select(*(value.alias(name) for name, value in columns.items()))


def _survey(text: DataFrame, names: list[str]) -> list[Row]:
    """For each file, its `rows` and, as bits in c0, c1, ..., the types that each column's cells need."""
    cells = [sql.col(identifier(name)) for name in names]
    numbered = text.select(
        sql.input_file_name().alias("file"),
        sql.monotonically_increasing_id().alias("place"),
        sql.col(_RAGGED).alias("ragged"),
        sql.coalesce(*cells).alias("first"),
        *(_type_bit(cell).alias(f"c{place}") for place, cell in enumerate(cells)),
    )
    place, is_total = sql.col("place"), sql.col("first").rlike(f"^(?:{TOTAL})$")
    files = numbered.groupBy("file").agg(
        sql.count("*").alias("rows"),
        sql.min(place).alias("start"),
        sql.min(sql.when(sql.col("ragged").isNotNull(), sql.struct(place, "ragged"))).alias("odd"),
        sql.max(sql.when(sql.col("first").isNotNull(), place)).alias("end"),
        sql.min(sql.when(is_total, place)).alias("total"),
        *(sql.bit_or(f"c{n}").alias(f"c{n}") for n in range(len(cells))),
    )
    surveys: list[Row] = files.collect()
    for file in surveys:
        if odd := file["odd"]:
            raise DataError(
                f"{file['file']} cannot be read. Line {odd['place'] - file['start'] + 2} does not have the "
                f"header's {len(names)} fields: {show(odd['ragged'].strip()[:60])}. Mend or delete it, or any "
                "title above the header."
            )
        if file["total"] is not None and file["start"] < file["total"] == file["end"]:
            raise DataError(
                f"the last line of {file['file']} looks like a total, which would be clustered as a row. Delete "
                "it, or keep it by giving a DataFrame as the source."
            )
    return surveys


def _type_bit(cell: Column) -> Column:
    whole, real = (cell.rlike(f"^(?:{pattern})$") for pattern in number_patterns({}))
    bits = {type_: 1 << place for place, type_ in enumerate(_TYPES)}
    bit = sql.when(cell.isNull(), 0).when(whole & cell.try_cast("BIGINT").isNotNull(), bits["BIGINT"])
    bit = bit.when(whole, bits["VARCHAR"]).when(real, bits["DOUBLE"])  # A DOUBLE would round a long key.
    for type_ in _TYPES[3:]:
        bit = bit.when(cell.try_cast(type_).cast("STRING") == cell, bits[type_])
    return bit.otherwise(bits["VARCHAR"])
