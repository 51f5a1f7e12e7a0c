"""A command's source. A file is read as SQL reads it, with the flags' options; standard input is copied first."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import duckdb

from dbclust.cli.csv_files import advice, flags_for
from dbclust.engines.common.csv_columns import NUMBER_TYPES, needs_of
from dbclust.engines.common.python_calls import own_errors
from dbclust.engines.common.source_text import is_query
from dbclust.engines.duckdb.files.csv_types import CsvFiles
from dbclust.engines.duckdb.files.options import NeedsOptionError
from dbclust.engines.duckdb.files.paths import CSV, format_of, read_path
from dbclust.engines.duckdb.planning.sources import relation_sql
from dbclust.engines.duckdb.templates import identifier, literal
from dbclust.features.coordinates import named_pair
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.functions.options import Relation
from dbclust.functions.spelling import add_advice
from dbclust.runtime.errors import ArgumentError, DataError, DbclustError

_READER_OF_INPUT = re.compile(r"(\bread_\w+\(\[?)'-'")
_ENDINGS_BY_FIRST_BYTES = {b"\x1f\x8b": ".csv.gz", b"\x28\xb5\x2f\xfd": ".csv.zst", b"PAR1": ".parquet"}


@contextmanager
def readable(
    connection: duckdb.DuckDBPyConnection,
    source: str,
    call: Call,
    csv_options: Mapping[str, Any],
    has_tables: bool,
    writes_text: bool,
) -> Iterator[str]:
    """The text to give the function as its source."""
    with ExitStack() as stack:
        if source == "-" or (os.path.exists(source) and Path(source).is_fifo()):
            source = stack.enter_context(_copied(source))
        elif _READER_OF_INPUT.search(source):
            copy = literal(stack.enter_context(_copied("-")))
            source = _READER_OF_INPUT.sub(lambda reader: reader[1] + copy, source)
        is_file = os.path.isfile(source)
        try:
            format_ = format_of(source) or CSV
            may_be_path = is_file or not is_query(source)
            files = read_path(connection, source, format_, csv_options) if may_be_path else None
        except NeedsOptionError as error:
            raise DataError(f"{error.cause} Add {flags_for(error.options)}.") from error
        if isinstance(files, CsvFiles):
            try:
                with own_errors():
                    yield _csv_query(connection, files, call, writes_text)
            except (ArgumentError, DataError) as error:
                notes = (advice(connection, survey, str(error)) for survey in files.surveys)
                if note := next(filter(None, notes), None):
                    add_advice(error, note)
                raise
        elif files or has_tables or is_query(source) or "://" in source:
            yield files or source
        else:
            raise ArgumentError(f"there is no file {source}. Check the path; for a table, add --db FILE.")


@contextmanager
def _copied(stream_name: str) -> Iterator[str]:
    """A file is read more than once, and a stream has no ending to tell its format."""
    with (
        tempfile.TemporaryDirectory(prefix="dbclust-") as folder,
        click.open_file(stream_name, "rb") as stream,
    ):
        start = stream.read(4)
        ending = next((e for first, e in _ENDINGS_BY_FIRST_BYTES.items() if start.startswith(first)), ".csv")
        copy = Path(folder, f"input{ending}")
        with copy.open("wb") as file:
            file.write(start)
            shutil.copyfileobj(stream, file)
        try:
            yield str(copy)
        except DbclustError as error:
            error.args = (str(error).replace(f"{copy}'", "-'").replace(str(copy), "the input"),)
            raise


def _csv_query(connection: duckdb.DuckDBPyConnection, files: CsvFiles, call: Call, writes_text: bool) -> str:
    """Without the rows in which every field is empty, as a spreadsheet leaves them among the others."""
    models = {option: name for option, name in call.given_as(Relation).items() if option in ("model", "init")}
    needs = needs_of(call, {option: _schema(connection, name) for option, name in models.items()})
    types = files.types(needs)
    if writes_text and isinstance(call.function, Method):
        # Nothing will compute with a number that is no feature, so 1.50 need not become 1.5.
        unused = _no_features(call, Schema.of(types.items()), needs.has_features)
        is_number = {name for name, type_ in types.items() if type_ in NUMBER_TYPES}
        types |= {name: "VARCHAR" for name in unused & is_number if name.lower() not in needs.types}
    query = files.query(types)
    has_empty_rows = any(survey.has_empty_rows for survey in files.surveys)
    if not has_empty_rows or len(types) == 1 or sum(survey.rows for survey in files.surveys) == 1:
        return query
    filled = " OR ".join(f"{identifier(name)} IS NOT NULL" for name in types)
    return f"FROM ({query}) WHERE {filled}"


def _no_features(call: Call, schema: Schema, has_named_features: bool) -> set[str]:
    """Or none of them, if an option names them. Groups go by value, so their keys stay numbers."""

    def named_by(option: str) -> set[str]:
        return {column.name for name in call.options.get(option) or () if (column := schema.get(name))}

    names = {column.name for column in schema.columns} - named_by("partition_by")
    if has_named_features:
        return names
    if call.metric.on_globe and (pair := named_pair(schema.columns)):
        return names - {column.name for column in pair}
    return names & named_by("exclude")


def _schema(connection: duckdb.DuckDBPyConnection, name: str) -> Schema:
    rows = connection.sql(f"FROM {relation_sql(name)}")
    return Schema.of(zip(rows.columns, map(str, rows.types), strict=True))
