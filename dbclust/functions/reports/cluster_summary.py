from dbclust.functions.declarations import Output
from dbclust.functions.reports._labelled import MODEL, PROVENANCE, LabelReport

_BY_FEATURE = "MAP(VARCHAR, DOUBLE)"

FUNCTION = LabelReport(
    name="cluster_summary",
    summary="Gives each cluster's size, centre and radius, and the features that set it apart.",
    options=(MODEL,),
    outputs=(
        Output("size", "DOUBLE", "Its rows, or their weight."),
        Output("share", "DOUBLE", "That size as a share of the group's."),
        Output("center", _BY_FEATURE, "Its mean, in the source's units. NULL for noise."),
        Output("radius", "DOUBLE", "The distance from the centre to its farthest row, in scaled units."),
        Output("mean_distance", "DOUBLE", "Its rows' mean distance from the centre."),
        Output("low", _BY_FEATURE, "Each feature's least value."),
        Output("high", _BY_FEATURE, "Each feature's greatest value."),
        Output(
            "distinctive",
            _BY_FEATURE,
            "Up to three features in which it differs most from the other rows, and by how many standard deviations.",
        ),
        *PROVENANCE,
    ),
    run="dbclust.reports.cluster_summary:list_clusters",
    by_label=True,
    in_parts=True,
    example={},
)
