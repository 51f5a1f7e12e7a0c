"""A point's coordinates, in DuckDB's SQL. Spark has no function for them, so its tasks run this too."""

from dbclust.algorithms.distances.table import Metric
from dbclust.features.schema import SourceColumn, alias
from dbclust.runtime.messages import show


def coordinates_sql(function: str, column: SourceColumn, metric: Metric) -> str:
    """A list of floats. An empty geometry is a missing value."""
    name = alias(column)
    x, y, z = (f"vertex_extract({name}, '{axis}')" for axis in "xyz")
    flat = f"CASE WHEN {z} IS NULL THEN [{x}, {y}] ELSE [{x}, {y}, {z}] END"
    coordinates = f"[{y}, {x}]" if metric.on_globe else flat
    message = (
        f"{function}: {show(column.name)} holds a geometry that is not a point. "
        "Take its centroid, or keep only the points, in a query as the source."
    )
    return (
        f"CASE WHEN {x} IS NOT NULL THEN {coordinates} "
        f"WHEN ST_AsText({name}) NOT LIKE '%EMPTY' THEN error({show(message)}) END"
    )
