"""Points' coordinates, which Spark has no function for."""

from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from dbclust.errors import DataError
from dbclust.planning.inputs import alias, feature_sql
from dbclust.request import Request


def with_coordinates(request: Request, columns: Sequence[Any]) -> list[Any]:
    """A `RowCollector`'s columns, from the same with each geometry as WKB. DuckDB reads those as it does its own."""
    columns = list(columns)
    for place, part in enumerate(request.selection.parts):
        if part[0].kind == "point":
            with duckdb.connect(config={"threads": 1}) as reader:
                rows = reader.from_arrow(pa.table({"wkb": columns[place]}))
                coordinates = feature_sql(request.call.function.name, part[0], request.call.metric)
                points = rows.project(f"ST_GeomFromWKB(wkb) AS {alias(part[0])}").project(coordinates)
                try:
                    columns[place] = points.to_arrow_table().column(0).combine_chunks()
                except duckdb.InvalidInputException as error:
                    raise DataError(str(error).removeprefix("Invalid Input Error: ")) from None
    return columns
