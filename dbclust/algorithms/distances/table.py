"""The table of metrics. All other code asks a metric what it can do, and never for its name.

A metric is one of the kernels' distances, measured after the rows have been scaled and projected its way. A method
may declare a `Metric` of its own.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """kernel: the distance that the kernels compute, a key of `metrics.CODES`.
    is_squared: that distance is a function of the summed squared differences, so a cluster has a mean.
    scales_by_range: each column's differences are scaled to at most 1, and averaged over the columns. That undoes
        any linear `scale`.
    on_globe: its features are a latitude and a longitude, in degrees, which cannot be scaled.
    needs_direction: a zero vector has no distance from anything.
    project, unproject: "module:function" from scaled rows to the points that are measured, and back.
    projected_width: those points' width, if it is not the rows'.
    """

    name: str
    kernel: str
    is_squared: bool
    scales_by_range: bool = False
    on_globe: bool = False
    needs_direction: bool = False
    project: str = ""
    unproject: str = ""
    projected_width: int = 0

    @property
    def code(self) -> int:
        from dbclust.algorithms.distances.metrics import CODES  # declaring a function must not load Numba

        return CODES[self.kernel]


EUCLIDEAN = Metric("euclidean", "euclidean", is_squared=True)

ALL_METRICS = (
    EUCLIDEAN,
    Metric("manhattan", "manhattan", is_squared=False),
    Metric("chebyshev", "chebyshev", is_squared=False),
    Metric(
        "cosine",
        "cosine",
        is_squared=True,
        needs_direction=True,
        project="dbclust.algorithms.distances.sphere:directions",
    ),
    Metric(
        "haversine",
        "haversine",
        is_squared=True,
        on_globe=True,
        project="dbclust.algorithms.distances.sphere:from_degrees",
        unproject="dbclust.algorithms.distances.sphere:to_degrees",
        projected_width=3,
    ),
    Metric("gower", "manhattan", is_squared=False, scales_by_range=True),
)
METRICS_WITH_MEANS = tuple(metric for metric in ALL_METRICS if metric.is_squared)
