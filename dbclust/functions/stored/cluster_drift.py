from dbclust.functions.declarations import WEIGHT, FunctionKind, Option, Output, Report
from dbclust.functions.options import Relation


class _Drift(Report):
    @property
    def shared_options(self) -> tuple[Option, ...]:
        """The model settles the others."""
        return (WEIGHT,)


FUNCTION = _Drift(
    name="cluster_drift",
    summary="Tells whether rows have moved away from those that a stored model was fitted on.",
    options=(Option("model", Relation(), "A model from `cluster_model`.", required=True),),
    outputs=(
        Output("cluster", "INTEGER", "The cluster; -1 for rows that fit none; NULL for the whole group."),
        Output("size", "DOUBLE", "How many of the rows it has, or their weight."),
        Output("share_before", "DOUBLE", "Its share of the model's training rows."),
        Output("share_now", "DOUBLE", "Its share of these rows."),
        Output("distance_before", "DOUBLE", "The mean `cluster_distance` of its training rows."),
        Output("distance_now", "DOUBLE", "The mean `cluster_distance` of these rows."),
        Output("psi", "DOUBLE", "The population stability index of the shares, or a cluster's part of it."),
        Output("drifted", "BOOLEAN", "Whether the change is large, and more than chance explains."),
        Output("reason", "VARCHAR", "What changed, or what could not be checked."),
        Output("skipped_rows", "BIGINT", "For the whole group: the rows that the model cannot label."),
    ),
    kind=FunctionKind.DRIFT,
    complete="dbclust.models.drift.request:complete_drift",
    example={"model": "FROM cluster_model('t', 'kmeans', k := 3, columns := ['x0'])"},
)
