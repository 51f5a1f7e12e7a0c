from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import LABELLED_ROWS, Method, Option
from dbclust.functions.options import Column, Real, cluster_count

FUNCTION = Method(
    name="ordered_clusters",
    summary="Cuts a series into the k runs with the least squared error.",
    options=(
        Option("k", cluster_count(), "The number of runs.", required=True),
        Option(
            "order_by",
            Column(reading="order"),
            "The column that puts the rows in sequence. Rows that tie on it stay together.",
            required=True,
        ),
        Option("min_size", Real(zero=True), "The fewest rows, or the least weight, in a run."),
    ),
    run="dbclust.algorithms.ordered.partition:ordered_clusters",
    metrics=METRICS_WITH_MEANS,
    numbers_along_order=True,
    distinct=False,
    grouped=True,
    model=LABELLED_ROWS,
    example={"k": 4, "order_by": "x0"},
)
