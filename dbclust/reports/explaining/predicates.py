"""A rule as SQL, in the caller's dialect, and the round numbers that suit each type of column."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial

from dbclust.algorithms.rules.conditions import Among, Between, Condition
from dbclust.algorithms.rules.rounding import Ruler, round_numbers, round_times
from dbclust.features.schema import SourceColumn
from dbclust.functions.spelling import Dialect, sql_name, sql_value
from dbclust.reports.explaining.columns import ColumnRole, Described
from dbclust.reports.explaining.survey import ColumnSurvey

_TIME_UNITS = {"DATE": "YMD", "TIME": "hms", "INTERVAL": "Dhms"}
_TIMESTAMP_UNITS = (*"YMDhms", "ms", "us")
_SECONDS = {"DAY": 86_400, "HOUR": 3_600, "MINUTE": 60, "SECOND": 1}
_BYTE_ORDER = {"duckdb": '"binary"', "spark": "UTF8_BINARY"}


def ruler_of(described: Described) -> Ruler | None:
    """None for a column whose values have no order."""
    column = described.column
    if described.role is ColumnRole.TIME:
        return partial(round_times, units=_TIME_UNITS.get(column.type, _TIMESTAMP_UNITS))
    if described.role is not ColumnRole.NUMBER:
        return None
    if column.type == "FLOAT":
        return partial(round_numbers, finest=-37, largest=3e38, is_single=True)
    if column.type == "DOUBLE":
        return round_numbers
    scale = re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", column.type)
    largest = 1e38 if described.is_sent_exactly else 2.0**53
    return partial(round_numbers, finest=-int(scale[1]) if scale else 0, largest=largest)


def predicate(
    rule: Sequence[Condition], survey: ColumnSurvey, dialect: Dialect, collated: Collection[int]
) -> str:
    return " AND ".join(_condition(condition, survey, dialect, collated) for condition in rule) or "TRUE"


def _condition(
    condition: Condition, survey: ColumnSurvey, dialect: Dialect, collated: Collection[int]
) -> str:
    column = survey.columns[condition.column].column
    name = sql_name(column.name, dialect)
    if isinstance(condition, Between):
        test = f"{name} {_range(condition, column, dialect)}"
    elif condition.codes:
        # Values were counted byte for byte, so they must be compared so.
        collation = f" COLLATE {_BYTE_ORDER[dialect]}" if column.position in collated else ""
        test = f"{name}{collation} {_membership(condition, survey, dialect)}"
    else:
        return f"{name} IS NOT NULL" if condition.is_negated else f"{name} IS NULL"
    return f"({test} OR {name} IS NULL)" if condition.takes_null else test


def _range(condition: Between, column: SourceColumn, dialect: Dialect) -> str:
    write, (_, low, high, _) = (
        partial(_time if column.kind == "time" else _number, column, dialect),
        condition,
    )
    if low and high:
        return (
            f"= {write(low.number)}"
            if low == high
            else f"BETWEEN {write(low.number)} AND {write(high.number)}"
        )
    bound = low or high
    assert bound is not None
    return f"{'>' if low else '<'}{'' if bound.is_strict else '='} {write(bound.number)}"


def _membership(condition: Among, survey: ColumnSurvey, dialect: Dialect) -> str:
    column, role = survey.columns[condition.column]
    if role is ColumnRole.BOOLEAN:
        values = [("FALSE", "TRUE")[code] for code in condition.codes]
    else:
        texts = survey.categories[condition.column].values.take(list(condition.codes)).to_pylist()
        values = sorted(texts, key=int) if column.kind == "integer" else [_text(t, dialect) for t in texts]
    if len(values) == 1:
        return f"{'<>' if condition.is_negated else '='} {values[0]}"
    return f"{'NOT IN' if condition.is_negated else 'IN'} ({', '.join(values)})"


def _text(text: str, dialect: Dialect) -> str:
    quoted = sql_value(text, dialect)
    if dialect == "spark":
        return quoted.replace("${", r"$\{")  # or Spark would put a variable's value there
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def _number(column: SourceColumn, dialect: Dialect, number: Decimal) -> str:
    number = number.normalize() + 0
    is_plain = column.type not in ("FLOAT", "DOUBLE") or not number or 1e-4 <= abs(number) < 1e15
    digits = f"{number:f}" if is_plain else f"{number.normalize():e}"
    if column.type != "FLOAT" or (is_plain and dialect == "duckdb"):
        return digits
    # Or it would be compared as a DOUBLE.
    return (
        f"{digits}F" if dialect == "spark" else f"'{digits}'::{'real' if dialect == 'postgres' else 'FLOAT'}"
    )


def _time(column: SourceColumn, dialect: Dialect, microseconds: Decimal) -> str:
    if column.type == "INTERVAL":
        seconds = int(microseconds) // 1_000_000
        unit = next(unit for unit, length in _SECONDS.items() if seconds % length == 0)
        return f"INTERVAL '{seconds // _SECONDS[unit]}' {unit}"
    moment = datetime(1970, 1, 1) + timedelta(microseconds=int(microseconds))
    if column.type == "DATE":
        return f"DATE '{moment.date()}'"
    if column.type == "TIME":
        return f"TIME '{moment.time() if moment.day == 1 else '24:00:00'}'"
    if column.type.endswith("TIME ZONE"):
        return f"{'TIMESTAMP' if dialect == 'spark' else 'TIMESTAMPTZ'} '{moment}+00:00'"
    keyword = "TIMESTAMP_NTZ" if dialect == "spark" else column.type if "_NS" in column.type else "TIMESTAMP"
    return f"{keyword} '{str(moment).removesuffix(' 00:00:00')}'"
