from dbclust.functions.declarations import LABELLED_ROWS, Method, Option
from dbclust.functions.methods.agnes import check_level
from dbclust.functions.options import Length, cluster_count

FUNCTION = Method(
    name="diana",
    summary="Repeatedly splits the widest cluster, up to k clusters or down to a diameter.",
    options=(
        Option("k", cluster_count(), "The number of clusters. Give this or cut."),
        Option("cut", Length(zero=True), "The greatest diameter that a cluster may keep. Give this or k."),
    ),
    run="dbclust.algorithms.hierarchy.clusters:diana",
    grouped=True,
    model=LABELLED_ROWS,
    check=check_level,
    example={"k": 4},
)
