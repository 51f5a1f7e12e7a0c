from dbclust.functions.declarations import LABELLED_ROWS, Method, Option
from dbclust.functions.options import Real, Whole, cluster_count

FUNCTION = Method(
    name="mst_clusters",
    summary="Makes exactly k clusters of any shape, by cutting a spanning tree.",
    options=(
        Option("k", cluster_count(), "The number of clusters.", required=True),
        Option("min_pts", Whole(), "How many nearest rows, itself included, measure a row's density.", 5),
        Option(
            "min_size",
            Real(zero=True),
            "The fewest rows in a cluster. By default it is chosen, from a half to a sixteenth of the average size.",
        ),
    ),
    run="dbclust.algorithms.mst.method:mst_clusters",
    grouped=True,
    model=LABELLED_ROWS,
    row_bytes=350,
    example={"k": 4},
)
