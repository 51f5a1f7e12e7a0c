"""Refusing a call whose answer would turn on distances too small for float64 to square."""

from dbclust.algorithms.distances.underflow import TINY, blurs
from dbclust.features.dataset import Dataset
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError

_RADII = ("eps", "cut", "threshold")


def check_resolution(call: Call, dataset: Dataset) -> None:
    """Such distances count as 0. That changes nothing under a radius, or beside k rows that are further apart."""
    k, radii = call.options.get("k"), map(call.options.get, _RADII)
    has_radius = any(isinstance(radius, float) and radius > 0 for radius in radii) and not call.options.get(
        "xi"
    )
    if call.metric.kernel != "euclidean" or (has_radius and k is None):
        return
    if blurs(dataset.points, k if isinstance(k, int) else None):
        raise DataError(
            f"some rows differ only in values under {TINY:g}, and such distances leave the range of float64. In a "
            "query as the source, take logarithms to tell them apart, or round(value, 100) to make them equal."
        )
