from dbclust.functions.declarations import LABELLED_ROWS, Method, Option
from dbclust.functions.options import Real, Whole, cluster_count

FUNCTION = Method(
    name="mst_clusters",
    summary="Exactly k clusters of any shape, cut from a spanning tree so that strays never make a cluster.",
    options=(
        Option("k", cluster_count(), "The number of clusters.", required=True),
        Option("min_pts", Whole(), "How many nearest rows, itself included, set a row's density.", 5),
        Option(
            "min_size",
            Real(zero=True),
            "The fewest rows in a cluster. By default, from a half to a sixteenth of the average, as cuts best.",
        ),
    ),
    run="dbclust.algorithms.mst.method:mst_clusters",
    grouped=True,
    model=LABELLED_ROWS,
    row_bytes=350,
    example={"k": 4},
)
