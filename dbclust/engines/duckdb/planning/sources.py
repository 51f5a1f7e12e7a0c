"""What the text given as a source means: a query, a name or a file."""

import re
from functools import lru_cache

from dbclust.engines.common.source_text import as_query, is_query, name_parts
from dbclust.engines.duckdb.templates import identifier, literal

_FILE_ENDING = re.compile(r"\.([ct]sv|txt|parquet|(nd)?jsonl?|xlsx|gz|zst|arrows?)$", re.IGNORECASE)


def may_be_table(source: str) -> bool:
    """Whether it is worth asking. A wrong guess costs only time."""
    return bool(source) and not is_query(source) and not _FILE_ENDING.search(source)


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
