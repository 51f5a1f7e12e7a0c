"""The files of `sql/`, and the only two forms in which a user's text may enter them."""

from dbclust.engines.common.templates import render
from dbclust.functions.spelling import sql_name, sql_value

__all__ = ["identifier", "literal", "render"]


def identifier(name: str) -> str:
    return sql_name(name, "duckdb")


def literal(value: object) -> str:
    return sql_value(value, "duckdb")
