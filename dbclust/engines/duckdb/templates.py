"""The files of `sql/`, and the only two forms in which a user's text may enter them."""

from functools import lru_cache

from sqlglot import exp

from dbclust.engines.common.templates import render

__all__ = ["identifier", "literal", "render"]


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(value: object) -> str:
    return exp.convert(value).sql("duckdb")
