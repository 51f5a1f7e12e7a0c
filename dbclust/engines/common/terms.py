"""The pieces of `sql/terms.sql`: what a token is in each script, and the few calls that engines spell differently."""

from functools import partial
from typing import NamedTuple

from dbclust.engines.common.templates import render
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, SourceColumn
from dbclust.functions.spelling import Dialect, sql_value
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# The scripts that have no spaces between words, as ranges that RE2 and Java read alike.
_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HIRAGANA = "\u3041-\u309f"
_KATAKANA = "\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"  # spells loan words, so a run of it is one
_ALPHABETS = "\u0e01-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
_UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _ALPHABETS
# Thai and Lao vowels that are letters, written before and after their consonant.
_VOWEL_BEFORE, _VOWEL_AFTER = "[\u0e40-\u0e44\u0ec0-\u0ec4]", "[\u0e30\u0e32\u0e33\u0eb0\u0eb2\u0eb3]"

_LETTER = rf"(?:[^\P{{L}}{_UNSPACED}]|[\p{{N}}\p{{M}}{chr(0x200C)}])"
_TOKEN = "|".join(
    [
        f"[{_KATAKANA}]+",
        rf"{_VOWEL_BEFORE}?[{_UNSPACED}]\p{{M}}*{_VOWEL_AFTER}?",
        f"{_LETTER}+(?:'{_LETTER}+)*",
        r"[^\s\p{Zs}-]",
    ]
)
# A link, or an HTML entity such as &amp;. The empty group is the one that `TermsDialect.replaced` keeps.
_MARKUP = r"()(?:https?://|\bwww\.|\b[a-z0-9-]+\.[a-z]{2,3}/)[!-~]*|&#?[a-z0-9]{2,6};"
_MOST_WORDS, _MOST_CHARACTERS, _MOST_LETTERS = 3, 5, 10  # in a term: of spaced text, of Chinese, of Thai


class TermsDialect(NamedTuple):
    """Format strings. In `each_token`, `t` is a token and `i` its index."""

    name: Dialect
    normalized: str
    matches: str
    replaced: str
    each_token: str
    token_after: str
    each_distinct: str
    token_of: str
    tokens_joined: str
    overlap: str
    listed: str
    no_texts: str


DUCKDB = TermsDialect(
    name="duckdb",
    normalized="nfc_normalize({})",
    matches="regexp_matches({}, {})",
    replaced="regexp_replace({}, {}, '\\{}{}', 'g')",
    each_token="list_transform(tokens, lambda t, i: {})",
    token_after="tokens[i + {}]",
    each_distinct="unnest(list_distinct(list_concat({})))",
    # DuckDB's split_part and array_to_string are macros, inside which a user's macros would count.
    token_of="string_split(phrase.term, ' ')[{}]",
    tokens_joined="list_aggregate(tokens, 'string_agg', ' ')",
    overlap="list_has_any(string_split(trim({}), ' '), string_split(trim({}), ' '))",
    listed="list({} ORDER BY place ASC)",
    no_texts="[]::VARCHAR[]",
)
SPARK = TermsDialect(
    name="spark",
    normalized="{}",
    matches="regexp_like({}, {})",
    replaced="regexp_replace({}, {}, '${}{}')",
    each_token="transform(tokens, (t, i) -> {})",
    token_after="get(tokens, i + {})",
    each_distinct="explode(array_distinct(concat({})))",
    token_of="split_part(phrase.term, ' ', {})",
    tokens_joined="array_join(tokens, ' ')",
    overlap="arrays_overlap(split(trim({}), ' '), split(trim({}), ' '))",
    listed="transform(array_sort(collect_list(struct(place, {} AS item))), entry -> entry.item)",
    no_texts="CAST(array() AS ARRAY<STRING>)",
)


def text_column(request: Request) -> SourceColumn:
    column = request.selection.auxiliaries["text"].column
    if column.kind not in CATEGORIES:
        raise ArgumentError(
            f"text names {show(column.name)}, of type {column.type}, but it must be text. Name the column of "
            "words, or cast it in a query as the source."
        )
    return column


def negative_weight(request: Request) -> str:
    return (
        f"weight {show(request.selection.auxiliaries['weight'].column.name)} holds a value below 0, but a weight "
        "cannot be negative. Mend or filter those rows in a query as the source."
    )


def term_steps(request: Request, dialect: TermsDialect) -> str:
    """The CTEs from `labelled` to `answer`."""
    literal, matches = partial(sql_value, dialect=dialect.name), partial(_matches, dialect)
    lowered = f"replace(lower({dialect.normalized.format('body')}), '’', {literal(chr(39))})"
    wording = dialect.replaced.format(lowered, literal(_MARKUP), 1, ".")
    # Where words have no spaces, a space ends a phrase.
    text = dialect.replaced.format(wording, literal(rf"([{_UNSPACED}])\s"), 1, ".")
    written = dialect.replaced.format("trim(term)", literal(f"([{_UNSPACED}]) "), 1, "")
    too_many_words = f"(?:^| )(?:[^ {_UNSPACED}]+ ){{{_MOST_WORDS}}}"
    return render(
        "terms",
        tokens=f"regexp_extract_all({text}, {literal(_TOKEN)}, 0)",
        longest_term=f"CASE WHEN {matches('body', f'[{_ALPHABETS}]')} THEN {_MOST_LETTERS} "
        f"WHEN {matches('body', f'[{_UNSPACED}]')} THEN {_MOST_CHARACTERS} ELSE {_MOST_WORDS} END",
        term_has_letters=matches("term", f"[{_ALPHABETS}]"),
        term_is_cut_off=matches("term", f"^(?: [^ ]+){{{_MOST_LETTERS}}}"),
        each_term=dialect.each_distinct.format(
            ", ".join(_terms_of(n, dialect) for n in range(1, _MOST_LETTERS + 1))
        ),
        term_is_wording=matches(
            "term", rf"^(?:[\p{{L}}\p{{N}}][\p{{L}}\p{{N}}\p{{M}}{chr(0x200C)}']*(?: |$))+$"
        )
        + f" AND NOT {matches('term', too_many_words)}",
        phrase_is_a_letter=matches("phrase.term", rf"^[{_ALPHABETS}{_HIRAGANA}][^ ]?$"),
        phrase_starts_with_letter=matches("phrase.term", f"^[{_ALPHABETS}]"),
        phrase_ends_with_letter=matches("phrase.term", f"[{_ALPHABETS}]$"),
        most_candidates=12 * max(request.call["max_terms"], 10),
        term_as_written=dialect.replaced.format(written, literal(f" ([{_UNSPACED}])"), 1, ""),
        terms_overlap=f"CASE WHEN {matches('later.term', f'[{_ALPHABETS}]')} THEN contains(later.term, better.term) "
        f"ELSE {dialect.overlap.format('later.term', 'better.term')} END",
        first_token=dialect.token_of.format(1),
        second_token=dialect.token_of.format(2),
        next_to_last_token=dialect.token_of.format(-2),
        last_token=dialect.token_of.format(-1),
        joined_tokens=dialect.tokens_joined,
        listed_terms=dialect.listed.format("written"),
        listed_examples=dialect.listed.format("body"),
        no_texts=dialect.no_texts,
        max_terms=request.call["max_terms"],
        max_examples=request.call["max_examples"],
    )


def _terms_of(length: int, dialect: TermsDialect) -> str:
    """A text's terms of so many tokens, with NULL where they would run past its end."""
    term = " || ' ' || ".join(["t", *map(dialect.token_after.format, range(1, length))])
    terms = dialect.each_token.format(term) if length > 1 else "tokens"
    return (
        terms
        if length <= _MOST_WORDS
        else f"CASE WHEN longest >= {length} THEN {terms} ELSE {dialect.no_texts} END"
    )


def _matches(dialect: TermsDialect, value: str, pattern: str) -> str:
    return dialect.matches.format(value, sql_value(pattern, dialect.name))
