"""The last step of generated SQL, made on DuckDB's own syntax tree so that the templates can stay plain.

A user's macro shadows the built-in of its name, and `a + b`, `[a]` and `count(*)` are calls too. So every call
gets its full name, `system.main.NAME`. Text in quotes, such as the user's query, is left as it is.
"""

import json
import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import duckdb

from dbclust.engines.duckdb.templates import identifier, render
from dbclust.functions.registry import all_functions

Node = dict[str, Any]

_UDF_PREFIX = "_dbclust_"
_TOKEN = re.compile(
    r"""(?P<field>'[^']*(?:''[^']*)*')(?=:[^:])
    |(?P<text>'[^']*'(?:(?:\s*\n\s*)?'[^']*')*)
    |(?P<name>(?:"[^"]*")+)
    |(?<!\w)(?P<number>\(-?\d[\d.]*(?:e[-+]?\d+)?\))
    |--[^\n]*""",
    re.VERBOSE,
)
_LONG_TEXT = 40
_STAND_IN = "#stand-in "


def with_builtins(query: str) -> str:
    """A SELECT that no macro of the user's can change."""
    return _rewrite(query, _qualify)


def as_plan(query: str) -> str:
    """`with_builtins`, and a UDF's refusal stops the statement: see `sql/refusal.sql`."""
    return _rewrite(query, _qualify_and_check)


def _rewrite(query: str, change: Callable[[Node], Node]) -> str:
    """What differs from one call to the next is set aside first: quoted names, long text and numbers in brackets.

    So the few milliseconds of rewriting are spent once for each shape of query. And names keep their quotes,
    which DuckDB would drop, though `preserve_identifier_case` needs them.
    """
    originals: dict[str, str] = {}

    def set_aside(token: re.Match[str]) -> str:
        kind, original = token.lastgroup, token[0]
        if kind is None or (kind == "text" and len(original) <= _LONG_TEXT and _STAND_IN not in original):
            return original
        quote = '"' if kind in ("field", "name") else "'"
        stand_in = f"{quote}{_STAND_IN}{len(originals)}{quote}"
        originals[stand_in] = identifier(original[1:-1].replace("''", "'")) if kind == "field" else original
        return f"({stand_in})" if kind == "number" else stand_in

    pieces = _rewritten_pieces(_TOKEN.sub(set_aside, query), change)
    if not originals.keys() <= set(pieces):  # some text was no constant, but a file's name after FROM
        return "".join(_rewritten_pieces(query, change))
    return "".join(originals.get(piece, piece) for piece in pieces)


@lru_cache(maxsize=128)
def _rewritten_pieces(query: str, change: Callable[[Node], Node]) -> tuple[str, ...]:
    """Cut so that each token is a piece."""
    tree = json.dumps(json.loads(_serialized(query), object_hook=change))
    rewritten = _evaluate("json_deserialize_sql(?)", tree)
    cuts = [0, *(end for token in _TOKEN.finditer(rewritten) for end in token.span()), len(rewritten)]
    return tuple(rewritten[start:stop] for start, stop in pairwise(cuts))


def _qualify(node: Node) -> Node:
    name = node.get("function_name")
    if name and not node.get("schema") and name not in all_functions():
        node.update(catalog="system", schema="main", qualified_name={"path": ["system", "main", name]})
        if node.get("is_operator"):
            node["is_operator"] = False
    return node


def _qualify_and_check(node: Node) -> Node:
    node = _qualify(node)
    if not node.get("function_name", "").startswith(_UDF_PREFIX):
        return node
    check = dict(_refusal_check())
    check["alias"], node["alias"] = node.get("alias", ""), ""
    check["children"] = [node, *check["children"][1:]]
    return check


@cache
def _refusal_check() -> Node:
    return parse_expression(render("refusal"), _qualify)


def parse_expression(sql: str, change: Callable[[Node], Node] | None = None) -> Node:
    tree = json.loads(_serialized(f"SELECT {sql}"), object_hook=change)
    node: Node = tree["statements"][0]["node"]["select_list"][0]
    return node


def _serialized(query: str) -> str:
    tree = _evaluate("json_serialize_sql(?, skip_default := true)", query)
    if tree.startswith('{"error":true'):
        raise duckdb.ParserException(f"Parser Error: {json.loads(tree)['error_message']}")
    return tree


def _evaluate(expression: str, argument: str) -> str:
    with _parser(os.getpid()).cursor() as cursor:
        [(value,)] = cursor.execute(f"SELECT {expression}", [argument]).fetchall()
    return str(value)


@cache
def _parser(process: int) -> duckdb.DuckDBPyConnection:
    """The caller's connection is busy while a plan is written. A forked child opens its own."""
    return duckdb.connect(config={"threads": 1})
