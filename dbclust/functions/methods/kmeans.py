from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import SEED, Method, Option, StoredAs
from dbclust.functions.methods._centers import DISTANCE, START_OR_MODEL, K, check_center_count
from dbclust.functions.options import Real, Whole
from dbclust.runtime.memory import LEAST_COPIES

FUNCTION = Method(
    name="kmeans",
    summary="Make k round clusters with a small total squared distance to their means.",
    options=(
        K,
        Option(
            "init",
            START_OR_MODEL,
            "Where the centres start. 'k-means++' also moves them out of poor local optima; "
            "the others are followed by plain Lloyd. A model's clusters keep their numbers.",
            "k-means++",
        ),
        Option("n_init", Whole(), "How many starts to try; the one with the least error wins.", 1),
        Option("max_iter", Whole(), "The most rounds of Lloyd's algorithm on all rows.", 300),
        Option(
            "tol",
            Real(zero=True),
            "Stop when the centres move, on average, under this share of the way to the next centre.",
            0.001,
        ),
        SEED,
    ),
    outputs=(DISTANCE,),
    run="dbclust.algorithms.kmeans.method:kmeans",
    complete="dbclust.models.starts:complete_refit",
    metrics=METRICS_WITH_MEANS,
    check=check_center_count,
    wide_copies=LEAST_COPIES,
    blocks="dbclust.algorithms.kmeans.passes:label",
    model=StoredAs(
        "dbclust.algorithms.kmeans.model:MODEL",
        refit=("dbclust.algorithms.kmeans.refit:label", "dbclust.algorithms.kmeans.refit:label_in_passes"),
    ),
    distinct=False,
    grouped=True,
    example={"k": 3},
)
