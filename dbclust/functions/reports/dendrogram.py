from dbclust.functions.declarations import Option, Output, Report
from dbclust.functions.methods.agnes import LINKAGES, check_linkage
from dbclust.functions.options import Choice

FUNCTION = Report(
    name="dendrogram",
    summary="Lists a whole hierarchy: every merge, then a leaf for every source row.",
    options=(
        Option(
            "linkage", Choice((*LINKAGES, "diana")), "One of agnes's linkages, or diana's splits.", "single"
        ),
    ),
    outputs=(
        Output("step", "BIGINT", "A merge's number, from 1 at the lowest. NULL for a leaf."),
        Output("left_id", "BIGINT", "The lower node_id of the two that merge."),
        Output("right_id", "BIGINT", "The higher one."),
        Output("height", "DOUBLE", "The distance at which they merge. NULL for a leaf."),
        Output("size", "DOUBLE", "The rows under the node, or their weight."),
        Output("node_id", "BIGINT", "Leaves from 0 in the order of their values, then merges, as in SciPy."),
        Output("leaf_count", "BIGINT", "The leaves under the node, whatever their weight."),
        Output("row_number", "BIGINT", "A leaf's place in the source, from 1. The source's columns follow."),
    ),
    run="dbclust.reports.dendrogram:list_nodes",
    check=check_linkage,
    with_source_rows=True,
    row_bytes=300,
    example={},
)
