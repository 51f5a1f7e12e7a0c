from collections.abc import Mapping
from typing import Any

from dbclust.functions.declarations import LABELLED_ROWS, Method, Option, Output
from dbclust.functions.options import Choice, Distance, Length, Real, cluster_count
from dbclust.runtime.errors import ArgumentError

_RIVALS = (
    ("k", "min_rho", "choose the centres"),
    ("k", "min_delta", "choose the centres"),
    ("dc", "neighbor_share", "set the radius"),
)


def _check(options: Mapping[str, Any]) -> None:
    for one, other, purpose in _RIVALS:
        if options[one] is not None and options[other] is not None:
            raise ArgumentError(
                f"{one} := {options[one]} and {other} := {options[other]} are two ways to {purpose}. "
                "Give one of them."
            )


FUNCTION = Method(
    name="density_peaks",
    summary="Makes a cluster around each peak of density.",
    options=(
        Option(
            "k",
            cluster_count(),
            "How many clusters to make. By default, one for each peak that chance does not explain.",
        ),
        Option(
            "dc",
            Distance(),
            "The radius over which density is measured. By default, it follows from `neighbor_share`.",
        ),
        Option(
            "neighbor_share",
            Real(below=1),
            "The share of the rows within `dc` of an average row. "
            "By default 0.02, or less where that is over 500 distinct rows.",
        ),
        Option(
            "kernel", Choice(("gaussian", "cutoff")), "How a neighbour counts toward density.", "gaussian"
        ),
        Option("min_rho", Real(zero=True), "Instead of `k`: the density that a centre must exceed."),
        Option(
            "min_delta",
            Length(zero=True),
            "Instead of `k`: the distance to a denser row that a centre must exceed.",
        ),
    ),
    outputs=(
        Output("rho", "DOUBLE", "The density ρ of the other rows around it."),
        Output(
            "delta", "DOUBLE", "The distance δ to the nearest denser row; for the densest, to the farthest."
        ),
        Output(
            "role",
            "VARCHAR",
            "A halo row is less dense than its cluster's border.",
            ("center", "core", "halo"),
        ),
    ),
    run="dbclust.algorithms.peaks.method:density_peaks",
    check=_check,
    grouped=True,
    model=LABELLED_ROWS,
    row_bytes=220,
    example={"k": 3},
)
