from dataclasses import dataclass

from dbclust.algorithms.distances.table import ALL_METRICS
from dbclust.functions.declarations import (
    OUTPUT,
    FunctionKind,
    Option,
    Output,
    Report,
)
from dbclust.functions.options import Distance


@dataclass(frozen=True, kw_only=True)
class _Index(Report):
    """Its columns have fixed names, by which they are found again."""

    @property
    def shared_options(self) -> tuple[Option, ...]:
        return tuple(option for option in super().shared_options if option is not OUTPUT)


FUNCTION = _Index(
    name="grid_index",
    summary="The source's rows in the order of their cells on a grid, to store, search and cluster.",
    options=(
        Option("eps", Distance(), "The radius that the cells suit best. Any other works.", required=True),
    ),
    outputs=(
        Output("grid_row_id", "BIGINT", "After the source's columns: the row's place in the source, from 0."),
        Output(
            "grid_key_1", "BIGINT", "Its cell along the first axis, or NULL. `_2` and `_3` are the next axes."
        ),
        Output(
            "grid_scaling",
            "STRUCT(origin DOUBLE[], unit DOUBLE[], "
            "median DOUBLE[], width BIGINT[], curve DOUBLE[][], factor DOUBLE[])",
            "On one row of each group: those of these fields that `scale`, `missing` and `column_weights` need.",
        ),
    ),
    run="dbclust.reports.grid_scalings:fit_scalings",
    kind=FunctionKind.GRID_INDEX,
    blocks="dbclust.reports.grid_scalings:fit_in_passes",
    metrics=tuple(metric for metric in ALL_METRICS if not metric.scales_by_range),
    example={"eps": 0.2},
)
