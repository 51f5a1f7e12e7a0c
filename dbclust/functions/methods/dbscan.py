from collections.abc import Mapping
from typing import Any

from dbclust.functions.declarations import INDEX, NOISE_RULE, Method, Option, Output, OverPairs, StoredAs
from dbclust.functions.methods._search import SEARCH
from dbclust.functions.options import Choice, Column, Distance, Duration, Either, Whole
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.memory import LEAST_COPIES


def _check(options: Mapping[str, Any]) -> None:
    if (options["time"] is None) != (options["max_gap"] is None):
        raise ArgumentError(
            "time and max_gap go together. Give both, as in time := 'ts', max_gap := INTERVAL 10 MINUTE."
        )


FUNCTION = Method(
    name="dbscan",
    summary="Finds dense clusters of any shape, and leaves the rest as noise.",
    options=(
        Option(
            "eps",
            Either((Distance(), Choice(("auto",)))),
            "Rows at most this far apart are neighbours. 'auto' takes `choose_eps`'s suggestion for each group.",
            required=True,
        ),
        Option("min_pts", Whole(), "A core row has at least this many neighbours, itself included.", 5),
        INDEX,
        Option("time", Column(reading="time"), "A column of times, in which neighbours must be close too."),
        Option("max_gap", Duration(), "Neighbours' times differ by at most this much."),
        NOISE_RULE,
        SEARCH,
    ),
    outputs=(
        Output(
            "role",
            "VARCHAR",
            "A core row has `min_pts` neighbours, and a border row has a core neighbour.",
            choices=("core", "border", "noise"),
        ),
    ),
    run="dbclust.algorithms.dbscan.method:run",
    blocks="dbclust.algorithms.dbscan.passes:dbscan",
    over_pairs=OverPairs("dbclust.algorithms.dbscan.over_pairs:dbscan_over_graph", ("eps", "min_pts")),
    model=StoredAs("dbclust.algorithms.dbscan.model:MODEL"),
    tiled=True,
    check=_check,
    distinct=False,
    grouped=True,
    row_bytes=136,
    wide_copies=LEAST_COPIES,
    example={"eps": 0.2, "min_pts": 5},
)
