"""What we need to know of PostgreSQL's SQL. All but the calls reaches the server as it was typed."""

import itertools
import re

from sqlglot.tokenizer_core import TokenType

from dbclust.engines.common.call_sites import WRITES, CallSite, Dialect, tokenize
from dbclust.functions.spelling import sql_name, sql_value

POSTGRES = Dialect("postgres", array=("ARRAY[", "]"), struct=("json_build_object(", ")"))

_AFTER_A_TABLE = re.compile(
    r"|[),]|WHERE|(GROUP|ORDER)\s+BY|HAVING|WINDOW|LIMIT|OFFSET|FETCH|FOR|UNION|INTERSECT|EXCEPT"
    r"|JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|ON|USING|RETURNING|WITH"
)
_KEEPS_ITS_TEXT = re.compile(
    r"CREATE (OR REPLACE )?((TEMP\w*|RECURSIVE|MATERIALIZED) )*(VIEW|FUNCTION|PROCEDURE|RULE|POLICY) "
    r"|ALTER POLICY |PREPARE |DECLARE "
)
_CONTROLS_TRANSACTIONS = re.compile(r"(BEGIN|START|COMMIT|END|ROLLBACK|ABORT|PREPARE TRANSACTION)\b")
_NESTS = re.compile(r"(SELECT|WITH|VALUES|TABLE|INSERT|UPDATE|DELETE|\() ")


def identifier(name: str) -> str:
    return sql_name(name, "postgres")


def literal(text: str) -> str:
    return sql_value(text, "postgres")


def split_statements(text: str) -> list[str]:
    """Without the comments that stand alone between them."""
    ends = [token.start for token in tokenize(text, POSTGRES) if token.token_type == TokenType.SEMICOLON]
    pieces = (text[start + 1 : end] for start, end in itertools.pairwise([-1, *ends, len(text)]))
    return [piece for piece in pieces if tokenize(piece, POSTGRES)]


def has_alias(site: CallSite) -> bool:
    return not _AFTER_A_TABLE.fullmatch(site.next_word)


def keeps_its_text(statement: str) -> bool:
    """Whether the server would read it again later, when the rows of its calls are gone."""
    return bool(_KEEPS_ITS_TEXT.match(_first_words(statement)))


def controls_transactions(statement: str) -> bool:
    return bool(_CONTROLS_TRANSACTIONS.match(_first_words(statement)))


def talks_to_the_client(statement: str) -> bool:
    words = [token.text.upper() for token in tokenize(statement, POSTGRES)]
    return words[0] == "COPY" and bool({"STDIN", "STDOUT"} & set(words))


def can_nest(statement: str) -> bool:
    """Whether it may be the body of a CTE. One whose own CTE writes may not."""
    kinds = [token.token_type for token in tokenize(statement, POSTGRES)]
    writes = any(first == TokenType.L_PAREN and then in WRITES for first, then in itertools.pairwise(kinds))
    is_explained = statement.lstrip().upper().startswith("EXPLAIN")  # which has no token
    return not (writes or is_explained) and bool(_NESTS.match(_first_words(statement)))


def words_of(text: str) -> set[str]:
    return {token.text.lower() for token in tokenize(text, POSTGRES) if token.token_type != TokenType.STRING}


def stays_in_brackets(text: str) -> bool:
    """Whether it is some SQL that, put in brackets, neither closes them nor ends the statement."""
    kinds = [token.token_type for token in tokenize(text, POSTGRES)]
    depths = list(itertools.accumulate((k == TokenType.L_PAREN) - (k == TokenType.R_PAREN) for k in kinds))
    return bool(kinds) and min(depths) >= 0 and depths[-1] == 0 and TokenType.SEMICOLON not in kinds


def _first_words(statement: str) -> str:
    return "".join(f"{token.text.upper()} " for token in tokenize(statement, POSTGRES)[:7])
