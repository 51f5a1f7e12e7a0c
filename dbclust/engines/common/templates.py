"""The files of `sql/`."""

import re
from functools import cache
from importlib import resources
from string import Template


@cache
def _template(name: str) -> Template:
    text = resources.files("dbclust.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")
    return Template(re.sub(r"^\s*--.*\n", "", text, flags=re.MULTILINE).strip())


def render(template: str, /, **pieces: object) -> str:
    """`sql/<template>.sql` with each `$name` filled in. The pieces are SQL."""
    return _template(template).substitute(pieces)
