from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import SEED, Method, Option, StoredAs
from dbclust.functions.methods._centers import DISTANCE, K
from dbclust.functions.options import Whole

FUNCTION = Method(
    name="bisecting_kmeans",
    summary="Makes k nested clusters, by splitting one in two at a time.",
    options=(
        K,
        Option("max_iter", Whole(), "The most iterations of Lloyd's algorithm for a split.", 300),
        SEED,
    ),
    outputs=(DISTANCE,),
    run="dbclust.algorithms.bisecting.method:bisecting_kmeans",
    metrics=METRICS_WITH_MEANS,
    blocks="dbclust.algorithms.bisecting.passes:label",
    model=StoredAs("dbclust.algorithms.bisecting.model:MODEL"),
    distinct=False,
    grouped=True,
    example={"k": 3},
)
