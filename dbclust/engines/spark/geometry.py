"""Spark's SRIDs, which stand in a geometry's type or, for GEOMETRY(ANY), in each of its values."""

from pyspark.sql import DataFrame

from dbclust.engines.spark.columns import geometry_type
from dbclust.engines.spark.source import by_position
from dbclust.execution.request import Request
from dbclust.features.coordinates import srid_of
from dbclust.features.schema import SourceColumn, alias
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# PySpark cannot read the schema of a DataFrame whose type names any other.
_NAMED_IN_TYPES = (0, 3857, 4326)


def points_of_any_srid(request: Request, source: DataFrame) -> list[SourceColumn]:
    """The features whose coordinate system only their rows can tell."""
    points = [column for column in request.selection.features if column.kind == "point"]
    if not points or source.isStreaming:
        return []
    return [point for point in points if source.dtypes[point.position][1] == "geometry(any)"]


def type_by_rows(point: SourceColumn, source: DataFrame) -> str:
    found = by_position(source).selectExpr(f"st_srid({alias(point)})").dropna().distinct().collect()
    first, *others = sorted(srid for (srid,) in found) or [0]
    if others:
        raise DataError(
            f"{show(point.name)} has points in several coordinate systems (SRID {first} and {others[0]}), which "
            "cannot be compared. Keep those of one, by st_srid, in a query as the source."
        )
    return geometry_type(first)


def geometry_value(wkb: str, system: str) -> str:
    """`system` is one that `type_name` gives, or nothing."""
    srid = srid_of(system)
    value = f"st_setsrid(st_geomfromwkb({wkb}), {srid})"
    return value if srid in _NAMED_IN_TYPES else f"CAST({value} AS GEOMETRY(ANY))"
