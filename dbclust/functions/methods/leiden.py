from dbclust.functions.declarations import LABELLED_ROWS, Method, Option, OverPairs
from dbclust.functions.options import Real, Whole, cluster_count

FUNCTION = Method(
    name="leiden",
    summary="Finds communities among nearest neighbours, such as the topics in embeddings.",
    options=(
        Option(
            "k", cluster_count(), "The number of clusters. By default, as many as give the best modularity."
        ),
        Option("neighbors", Whole(), "How many nearest other rows each row is linked to.", 15),
        Option("resolution", Real(), "A higher one gives more and smaller clusters.", 1.0),
    ),
    run="dbclust.algorithms.leiden.method:leiden",
    model=LABELLED_ROWS,
    over_pairs=OverPairs(
        "dbclust.algorithms.leiden.over_pairs:leiden_over_graph", ("k", "resolution"), has_strengths=True
    ),
    grouped=True,
    row_bytes=1_350,
    example={"k": 4},
)
