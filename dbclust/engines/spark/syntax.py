"""What the call finder needs to know of Spark's SQL."""

import re

from dbclust.engines.common.call_sites import Dialect, tokenize

SPARK = Dialect("spark", array=("array(", ")"))

_VIEW = re.compile(r"(CREATE (OR REPLACE )?(GLOBAL )?TEMP\w* VIEW|CACHE) ")


def defines_a_view(text: str) -> bool:
    """Whether Spark may keep the statement's text, to read it again later."""
    return bool(_VIEW.match("".join(f"{token.text.upper()} " for token in tokenize(text, SPARK)[:7])))
