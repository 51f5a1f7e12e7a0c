from collections.abc import Mapping
from typing import Any

from dbclust.functions.declarations import LABELLED_ROWS, SEED, Method, Option, Output
from dbclust.functions.methods._candidates import CANDIDATES, METHOD_NAMES
from dbclust.functions.options import Choice, cluster_count
from dbclust.runtime.errors import ArgumentError

MOST_CLUSTERS = 1_000


def _check(options: Mapping[str, Any]) -> None:
    method, metric = options["method"], options["metric"] or "euclidean"
    namesakes = [candidate for candidate in CANDIDATES if candidate.method.name == method]
    if method and not any(own.name == metric for each in namesakes for own in each.method.metrics):
        raise ArgumentError(f"'{method}' does not take metric := '{metric}'. Leave method or metric out.")
    if method and isinstance(options["k"], int) and not any(each.takes_k for each in namesakes):
        raise ArgumentError(f"'{method}' finds its own number of clusters. Leave k or method out.")


FUNCTION = Method(
    name="auto_cluster",
    summary="Chooses the features, the method and the number of clusters, and labels every row.",
    options=(
        Option(
            "k",
            cluster_count(MOST_CLUSTERS),
            "How many clusters to make. By default, as many as the rows show, which may be one.",
        ),
        Option("method", Choice(METHOD_NAMES), "The one method to try. By default, all that suit the table."),
        SEED,
    ),
    outputs=(Output("method", "VARCHAR", "The method that was chosen for the row's group.", METHOD_NAMES),),
    run="dbclust.choosing.auto_cluster:auto_cluster",
    blocks="dbclust.choosing.auto_cluster:in_passes",
    prepares="dbclust.features.deciding:decide_encoding",
    model=LABELLED_ROWS,
    chooses_k=True,
    refuses_guesses=False,
    takes_categories=True,
    distinct=False,
    row_bytes=200,
    check=_check,
    example={"k": 3, "missing": "skip"},
)
