from dbclust.functions.declarations import SEED, Method, Option, Output, StoredAs
from dbclust.functions.methods._centers import K
from dbclust.functions.options import Whole

FUNCTION = Method(
    name="kmedoids",
    summary="Makes k clusters whose centres are real rows, under any metric.",
    options=(K, Option("max_iter", Whole(), "The most passes over the rows in search of swaps.", 100), SEED),
    outputs=(
        Output("distance", "DOUBLE", "The distance to the cluster's medoid."),
        Output("role", "VARCHAR", "Whether the row is its cluster's medoid.", ("medoid", "member")),
    ),
    run="dbclust.algorithms.kmedoids.method:kmedoids",
    blocks="dbclust.algorithms.kmedoids.passes:label",
    model=StoredAs("dbclust.algorithms.kmedoids.model:MODEL"),
    distinct=False,
    grouped=True,
    example={"k": 3},
)
