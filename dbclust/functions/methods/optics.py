from collections.abc import Mapping
from typing import Any

from dbclust.algorithms.distances.table import ALL_METRICS
from dbclust.functions.declarations import (
    INDEX,
    LABELLED_ROWS,
    NOISE_ROLE,
    NOISE_RULE,
    Method,
    Option,
    Output,
)
from dbclust.functions.options import Distance, Real, Whole
from dbclust.runtime.errors import ArgumentError


def _check(options: Mapping[str, Any]) -> None:
    eps, cut, xi = options["eps"], options["cut"], options["xi"]
    if cut is not None and xi is not None:
        raise ArgumentError(
            f"cut := {cut} and xi := {xi} are two ways to extract clusters. Give one of them."
        )
    if cut is not None and eps is not None and cut > eps:
        unit = " m" * any(metric.on_globe and metric.name == options["metric"] for metric in ALL_METRICS)
        raise ArgumentError(
            f"cut must be at most eps, which is {eps}{unit}, not {cut}{unit}. Raise eps or leave it out."
        )


FUNCTION = Method(
    name="optics",
    summary="Orders the rows to show the dense clusters at every radius, and labels them.",
    options=(
        Option("eps", Distance(), "The largest radius to look at. By default, no limit."),
        Option("min_pts", Whole(1), "How many nearest rows, itself included, set a row's core distance.", 5),
        Option("cut", Distance(), "Take `dbscan`'s clusters at this radius. By default, `eps`."),
        Option(
            "xi",
            Real(below=1),
            "Take the valleys whose sides change by this share in a step. "
            "Without this, `eps` and `cut`, those that chance does not explain.",
        ),
        Option(
            "min_cluster_size",
            Whole(1),
            "The fewest rows that make a cluster. By default, any number at a cut, and otherwise `min_pts`.",
        ),
        INDEX,
        NOISE_RULE,
    ),
    outputs=(
        Output("order", "BIGINT", "The row's place in the order, from 0 in each group."),
        Output("reachability", "DOUBLE", "The least radius at which an earlier row reaches it, or NULL."),
        Output("core_distance", "DOUBLE", "The least radius at which it is a core row, or NULL."),
    ),
    on_request=(NOISE_ROLE,),
    run="dbclust.algorithms.optics.method:optics",
    check=_check,
    distinct=False,
    grouped=True,
    model=LABELLED_ROWS,
    row_bytes=540,
    example={"eps": 0.5, "min_pts": 5},
)
