from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import Method, Option, StoredAs
from dbclust.functions.methods._centers import DISTANCE, MOST_CLUSTERS
from dbclust.functions.options import Distance, Real, Whole, cluster_count

FUNCTION = Method(
    name="birch",
    summary="Summarises the rows as many small clusters, and groups those into k.",
    options=(
        Option(
            "k",
            cluster_count(MOST_CLUSTERS),
            "How many clusters to make. By default, one for each leaf entry.",
        ),
        Option(
            "threshold",
            Distance(zero=True),
            "The largest radius of a leaf entry. By default, it grows until the tree is small.",
        ),
        Option("branching", Whole(2, 4096), "The most children of a node.", 32),
        Option("leaf_size", Whole(2, 4096), "The most entries in a leaf.", 32),
        Option(
            "min_size", Real(zero=True), "Entries with fewer rows are outliers, and shape no centre.", 0.0
        ),
    ),
    outputs=(DISTANCE,),
    run="dbclust.algorithms.birch.method:birch",
    metrics=METRICS_WITH_MEANS,
    blocks="dbclust.algorithms.birch.passes:label",
    model=StoredAs("dbclust.algorithms.birch.model:MODEL"),
    distinct=False,
    grouped=True,
    example={"k": 3},
)
