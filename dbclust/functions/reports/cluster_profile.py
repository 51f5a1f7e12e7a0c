from dbclust.functions.declarations import Option, Output
from dbclust.functions.options import Whole
from dbclust.functions.reports._labelled import MODEL, Explanation

FUNCTION = Explanation(
    name="cluster_profile",
    summary="Compares each cluster with the whole table, column by column.",
    options=(
        Option("max_categories", Whole(1), "The most categories to list for a cluster and column.", 50),
        MODEL,
    ),
    outputs=(
        Output("column_name", "VARCHAR", "The source column."),
        Output("category", "VARCHAR", "One of its values, if it holds categories."),
        Output("value", "DOUBLE", "The cluster's mean, or its share in the category. A time is in seconds."),
        Output("overall", "DOUBLE", "The same over all labelled rows of the group."),
        Output("lift", "DOUBLE", "`value` divided by `overall`."),
        Output("missing_rows", "BIGINT", "The cluster's rows with NULL, NaN or infinity in the column."),
        Output("rank", "BIGINT", "1 for what sets the cluster apart most, and so on."),
        Output(
            "contrast", "DOUBLE", "How far `value` is from that of the other rows, in standard deviations."
        ),
        Output("size", "DOUBLE", "The cluster's rows, or their weight."),
        Output("value_text", "VARCHAR", "`value` for reading: a rounded number, a percentage or a date."),
        Output("overall_text", "VARCHAR", "`overall`, formatted in the same way."),
    ),
    run="dbclust.reports.cluster_profile:list_facts",
    example={},
)
