from dbclust.functions.declarations import Option, Output, Report
from dbclust.functions.options import Whole

FUNCTION = Report(
    name="choose_eps",
    summary="Suggests a radius for `dbscan`, from the distance at which each row becomes a core row.",
    options=(Option("min_pts", Whole(), "As in `dbscan`: a row's neighbours, itself included.", 5),),
    outputs=(
        Output("rank", "BIGINT", "The place on the curve, from 1 at the least distance."),
        Output(
            "distance",
            "DOUBLE",
            "The distance to a row's `min_pts`-th nearest row, or NULL if there is none.",
        ),
        Output("suggested", "BOOLEAN", "True at the knee."),
        Output("core_share", "DOUBLE", "The share of the rows that are core rows at this distance."),
        Output("sampled", "BOOLEAN", "Whether the curve is that of a sample of the rows."),
    ),
    run="dbclust.reports.choose_eps:list_distances",
    row_bytes=180,
    example={},
)
