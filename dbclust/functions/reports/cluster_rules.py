from dbclust.functions.declarations import Option, Output
from dbclust.functions.options import Whole
from dbclust.functions.reports._labelled import MODEL, Explanation

FUNCTION = Explanation(
    name="cluster_rules",
    summary="Finds a short WHERE clause that picks out each cluster.",
    options=(
        Option("max_conditions", Whole(1), "The most columns that a rule may test.", 3),
        MODEL,
    ),
    outputs=(
        Output("rule", "VARCHAR", "A predicate over the source's columns, to follow `WHERE`."),
        Output("precision", "DOUBLE", "The share of the matching rows that are in the cluster."),
        Output("recall", "DOUBLE", "The share of the cluster that it matches."),
        Output("f1", "DOUBLE", "The harmonic mean of the two."),
        Output("size", "DOUBLE", "The cluster's rows, or their weight."),
    ),
    run="dbclust.reports.cluster_rules:list_rules",
    example={},
)
