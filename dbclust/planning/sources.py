"""What the text given as a source means: a query, a name or a file."""

import re
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbclust.functions import all_functions
from dbclust.planning.templates import identifier, literal

_QUERY = re.compile(
    r"""(\s|\(|--[^\n]*\n|/\*.*?\*/)*+((select|from)[\s(*'"]|with\s.*\bas\b.*\(|values\s*\(
    |(un)?pivot\s.*\son\s)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_CALL = re.compile(r"\s*(?:(read_\w+)\s*\(|(?:dbclust\.)?(\w+)\(.*\)\s*$)", re.IGNORECASE | re.DOTALL)
_FILE_ENDING = re.compile(r"\.([ct]sv|txt|parquet|(nd)?jsonl?|xlsx|gz|zst|arrows?)$", re.IGNORECASE)


def may_be_table(source: str) -> bool:
    """Whether it is worth asking. A wrong guess costs only time."""
    return bool(source) and not is_query(source) and not _FILE_ENDING.search(source)


def is_query(source: str) -> bool:
    return bool(_QUERY.match(source) or _is_call(source))


def as_query(source: str) -> str:
    return f"FROM {source}" if _is_call(source) else source


def _is_call(source: str) -> bool:
    """Of a reader or of one of our functions. Any other, such as `sales(2024)`, may be a table's name."""
    call = _CALL.match(source)
    return call is not None and bool(call[1] or call[2].lower() in all_functions())


@lru_cache(maxsize=256)
def relation_sql(source: str) -> str:
    """What to write after FROM. A query goes in as a literal, and DuckDB takes nothing but one SELECT there."""
    if is_query(source):
        return f"query({literal(as_query(source))})"
    return ".".join(map(identifier, name_parts(source)))


def thorough_csv_sql(source: str) -> str | None:
    """For a CSV file's path, a reader that takes the columns' types from all rows, not just the first."""
    is_csv = not is_query(source) and re.search(r"\.[ct]sv(\.gz|\.zst)?$", source, re.IGNORECASE)
    return f"read_csv({literal(source)}, sample_size := -1)" if is_csv else None


def name_parts(source: str) -> list[str]:
    """Text that is no SQL name is taken whole. DuckDB reads a name that no table has as a file's path."""
    try:
        table = exp.to_table(source, dialect="duckdb")
    except (SqlglotError, ValueError):
        return [source]
    parts = table.parts
    is_name = all(isinstance(part, exp.Identifier) for part in parts) and len(parts) <= 3
    if is_name and ".".join(part.sql("duckdb", comments=False) for part in parts) == source.strip():
        return [part.name for part in parts]
    return [source]
