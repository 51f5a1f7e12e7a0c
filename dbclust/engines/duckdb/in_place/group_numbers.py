"""Which numbers each group's clusters have, for the comment. A row that moves to another group brings its old
number along, and only this can tell that from a number in use there."""

from collections.abc import Mapping, Sequence

import duckdb

from dbclust.engines.duckdb.rewriting import with_builtins
from dbclust.engines.duckdb.templates import identifier, literal, packed

# By a digest of the group's key: the first and last number of each unbroken range.
GroupNumbers = Mapping[str, Sequence[Sequence[int]]]

_MOST_RANGES = 1_000  # which make a comment of about 25 kB


def numbers_in(
    connection: duckdb.DuckDBPyConnection, rows: str, keys: Sequence[str], number: str
) -> GroupNumbers | None:
    """None if they are too many to note. `rows` follows FROM, and `number` is SQL over them."""
    pairs = f"SELECT DISTINCT {_key(keys)} AS key, {number} AS number FROM {rows}"
    ranked = f"""SELECT {_digest("key", keys)} AS digest, number,
        number - row_number() OVER (PARTITION BY digest ORDER BY number ASC) AS shift
        FROM ({pairs}) WHERE number >= 0"""
    query = f"""SELECT digest, min(number), max(number) FROM ({ranked}) GROUP BY digest, shift
        ORDER BY 1 ASC, 2 ASC LIMIT {_MOST_RANGES + 1}"""
    ranges = connection.execute(with_builtins(query)).fetchall()
    found: dict[str, list[list[int]]] = {}
    for digest, first, last in ranges:
        found.setdefault(digest, []).append([first, last])
    return found if len(ranges) <= _MOST_RANGES else None


def to_note(noted: GroupNumbers, now: GroupNumbers | None) -> GroupNumbers:
    """A group that has lost all its clusters stays known, with no number."""
    gone: GroupNumbers = {digest: [] for digest in list(noted)[:_MOST_RANGES]}
    return {} if now is None else {**gone, **now}


def is_own_number(
    connection: duckdb.DuckDBPyConnection, rows: str, keys: Sequence[str], number: str, noted: GroupNumbers
) -> str:
    """SQL for whether a row's group had that number. A group that is not noted may have any."""
    now = numbers_in(connection, rows, keys, number) if noted and keys else {}
    cases = [
        f"WHEN {literal(digest)} THEN "
        + (" OR ".join(f"{number} BETWEEN {int(first)} AND {int(last)}" for first, last in ranges) or "false")
        for digest, ranges in noted.items()
        if now is None or not all(_is_within(own, ranges) for own in now.get(digest, ()))
    ]
    return f"CASE {_digest(_key(keys), keys)} {' '.join(cases)} ELSE true END" if cases else "true"


def _is_within(own: Sequence[int], ranges: Sequence[Sequence[int]]) -> bool:
    return any(first <= own[0] and own[1] <= last for first, last in ranges)


def _key(keys: Sequence[str]) -> str:
    return packed({f"k{place}": identifier(name) for place, name in enumerate(keys)})


def _digest(key: str, keys: Sequence[str]) -> str:
    """Of the columns' names too, so that other groups match nothing. The comment then shows none of the data."""
    text = f"system.main.concat({literal(','.join(keys).lower())}, {key}::VARCHAR)"
    return f"system.main.substr(system.main.md5({text}), 1, 12)"
