from collections.abc import Mapping
from typing import Any

from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import LABELLED_ROWS, Method, Option, OverPairs
from dbclust.functions.options import Choice, Length, MetricChoice, cluster_count
from dbclust.runtime.errors import ArgumentError

LINKAGES = ("single", "complete", "average", "ward")
_WITH_MEANS = MetricChoice.of(METRICS_WITH_MEANS)


def check_level(options: Mapping[str, Any]) -> None:
    if (options["k"] is None) == (options["cut"] is None):
        fault = "needs" if options["k"] is None else "takes only one of"
        joiner = "or" if options["k"] is None else "and"
        raise ArgumentError(
            f"{fault} k {joiner} cut. Give k := 5 for that many clusters, or cut := 0.5 to cut the tree at that "
            "height; dendrogram(...) lists the heights."
        )


def check_linkage(options: Mapping[str, Any]) -> None:
    if options["linkage"] == "ward" and options["metric"] not in (None, *_WITH_MEANS.words):
        raise ArgumentError(
            f"linkage := 'ward' is built on means, so metric must be {_WITH_MEANS.allowed()}, "
            f"not '{options['metric']}'. For that metric, use linkage := 'average' or 'complete'."
        )


def _check(options: Mapping[str, Any]) -> None:
    check_level(options)
    check_linkage(options)
    if options.get("pairs") and options["linkage"] not in (None, "single", "complete"):
        raise ArgumentError(
            f"linkage := '{options['linkage']}' needs every distance, and pairs may give only some. "
            "Use linkage := 'single' or linkage := 'complete'."
        )


FUNCTION = Method(
    name="agnes",
    summary="Repeatedly merges the two nearest clusters, down to k clusters or up to a height.",
    options=(
        Option("k", cluster_count(), "The number of clusters. Give this or cut."),
        Option(
            "linkage",
            Choice(LINKAGES),
            "How to measure the distance between two clusters. By default, 'single' with `cut` or `pairs`; "
            "with `k`, 'ward', or 'average' where the metric has no mean.",
        ),
        Option("cut", Length(zero=True), "Make every merge up to this height. Give this or k."),
    ),
    run="dbclust.algorithms.hierarchy.clusters:agnes",
    over_pairs=OverPairs("dbclust.algorithms.hierarchy.over_pairs:agnes_over_graph", ("k", "linkage", "cut")),
    grouped=True,
    model=LABELLED_ROWS,
    check=_check,
    row_bytes=250,
    example={"k": 4},
)
