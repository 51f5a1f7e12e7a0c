"""The files that a path or glob names, and the reader for their format."""

import os
import re
from collections.abc import Mapping

import duckdb

from dbclust.engines.duckdb.files.csv_layout import ONE_FILE
from dbclust.engines.duckdb.files.csv_survey import CsvContents, survey, survey_together
from dbclust.engines.duckdb.files.csv_types import CsvFiles
from dbclust.engines.duckdb.files.options import Options, escaped, reader_call
from dbclust.engines.duckdb.templates import literal
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

CSV = "csv"
_ENDINGS = {
    CSV: r"[ct]sv|txt",
    "parquet": "parquet",
    "json": "(nd)?json|jsonl",
    "other": "xlsx|avro|arrows?|duckdb|db",
}
# Like a CSV file's, a late fraction would be rounded.
_READERS: Mapping[str, Options] = {"parquet": {}, "json": {"sample_size": -1}}

_MOST_SURVEYS = 4096
_SMALL_BYTES = 2**22  # Below this, finding a layout takes longer than reading the file.
_surveys: dict[object, CsvContents] = {}


def format_of(path: str) -> str | None:
    """By its ending."""
    return next(
        (f for f, ending in _ENDINGS.items() if re.search(rf"(?i)\.({ending})(\.gz|\.zst)?$", path)), None
    )


def read_path(
    connection: duckdb.DuckDBPyConnection, path: str, format_: str, csv_options: Options
) -> CsvFiles | str | None:
    """CSV files, whose types depend on the call; a query, for any other format; or None if there is no such file.

    A file of that very name is meant before those that the name matches as a glob.
    """
    named = _matches(connection, escaped(path))
    if not (paths := named or _matches(connection, path)):
        return None
    is_glob = not named or ("://" in path and named != [path])
    if format_ == CSV:
        return CsvFiles(_surveyed(connection, path, paths, csv_options), is_glob)
    if format_ not in _READERS:
        return f"FROM {literal(path if is_glob else escaped(path))}"
    options = {**_READERS[format_], **({} if is_glob else ONE_FILE)}
    return f"FROM {reader_call(f'read_{format_}', paths, options)}"


def _matches(connection: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    """Where DuckDB may not or cannot look, the text may still name a table. If not, binding it says why."""
    try:
        return [
            path for (path,) in connection.execute(f"FROM system.main.glob({literal(pattern)})").fetchall()
        ]
    except (duckdb.PermissionException, duckdb.IOException):
        return []


def _surveyed(
    connection: duckdb.DuckDBPyConnection, path: str, paths: list[str], options: Options
) -> list[CsvContents]:
    """A statement is bound several times, so a file's survey is kept until the file changes."""
    query = f"SELECT filename, size, last_modified::VARCHAR FROM {reader_call('read_blob', paths, {})}"
    stamps = connection.execute(query).fetchall()
    keys = {stamp[0]: (os.getcwd(), stamp, *options.items()) for stamp in stamps}
    known = {name: found for name, key in keys.items() if (found := _surveys.get(key))}
    small = [name for name, size, _ in sorted(stamps, key=lambda stamp: -stamp[1]) if size < _SMALL_BYTES]
    if len(unknown := [name for name in small if name not in known]) > 1:
        known |= {found.path: found for found in survey_together(connection, unknown, options)}
    surveys = list(filter(None, (known.get(name) or survey(connection, name, options) for name in keys)))
    if len(_surveys) > _MOST_SURVEYS + len(surveys):
        _surveys.clear()
    _surveys.update((keys[found.path], found) for found in surveys)
    if not surveys:
        raise DataError(f"{path} has no rows and no header. Check the path.")
    for other in surveys:
        if other.found.keys() != surveys[0].found.keys():
            raise DataError(
                f"{other.path} has the columns {show(list(other.found))}, but {surveys[0].path} has "
                f"{show(list(surveys[0].found))}. To read them all, give the source as a query: "
                f"FROM read_csv({show(path)}, union_by_name := true)"
            )
    return surveys
