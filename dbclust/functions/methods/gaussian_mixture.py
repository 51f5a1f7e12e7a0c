from dbclust.algorithms.distances.table import EUCLIDEAN
from dbclust.functions.declarations import SEED, Method, Option, Output, StoredAs
from dbclust.functions.options import Choice, Real, Whole, cluster_count

MOST_COMPONENTS = 10_000

PROBABILITY = Output("probability", "DOUBLE", "The probability that the row belongs to its cluster.")
PROBABILITIES = Output(
    "probabilities",
    "DOUBLE[]",
    "The probability of each cluster, from cluster 0 up.",
    longest=lambda options: options["k_max"] if options["k"] == "auto" else options["k"],
)

FUNCTION = Method(
    name="gaussian_mixture",
    summary="Finds overlapping bell-shaped clusters, and each row's probability of belonging.",
    options=(
        Option(
            "k",
            cluster_count(MOST_COMPONENTS),
            "How many clusters to make. 'auto' goes by BIC, for each group.",
            "auto",
        ),
        Option(
            "covariance",
            Choice(("auto", "full", "tied", "diagonal", "spherical")),
            "The clusters' shape: any ellipsoids, one that they share, ellipsoids along the axes, or balls. "
            "'auto' goes by BIC.",
            "auto",
        ),
        Option("max_iter", Whole(), "The most iterations of EM, on the sample and again on all rows.", 100),
        Option(
            "tol",
            Real(zero=True),
            "Stop when an iteration changes the mean log-likelihood by less than this.",
            0.0001,
        ),
        Option("n_init", Whole(), "How many starts to try for each count and shape.", 3),
        SEED,
        Option("k_max", Whole(1, MOST_COMPONENTS), "The most clusters that k := 'auto' tries.", 20),
        PROBABILITIES.option(),
    ),
    outputs=(PROBABILITY,),
    on_request=(PROBABILITIES,),
    run="dbclust.algorithms.mixture.method:gaussian_mixture",
    blocks="dbclust.algorithms.mixture.method:in_passes",
    model=StoredAs("dbclust.algorithms.mixture.model:MODEL", (PROBABILITY,)),
    metrics=(EUCLIDEAN,),
    takes_categories=True,
    takes_gaps=True,
    chooses_k=True,
    distinct=False,
    grouped=True,
    example={"k": 3},
)
