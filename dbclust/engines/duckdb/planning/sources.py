"""What the text given as a source means: a query, a name or a file."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache

from dbclust.engines.common.csv_columns import needs_of
from dbclust.engines.common.source_text import as_query, as_subquery, is_query, name_parts
from dbclust.engines.duckdb.cursors import side_cursor
from dbclust.engines.duckdb.files.csv_types import CsvFiles
from dbclust.engines.duckdb.files.paths import format_of, read_path
from dbclust.engines.duckdb.templates import identifier, literal
from dbclust.execution.request import Request
from dbclust.features.schema import Schema
from dbclust.functions.options import Relation
from dbclust.runtime.messages import speaking_for

_Columns = Sequence[tuple[str, str]]  # names and types


def may_be_table(source: str) -> bool:
    """Whether it is worth asking. A wrong guess costs only time."""
    return bool(source) and not is_query(source) and format_of(source) is None


def is_local_parquet(source: str) -> bool:
    """One file, whose footer is quickly read again."""
    return format_of(source) == "parquet" and os.path.isfile(source)


@lru_cache(maxsize=256)
def relation_sql(source: str) -> str:
    """What to write after FROM. A query goes in as a literal, and DuckDB takes nothing but one SELECT there."""
    if is_query(source):
        return f"query({literal(as_query(source))})"
    return ".".join(map(identifier, name_parts(source)))


def file_query(source: str, request: Request) -> str | None:
    """The query that reads a path or glob. None for any other text."""
    files = _files(source, request)
    return files.query(files.types(needs_of(request.call, {}))) if isinstance(files, CsvFiles) else files


def shown_sql(source: str, file: str | None) -> str:
    """What a message may write after FROM to read the source. `file` is its `file_query`."""
    return as_subquery(file or as_query(source)) if file or is_query(source) else relation_sql(source)


def retyped_for_a_model(request: Request, columns: Mapping[str, _Columns]) -> tuple[str, _Columns] | None:
    """A CSV source's query and columns, if the call has a model: only binding has shown what that one needs."""
    if len(columns) == 1 or "source" not in request.call.given_as(Relation):
        return None
    with speaking_for(request.call.function.name):
        if not isinstance(files := _files(request.call["source"], request), CsvFiles):
            return None
        types = files.types(needs_of(request.call, {option: Schema.of(c) for option, c in columns.items()}))
    return files.query(types), [(name, types.get(name, type_)) for name, type_ in columns["source"]]


def _files(source: str, request: Request) -> CsvFiles | str | None:
    if (format_ := format_of(source)) is None or is_query(source):
        return None
    with side_cursor(request.settings) as cursor:
        return read_path(cursor, source, format_, {})
