from dbclust.functions.declarations import Method, Option, Output
from dbclust.functions.options import Whole

FUNCTION = Method(
    name="hdbscan",
    summary="Clusters of any shape and of differing densities, with noise, and no radius to choose.",
    options=(
        Option("min_cluster_size", Whole(2), "The fewest rows that make a cluster.", 5),
        Option(
            "min_pts",
            Whole(1),
            "How many nearest rows, itself included, set a row's density. By default, `min_cluster_size`.",
        ),
    ),
    outputs=(Output("strength", "DOUBLE", "From 0 for noise to 1 in the densest part of a cluster."),),
    run="dbclust.algorithms.hdbscan.method:hdbscan",
    grouped=True,
    row_bytes=300,
    example={"min_cluster_size": 10},
)
