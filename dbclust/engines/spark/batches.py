"""From the columns that Spark sends to those that a `RowCollector` takes."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import duckdb
import pyarrow as pa

from dbclust.engines.common.geometry import coordinates_sql
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, SourceColumn, alias
from dbclust.runtime.errors import DataError


def in_parts(request: Request, columns: Iterable[Any]) -> list[Any]:
    """Features come a column each, which the JVM writes faster than structs. What follows them is passed on."""
    unread, parts = iter(columns), []
    for part in request.selection.parts:
        if part[0].kind == "point":
            parts.append(_coordinates(request, part[0], next(unread)))
        elif part[0].kind in (*CATEGORIES, "vector"):
            parts.append(next(unread))
        else:
            parts.append(pa.StructArray.from_arrays(list(islice(unread, len(part))), list(map(alias, part))))
    return [*parts, *unread]


def _coordinates(request: Request, column: SourceColumn, wkb: Any) -> Any:
    """Spark has no function for them, so DuckDB reads the points as it does its own."""
    with duckdb.connect(config={"threads": 1}) as reader:
        points = reader.from_arrow(pa.table({"wkb": wkb})).project(f"ST_GeomFromWKB(wkb) AS {alias(column)}")
        coordinates = points.project(coordinates_sql(request.call.function.name, column, request.call.metric))
        try:
            return coordinates.to_arrow_table().column(0).combine_chunks()
        except duckdb.InvalidInputException as error:
            raise DataError(str(error).removeprefix("Invalid Input Error: ")) from None
