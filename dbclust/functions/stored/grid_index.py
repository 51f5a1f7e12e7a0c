from dataclasses import dataclass, replace

from dbclust.algorithms.distances.table import ALL_METRICS
from dbclust.functions.declarations import (
    COLUMN_WEIGHTS,
    LINEAR_SCALES,
    MISSING,
    OUTPUT,
    SCALE,
    FunctionKind,
    Option,
    Output,
    Report,
)
from dbclust.functions.options import Choice, Distance


@dataclass(frozen=True, kw_only=True)
class _Index(Report):
    """Its columns have fixed names, by which they are found again. SQL repeats its scaling, so that must be linear."""

    @property
    def shared_options(self) -> tuple[Option, ...]:
        linear = replace(
            SCALE, kind=Choice(LINEAR_SCALES), help="How to scale features. By default, not at all."
        )
        taken = (
            option for option in super().shared_options if option not in (OUTPUT, MISSING, COLUMN_WEIGHTS)
        )
        return tuple(linear if option == SCALE else option for option in taken)


FUNCTION = _Index(
    name="grid_index",
    summary="The source's rows in the order of their cells on a grid, to store for `region_query` and `index :=`.",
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
            "STRUCT(origin DOUBLE[], unit DOUBLE[])",
            "Only with `scale`, on one row of each group: a value is scaled to (value − origin) / unit.",
        ),
    ),
    run="dbclust.reports.grid_scalings:fit_scalings",
    kind=FunctionKind.GRID_INDEX,
    blocks="dbclust.reports.grid_scalings:fit_in_passes",
    metrics=tuple(metric for metric in ALL_METRICS if not metric.scales_by_range),
    example={"eps": 0.2},
)
