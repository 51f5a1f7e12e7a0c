"""A result's rows, read once, and the part that each column plays in a picture."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import duckdb
import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.engines.duckdb.fits import fit_in_text, fits_of_relation
from dbclust.features.choice import Selection, choose_features
from dbclust.features.schema import NUMBERS, Schema, SourceColumn, alias
from dbclust.functions.calls import Call, check_call
from dbclust.functions.declarations import Method, Option
from dbclust.functions.options import Column
from dbclust.functions.registry import all_methods, all_metrics
from dbclust.reports.fits import Fit, fit_for
from dbclust.runtime.errors import ArgumentError

_NAMING_COLUMNS = ("columns", "include", "exclude", "partition_by", "order_by", "output", "weight", "time")


# Lets a picture's options be checked, and its features chosen, as a method's are.
_PLOT = Method(
    name="plot",
    summary="Draws a result.",
    options=(
        Option("order_by", Column(reading="order"), "What a sequence runs along."),
        Option("text", Column(reading="category"), "The words by which clusters are named."),
        Option("time", Column(reading="time"), "The times by which stops were found."),
    ),
    metrics=tuple(all_metrics().values()),
    refuses_guesses=False,
    example={},
)


@dataclass(frozen=True)
class Rows:
    """table: the columns by `alias`, then `row_no`. labels: the column of labels, if there is one."""

    connection: duckdb.DuckDBPyConnection
    table: Any
    schema: Schema
    call: Call
    labels: SourceColumn | None = None

    @property
    def count(self) -> int:
        return len(self.table)

    @cached_property
    def selection(self) -> Selection:
        """A label is no feature, whatever its name."""
        excluded = [*(self.call["exclude"] or ()), *([self.labels.name] if self.labels else ())]
        return choose_features(self.call.with_options(exclude=excluded), self.schema)

    def added(self, suffix: str) -> SourceColumn | None:
        """A column that the method added beside the labels."""
        return self.labels and self.schema.get(f"{self.labels.name}_{suffix}")

    def with_options(self, **options: Any) -> "Rows":
        return replace(self, call=self.call.with_options(**options))

    def with_labels(self, column: SourceColumn) -> "Rows":
        return replace(self.with_options(output=column.name), labels=column)

    def select(self, query: str) -> Any:
        """`query` calls the table `result`."""
        self.connection.register("result", self.table)
        return self.connection.sql(query).to_arrow_table()

    def evaluate(self, expression: str) -> Any:
        return self.select(f"SELECT {expression} FROM result ORDER BY row_no ASC").column(0).combine_chunks()

    def numbers(self, column: SourceColumn | str) -> Floats:
        """NaN for NULL. A time is in seconds, and what has only an order is its rank."""
        column = self.schema.find(column, "the picture") if isinstance(column, str) else column
        name = alias(column)
        if column.type in ("DOUBLE", "FLOAT"):  # a query for each of hundreds of features would be slow
            return cast(Floats, self.table[name].to_numpy().astype(np.float64))
        if column.kind in (*NUMBERS, "boolean"):
            value = f"{name}::DOUBLE"
        elif column.kind == "time":
            value = f"epoch({name})"
        else:
            value = (
                f"CASE WHEN {name} IS NOT NULL THEN dense_rank() OVER (ORDER BY {name} ASC) - 1.0 END::DOUBLE"
            )
        numbers: Floats = self.evaluate(value).to_numpy(zero_copy_only=False)
        return numbers

    def texts(self, column: SourceColumn, rows: Ints) -> list[str]:
        alone = replace(self, table=self.table.select([alias(column), "row_no"]))  # others may be wide
        texts: list[str] = (
            alone.take(rows).evaluate(f"coalesce({alias(column)}::VARCHAR, 'NULL')").to_pylist()
        )
        return texts

    def take(self, rows: Ints) -> "Rows":
        return replace(self, table=_numbered(self.table.drop_columns("row_no").take(rows)))

    def largest_groups(self, keys: Sequence[SourceColumn], most: int) -> tuple[list["Rows"], int]:
        """In the order of their keys, and how many there are in all."""
        names = ", ".join(map(alias, keys))
        counted = (
            f"SELECT {names}, list(row_no) AS members, count(*) OVER () AS total FROM result GROUP BY {names}"
        )
        rising = ", ".join(f"{alias(key)} ASC" for key in keys)
        found = self.select(
            f"FROM ({counted} ORDER BY count(*) DESC, {rising} LIMIT {most}) ORDER BY {rising}"
        )
        groups = [self.take(np.sort(members.values.to_numpy())) for members in found["members"]]
        return groups, found["total"][0].as_py()


def _numbered(table: Any) -> Any:
    return table.append_column("row_no", pa.array(np.arange(len(table))))


@contextmanager
def read_result(result: Any, options: Mapping[str, Any], query: str | None) -> Iterator[Rows]:
    """A relation runs once, on its own connection. The rest is done on one of ours."""
    fits = [fit] if query and (fit := fit_in_text(query)) else []
    with duckdb.connect() as connection:
        if isinstance(result, duckdb.DuckDBPyRelation):
            table = result.to_arrow_table()
            fits = fits or fits_of_relation(result)
        elif hasattr(type(result), "columns"):
            table = connection.register("frame", result).table("frame").to_arrow_table()
        else:
            raise ArgumentError(
                f"the result must be a DuckDB relation or a data frame, not {type(result).__name__}. "
                "For a query, pass con.sql(query)."
            )
        yield read_rows(connection, table, options, fits)


def read_rows(
    connection: duckdb.DuckDBPyConnection, table: Any, given: Mapping[str, Any], fits: Sequence[Fit] = ()
) -> Rows:
    schema = Schema.of(zip(table.column_names, map(str, connection.from_arrow(table).types), strict=True))
    fit = fits[-1] if fits else {}
    if len(fits) > 1 and isinstance(given.get("output"), str):
        fit = fit_for(given["output"], fits)
    options = _still_true(fit, schema) | dict(given)
    if given.keys() & {"columns", "exclude"}:
        options.pop("column_weights", None)
    call = check_call(_PLOT, options | {"source": "result"})
    labels = schema.find(call["output"], "output") if "output" in options else _find_labels(schema)
    rows = Rows(connection, _numbered(table.rename_columns(list(map(alias, schema.columns)))), schema, call)
    return rows.with_labels(labels) if labels else rows


def _still_true(options: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """The query around the call may have dropped or renamed the columns that the call names."""
    kept = {name: options[name] for name in ("scale", "metric", "missing") if options.get(name)}
    for name in _NAMING_COLUMNS:
        named = options.get(name)
        if named and all(map(schema.get, [named] if isinstance(named, str) else named)):
            kept[name] = named
    if weights := {n: w for n, w in (options.get("column_weights") or {}).items() if schema.get(n)}:
        kept["column_weights"] = weights
    if options.get("columns") and "columns" not in kept:
        kept.pop("metric", None)
    return kept


def _find_labels(schema: Schema) -> SourceColumn | None:
    """The latest run's: the last column that is called `cluster` or is the prefix of a method's other columns."""
    suffixes = {output.name for method in all_methods().values() for output in method.outputs}
    for column in reversed(schema.columns):
        is_prefix = any(schema.get(f"{column.name}_{suffix}") for suffix in suffixes)
        if column.name.lower() == "cluster" or (is_prefix and column.kind in NUMBERS):
            return column
    return schema.columns[-1] if schema.columns[-1].type == "INTEGER" else None
