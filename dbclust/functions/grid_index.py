from dataclasses import dataclass

from dbclust.declarations import OUTPUT, Option, Output, Report
from dbclust.options import Distance


@dataclass(frozen=True, kw_only=True)
class _Index(Report):
    """Its columns have fixed names, by which they are found again."""

    @property
    def shared_options(self) -> tuple[Option, ...]:
        return tuple(option for option in super().shared_options if option != OUTPUT)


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
    run="dbclust.indexing.building:fit_scalings",
    plan="dbclust.indexing.building:plan",
    blocks="dbclust.blocks.grid_index:fit_scalings",
    example={"eps": 0.2},
)
