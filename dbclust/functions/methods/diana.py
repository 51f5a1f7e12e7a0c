from dbclust.functions.declarations import LABELLED_ROWS, Method, Option
from dbclust.functions.methods.agnes import check_level
from dbclust.functions.options import Length, cluster_count

FUNCTION = Method(
    name="diana",
    summary="Splits the widest cluster again and again, until there are k or none is wider than cut.",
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
