from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import Method, Option
from dbclust.functions.options import Column, Distance, Duration

FUNCTION = Method(
    name="stops",
    summary="Finds where a track stays in one place.",
    options=(
        Option("radius", Distance(), "A stop's rows are at most this far from its centre.", required=True),
        Option("min_duration", Duration(), "A stop lasts at least this long.", required=True),
        Option("time", Column(reading="time"), "The column of times.", required=True),
        Option("max_gap", Duration(), "A longer silence in the log ends a stop. By default, none does."),
    ),
    run="dbclust.algorithms.stops.method:stops",
    metrics=METRICS_WITH_MEANS,
    numbers_along_order=True,
    distinct=False,
    grouped=True,
    example={"radius": 0.5, "min_duration": 0.05, "time": "x0"},
)
