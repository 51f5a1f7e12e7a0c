"""The files of `sql/`, and the only two forms in which a user's text may enter them."""

import re
from functools import cache, lru_cache
from importlib import resources
from string import Template

from sqlglot import exp


@cache
def _template(name: str) -> Template:
    text = resources.files("dbclust.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")
    return Template(re.sub(r"^\s*--.*\n", "", text, flags=re.MULTILINE).strip())


def render(template: str, /, **pieces: object) -> str:
    """`sql/<template>.sql` with each `$name` filled in. The pieces are SQL."""
    return _template(template).substitute(pieces)


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(value: object) -> str:
    return exp.convert(value).sql("duckdb")
