"""The `where` of `label`: the user's SQL, which must be one condition and nothing more."""

from collections.abc import Callable

import duckdb

from dbclust.functions.declarations import FunctionKind, Method
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


def check_condition(method: Method, where: object, is_one_condition: Callable[[str], bool]) -> None:
    if method.kind is not FunctionKind.PREDICTION:
        raise ArgumentError(
            "where is for cluster_predict only, since a fit on some rows would not agree with the labels of the "
            "others. Leave where out, or store a model with cluster_model, and label with cluster_predict."
        )
    if not isinstance(where, str) or not is_one_condition(where):
        raise ArgumentError(
            f"where must be one SQL condition, such as 'cluster IS NULL', not {show(str(where))}."
        )


def parses_as_a_condition(where: str) -> bool:
    """Text that parses bare closes no bracket of ours, and if it also parses in brackets, it has no further clause."""
    return all(map(_parses, (where, _enclosed(where))))


def misfit(reason: str) -> ArgumentError:
    return ArgumentError(f"where does not fit the table. {reason}")


def rows_where(connection: duckdb.DuckDBPyConnection, rows: str, where: str) -> str:
    """`rows` follows FROM, and so does the result. It is only bound here, which harms no open transaction."""
    selected = f"{rows} WHERE {_enclosed(where)}"
    try:
        connection.sql(f"FROM {selected}")
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        raise misfit(str(error).split("LINE ")[0].strip()) from None
    return selected


def _enclosed(where: str) -> str:
    return f"({where}\n)"  # it may end in a comment


def _parses(condition: str) -> bool:
    try:
        return len(duckdb.extract_statements(f"SELECT 1 WHERE {condition}")) == 1
    except duckdb.Error:
        return False
