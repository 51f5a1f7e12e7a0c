from dbclust.functions.declarations import (
    LABELLED_ROWS,
    NOISE_ROLE,
    NOISE_RULE,
    Method,
    Option,
    Output,
    OverPairs,
)
from dbclust.functions.methods._search import SEARCH
from dbclust.functions.options import Boolean, Choice, Length, Whole

FUNCTION = Method(
    name="hdbscan",
    summary="Finds clusters of any shape and density, with no radius to choose.",
    options=(
        Option(
            "min_cluster_size",
            Whole(2),
            "The fewest rows that make a cluster. By default, clusters of any size that chance does not explain.",
        ),
        Option(
            "min_pts",
            Whole(1),
            "How many nearest rows, itself included, measure a row's density. "
            "By default, `min_cluster_size`, or else 5 to 10.",
        ),
        Option(
            "allow_single_cluster",
            Boolean(),
            "Whether a whole group may be one cluster. "
            "By default, it may if `min_cluster_size` is left out and no split is real.",
            goes_last=True,
        ),
        Option(
            "selection",
            Choice(("eom", "leaf")),
            "Take the clusters that last longest (excess of mass), or the smallest.",
            "eom",
            goes_last=True,
        ),
        Option(
            "min_radius",
            Length(zero=True),
            "Clusters that split below this distance stay merged.",
            0.0,
            goes_last=True,
        ),
        NOISE_RULE,
        SEARCH,
    ),
    outputs=(Output("strength", "DOUBLE", "From 0 for noise to 1 in the densest part of a cluster."),),
    on_request=(NOISE_ROLE,),
    run="dbclust.algorithms.hdbscan.method:hdbscan",
    over_pairs=OverPairs(
        "dbclust.algorithms.hdbscan.over_pairs:hdbscan_over_graph",
        ("min_cluster_size", "min_pts", "allow_single_cluster", "selection", "min_radius"),
    ),
    grouped=True,
    model=LABELLED_ROWS,
    row_bytes=300,
    example={"min_cluster_size": 10},
)
