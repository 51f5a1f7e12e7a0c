"""The cells of a stored grid, in SQL. They start at 0 along every axis. All of this is part of the stored format."""

from dbclust.algorithms.distances.metrics import reduced_radius
from dbclust.algorithms.distances.table import Metric
from dbclust.algorithms.neighbors.reach import span_of
from dbclust.engines.duckdb.grid.vectors import number

FARTHEST_CELL = 2**62
WIDEST_CELL = 1e280

_MARGIN = 1 + 2.0**-10


def cell_side(metric: Metric, eps: float) -> float:
    return min(span_of(metric.code, reduced_radius(metric.code, eps)), WIDEST_CELL) * _MARGIN


def cell(coordinate: str, side: float) -> str:
    """It never falls as the coordinate grows, so a range of coordinates lies in a range of cells."""
    return (
        f"greatest(least(floor(({coordinate}) / {number(side)}), {FARTHEST_CELL}), -{FARTHEST_CELL})::BIGINT"
    )
