"""What the text given as a source means: a query, or a name that may be a file's path."""

import re

from dbclust.functions.registry import all_functions

_QUERY = re.compile(
    r"""(\s|\(|--[^\n]*\n|/\*.*?\*/)*+((select|from)[\s(*'"]|with\s.*\bas\b.*\(|values\s*\(
    |(un)?pivot\s.*\son\s)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)

_CALL = re.compile(r"\s*(?:(read_\w+)\s*\(|(?:dbclust\.)?(\w+)\(.*\)\s*$)", re.IGNORECASE | re.DOTALL)

# As in DuckDB's scanner, every character past ASCII counts as a letter.
_PART = re.compile(r'"(?:[^"]|"")*"|(?![0-9$])(?:[\w$]|[^\0-\x7f])++')
_NAME = re.compile(rf"(?:{_PART.pattern})(?:\.(?:{_PART.pattern})){{0,2}}")


def is_query(source: str) -> bool:
    return bool(_QUERY.match(source) or _is_call(source))


def as_query(source: str) -> str:
    return f"FROM {source}" if _is_call(source) else source


def as_subquery(query: str) -> str:
    query = query.strip().rstrip(";")
    return f"({query}\n)" if "--" in query else f"({query})"


def _is_call(source: str) -> bool:
    """Of a reader or of one of our functions. Any other, such as `sales(2024)`, may be a table's name."""
    call = _CALL.match(source)
    return call is not None and bool(call[1] or call[2].lower() in all_functions())


def name_parts(source: str) -> list[str]:
    """Text that is no SQL name is taken whole. DuckDB reads a name that no table has as a file's path."""
    if not _NAME.fullmatch(source.strip()):
        return [source]
    return [
        part[1:-1].replace('""', '"') if part[0] == '"' else part for part in _PART.findall(source.strip())
    ]
