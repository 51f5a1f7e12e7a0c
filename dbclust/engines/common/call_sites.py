"""Where the calls stand in a statement, and what each can see.

This works on sqlglot's tokens rather than its tree, so that all around a call reaches its engine as it was
typed, even syntax that sqlglot lacks or would write back differently.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from dbclust.functions.declarations import Function
from dbclust.functions.registry import all_functions
from dbclust.runtime.errors import ArgumentError

_T = TokenType
WRITES = (_T.INSERT, _T.UPDATE, _T.DELETE, _T.MERGE)
_OPENING, _CLOSING = (_T.L_PAREN, _T.L_BRACKET, _T.L_BRACE), (_T.R_PAREN, _T.R_BRACKET, _T.R_BRACE)
_BEFORE_A_TABLE = (_T.FROM, _T.JOIN, _T.USING, _T.LATERAL)
_AFTER_THE_TABLES = (_T.SELECT, _T.WHERE, _T.GROUP_BY, _T.HAVING, _T.ORDER_BY, _T.SORT_BY, _T.PIPE_GT, _T.SET)
_BEFORE_A_LIST = (_T.L_PAREN, _T.L_BRACKET, _T.COMMA)
_EXPLAIN = re.compile(r"\s*explain\b", re.IGNORECASE)


class Dialect(NamedTuple):
    """name: sqlglot's. array, struct: what stands before and after the items of DuckDB's `[1, 2]` and `{'a': 1}`."""

    name: str
    array: tuple[str, str]
    struct: tuple[str, str] = ("map(", ")")


class Argument(NamedTuple):
    """sql: in the engine's dialect. With `is_table`, it stood in `TABLE(...)` and is a name or a query."""

    name: str | None
    sql: str
    is_table: bool


class CallSite(NamedTuple):
    """ctes: the `WITH` clauses in scope, outermost first. next_word: the token after the call, in upper case."""

    function: Function
    arguments: list[Argument]
    ctes: tuple[str, ...]
    next_word: str


@dataclass
class _Level:
    """One depth of brackets. Its `WITH` clause, so far, is the span `ctes` of the rewritten text."""

    lists_tables: bool = False
    with_at: int | None = None
    holds_a_cte: bool = False
    ctes: slice = field(default_factory=lambda: slice(0))


def replace_calls(text: str, dialect: Dialect, name_for: Callable[[CallSite], str]) -> str:
    """From left to right, so that a later call's `ctes` hold the names given to earlier ones."""
    tokens, levels = tokenize(text, dialect), [_Level()]
    done, copied, at = "", 0, 0
    while at < len(tokens):
        token, level = tokens[at], levels[-1]
        kind, before = token.token_type, tokens[at - 1].token_type if at else None
        shift = len(done) - copied
        is_comparison = at > 2 and _kind_at(tokens, at - 2) == _T.DISTINCT  # as in IS DISTINCT FROM
        starts_table = (before in _BEFORE_A_TABLE and not is_comparison) or (
            level.lists_tables and before in (_T.COMMA, _T.L_PAREN)
        )
        if starts_table and (found := _call_at(tokens, at)):
            function, opening = found
            at = _closing(tokens, opening)
            done += text[copied : token.start]
            ctes = tuple(filter(None, (done[level.ctes] for level in levels)))
            arguments = _arguments(text, tokens[opening + 1 : at], dialect)
            next_word = "".join(text[t.start : t.end + 1].upper() for t in tokens[at + 1 : at + 2])
            done += name_for(CallSite(function, arguments, ctes, next_word)) + " "
            copied = tokens[at].end + 1
        elif kind in _OPENING:
            is_cte = level.with_at is not None and before in (_T.ALIAS, _T.VAR, _T.IDENTIFIER, _T.R_PAREN)
            levels.append(_Level(lists_tables=starts_table, holds_a_cte=is_cte and _is_query(tokens, at + 1)))
        elif kind in _CLOSING and len(levels) > 1:
            if levels.pop().holds_a_cte:
                levels[-1].ctes = slice(levels[-1].with_at, token.end + 1 + shift)
                if _kind_at(tokens, at + 1) != _T.COMMA:
                    levels[-1].with_at = None
        elif kind == _T.WITH and (before == _T.L_PAREN or not level.lists_tables):
            level.lists_tables, level.with_at = False, token.start + shift
        elif (kind == _T.FROM and before != _T.DISTINCT) or kind in _AFTER_THE_TABLES:
            level.lists_tables, level.with_at = kind == _T.FROM, None
        at += 1
    return done + text[copied:]


def by_name(site: CallSite) -> dict[str, Argument]:
    arguments, names = site.arguments, [option.name for option in site.function.all_options]
    named: dict[str, Argument] = {}
    for place, argument in enumerate(arguments):
        if argument.name is None and (place >= len(names) or any(given.name for given in arguments[:place])):
            raise ArgumentError(f"{argument.sql} needs an option's name before it, as in min_pts := 5.")
        name = argument.name or names[place]
        if name in named:
            raise ArgumentError(f"{name} is given twice. Give it once.")
        named[name] = argument
    return named


def tokenize(text: str, dialect: Dialect) -> list[Token]:
    # sqlglot would take all that follows EXPLAIN for one string.
    blanks = explain.end() if (explain := _EXPLAIN.match(text)) else 0
    try:
        return sqlglot.tokenize(" " * blanks + text[blanks:], dialect.name)
    except TokenError as error:
        raise ArgumentError(f"the query has a quote or a comment that is never closed. {error}") from None


def _kind_at(tokens: Sequence[Token], at: int) -> TokenType | None:
    return tokens[at].token_type if at < len(tokens) else None


def _is_query(tokens: Sequence[Token], at: int) -> bool:
    """Rather than a CTE's list of columns."""
    return _kind_at(tokens, at) in (_T.SELECT, _T.FROM, _T.WITH, _T.VALUES, _T.TABLE, _T.L_PAREN, *WRITES)


def _call_at(tokens: Sequence[Token], at: int) -> tuple[Function, int] | None:
    """The function, and the place of its opening bracket."""
    if tokens[at].text.lower() == "dbclust" and _kind_at(tokens, at + 1) == _T.DOT:
        at += 2
    if _kind_at(tokens, at) not in (_T.VAR, _T.IDENTIFIER) or _kind_at(tokens, at + 1) != _T.L_PAREN:
        return None
    function = all_functions().get(tokens[at].text.lower())
    return None if function is None else (function, at + 1)


def _closing(tokens: Sequence[Token], opening: int) -> int:
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].token_type in _OPENING) - (tokens[at].token_type in _CLOSING)
        if depth == 0:
            return at
    raise ArgumentError(f"the bracket after {tokens[opening - 1].text} is never closed.")


def _arguments(text: str, tokens: Sequence[Token], dialect: Dialect) -> list[Argument]:
    arguments, first, at = [], 0, 0
    while tokens and at <= len(tokens):
        if _kind_at(tokens, at) in (_T.COMMA, None):
            arguments.append(_argument(text, tokens[first:at], dialect))
            first = at + 1
        elif tokens[at].token_type in _OPENING:
            at = _closing(tokens, at)
        at += 1
    return arguments


def _argument(text: str, tokens: Sequence[Token], dialect: Dialect) -> Argument:
    name = None
    if _kind_at(tokens, 1) in (_T.COLON_EQ, _T.FARROW):
        name, tokens = tokens[0].text.lower(), tokens[2:]
    if not tokens:
        raise ArgumentError(f"{name or 'an argument'} has no value. Give one, or leave it out.")
    if tokens[0].token_type == _T.TABLE and _kind_at(tokens, 1) == _T.L_PAREN:
        return Argument(name, text[tokens[1].end + 1 : tokens[-1].start].strip(), is_table=True)
    return Argument(name, _in_dialect(text, tokens, dialect), is_table=False)


def _in_dialect(text: str, tokens: Sequence[Token], dialect: Dialect) -> str:
    """With each `[1, 2]` and `{'a': 1}` as the dialect writes it. A bracket after a value is a subscript, and stays."""
    edits: dict[int, str] = {}
    for at, token in enumerate(tokens):
        kind, before = token.token_type, tokens[at - 1].token_type if at else _T.COMMA
        if kind == _T.L_BRACE or (kind == _T.L_BRACKET and before in _BEFORE_A_LIST):
            ends = (token.start, tokens[_closing(tokens, at)].start)
            edits |= dict(zip(ends, dialect.struct if kind == _T.L_BRACE else dialect.array, strict=True))
        elif kind == _T.COLON and before == _T.STRING and tokens[0].token_type == _T.L_BRACE:
            edits[token.start] = ","
    return "".join(edits.get(place, text[place]) for place in range(tokens[0].start, tokens[-1].end + 1))
