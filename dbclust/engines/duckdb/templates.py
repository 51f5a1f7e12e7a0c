"""The files of `sql/`, and the only two forms in which a user's text may enter them."""

from dbclust.engines.common.templates import render
from dbclust.functions.spelling import sql_name, sql_value

__all__ = ["identifier", "literal", "packed", "render", "struct_of"]


def identifier(name: str) -> str:
    return sql_name(name, "duckdb")


def literal(value: object) -> str:
    return sql_value(value, "duckdb")


def struct_of(fields: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {value}" for name, value in fields.items()) + "}"


def packed(fields: dict[str, str]) -> str:
    """`struct_of`, for SQL that `with_builtins` will not see."""
    return f"system.main.struct_pack({', '.join(f'{identifier(name)} := {value}' for name, value in fields.items())})"
