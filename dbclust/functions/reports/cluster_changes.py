from dataclasses import dataclass, replace

from dbclust.functions.declarations import PARTITION_BY, WEIGHT, Option, Output
from dbclust.functions.options import Column
from dbclust.functions.reports._labelled import LABELS, Explanation


@dataclass(frozen=True, kw_only=True)
class _Comparison(Explanation):
    @property
    def shared_options(self) -> tuple[Option, ...]:
        return PARTITION_BY, WEIGHT, replace(LABELS, kind=Column())


FUNCTION = _Comparison(
    name="cluster_changes",
    summary="Tells which clusters were kept, are new or gone, split or merged since the last run.",
    options=(
        Option(
            "previous",
            Column(),
            "The column of the last run's labels. By default `previous_cluster`, or `previous_` before `output`.",
        ),
    ),
    outputs=(
        Output("cluster", "INTEGER", "A number that either run gave."),
        Output("change", "VARCHAR", "'kept', 'new', 'gone', 'split' or 'merged'."),
        Output("size_before", "DOUBLE", "The rows that had the number, or their weight."),
        Output("size_now", "DOUBLE", "The rows that have it now, or their weight."),
        Output(
            "rows_came",
            "DOUBLE",
            "The rows that joined it: new rows, noise, and other clusters' rows.",
        ),
        Output("rows_left", "DOUBLE", "The rows that left it."),
        Output("came_from", "INTEGER", "The other cluster from which it took most, or NULL."),
        Output("went_to", "INTEGER", "The other cluster to which it gave most, or NULL."),
    ),
    run="dbclust.reports.cluster_changes:list_changes",
    complete="dbclust.reports.cluster_changes:complete",
    by_label=False,
    compares=("output", "previous"),
    example={"previous": "cluster"},
)
