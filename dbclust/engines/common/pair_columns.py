"""The columns of a `PairCollector`'s batches, in SQL that every engine reads alike."""

from typing import NamedTuple

from dbclust.execution.pairs import over_pairs, pair_columns
from dbclust.execution.request import Request
from dbclust.features.keys import Comparison
from dbclust.features.schema import SourceColumn, alias


class PairSql(NamedTuple):
    """key, numbers: over the source's columns by position. The numbers are any old labels, and any weights.
    given: over those of the pairs. It names `first_key`, `second_key` and any `pair_value`.
    is_whole, has_bad_value: over those names.
    inputs, texts: a pair's columns. If `is_ranked`, they also need `first_code`, `second_code` and `is_at_fault`.
    """

    is_ranked: bool
    key: str
    numbers: list[str]
    given: list[str]
    is_whole: str
    has_bad_value: str
    inputs: list[str]
    texts: list[str]


def number_columns(request: Request) -> list[SourceColumn]:
    auxiliaries = request.selection.auxiliaries
    return [auxiliaries[option].column for option in ("previous", "weight") if option in auxiliaries]


def pair_sql(request: Request) -> PairSql:
    columns = pair_columns(request)
    is_ranked = columns.comparison is not Comparison.AS_CODES

    def key(column: SourceColumn) -> str:
        if columns.comparison is Comparison.AS_TEXT and column.kind != "text":
            return f"CAST({alias(column)} AS STRING)"
        return alias(column) if is_ranked else f"CAST({alias(column)} AS BIGINT)"

    given = {"first_key": key(columns.first), "second_key": key(columns.second)}
    inputs, has_bad_value = ["first_code", "second_code"] if is_ranked else list(given), "false"
    texts = [f"CASE WHEN is_at_fault THEN CAST({name} AS STRING) END" for name in given if is_ranked]
    if columns.value:
        given["pair_value"] = f"CAST({alias(columns.value)} AS DOUBLE)"
        inputs.append("pair_value")
        has_bad_value = (
            "pair_value < 0" + " OR pair_value = CAST('inf' AS DOUBLE)" * over_pairs(request).has_strengths
        )
    return PairSql(
        is_ranked,
        key(columns.key),
        [f"CAST({alias(column)} AS DOUBLE)" for column in number_columns(request)],
        [f"{value} AS {name}" for name, value in given.items()],
        " AND ".join(f"{name} IS NOT NULL" for name in given),
        has_bad_value,
        inputs,
        texts,
    )
