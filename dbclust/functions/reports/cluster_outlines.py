from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from dbclust.functions.declarations import Option, Output
from dbclust.functions.options import Choice
from dbclust.functions.reports._labelled import MODEL, LabelReport
from dbclust.runtime.errors import ArgumentError


def require_shapely(options: Mapping[str, Any]) -> None:
    if find_spec("shapely") is None:
        raise ArgumentError("outlines need Shapely. Install it with: pip install 'dbclust[geo]'")


FUNCTION = LabelReport(
    name="cluster_outlines",
    summary="Draws a shape around each cluster of places, for a map.",
    options=(
        Option(
            "shape",
            Choice(("concave", "convex")),
            "'concave' follows the rows into bays; 'convex' is their convex hull.",
            "concave",
        ),
        MODEL,
    ),
    outputs=(
        Output(
            "outline",
            "GEOMETRY",
            "Covers the cluster's rows, with longitude as x. A point or a line where they enclose nothing.",
            sent_as="BLOB",
        ),
        Output("center", "MAP(VARCHAR, DOUBLE)", "Its mean, in the source's units."),
        Output(
            "area",
            "DOUBLE",
            "The outline's area: in square metres under haversine, and otherwise in the source's units.",
        ),
        Output("size", "DOUBLE", "Its rows, or their weight."),
    ),
    run="dbclust.reports.cluster_outlines:outline_clusters",
    complete="dbclust.reports.cluster_outlines:complete",
    by_label=True,
    check=require_shapely,
    imports="shapely",
    example={},
)
