from collections.abc import Mapping
from typing import Any

from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import SEED, Method, Option, StoredAs
from dbclust.functions.methods._centers import DISTANCE, MOST_CLUSTERS, START, check_start
from dbclust.functions.options import Distance, Real, Whole, cluster_count
from dbclust.runtime.errors import ArgumentError


def _check(options: Mapping[str, Any]) -> None:
    check_start(options)
    init, k = options["init"], options["k"]
    if isinstance(init, list) and len(init) > 2 * k:
        raise ArgumentError(
            f"init lists {len(init)} centres, but k := {k} allows at most {2 * k}. Raise k, or give fewer."
        )


FUNCTION = Method(
    name="isodata",
    summary="Makes about k clusters, by k-means that also discards, splits and merges them.",
    options=(
        Option(
            "k",
            cluster_count(MOST_CLUSTERS),
            "The expected number of clusters. The result has from k/2 to 2k.",
            required=True,
        ),
        Option(
            "min_size",
            Real(zero=True),
            "A cluster with fewer rows is discarded, and its rows join others.",
            0.0,
        ),
        Option(
            "max_std",
            Distance(zero=True),
            "A cluster with a larger standard deviation in a feature may split. "
            "By default, twice that of the wider clusters in the data.",
        ),
        Option(
            "min_distance",
            Distance(zero=True),
            "Closer centres merge. By default, three times a typical cluster's standard deviation.",
        ),
        Option("max_merges", Whole(0), "The most pairs that merge in one iteration.", 2),
        Option("max_iter", Whole(), "The most iterations.", 30),
        Option(
            "init", START, "Where the centres start, as in kmeans. A list may have up to 2k.", "k-means++"
        ),
        SEED,
    ),
    outputs=(DISTANCE,),
    run="dbclust.algorithms.isodata.method:isodata",
    metrics=METRICS_WITH_MEANS,
    check=_check,
    blocks="dbclust.algorithms.isodata.passes:label",
    model=StoredAs("dbclust.algorithms.isodata.model:MODEL"),
    distinct=False,
    grouped=True,
    example={"k": 3},
)
