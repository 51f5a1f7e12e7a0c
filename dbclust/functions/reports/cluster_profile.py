from dbclust.functions.declarations import Option, Output
from dbclust.functions.options import Whole
from dbclust.functions.reports._labelled import MODEL, Explanation

FUNCTION = Explanation(
    name="cluster_profile",
    summary="Compares each cluster of labelled rows with the whole, column by column, in the source's units.",
    options=(
        Option("max_categories", Whole(1), "The most categories to list for a cluster and column.", 50),
        MODEL,
    ),
    outputs=(
        Output("column_name", "VARCHAR", "The source column."),
        Output("category", "VARCHAR", "One of its values, if it holds categories."),
        Output("value", "DOUBLE", "The cluster's mean, or its share in the category. A time is in seconds."),
        Output("overall", "DOUBLE", "The same over all labelled rows of the group."),
        Output("lift", "DOUBLE", "`value` over `overall`."),
        Output("missing_rows", "BIGINT", "The cluster's rows with NULL, NaN or infinity in the column."),
        Output("rank", "BIGINT", "From 1 in each cluster, by how much the row sets it apart."),
        Output("contrast", "DOUBLE", "`value` less that of the other rows, in standard deviations."),
        Output("size", "DOUBLE", "The cluster's rows, or their weight."),
        Output("value_text", "VARCHAR", "`value` for reading: a rounded number, a percentage or a date."),
        Output("overall_text", "VARCHAR", "`overall` likewise."),
    ),
    run="dbclust.reports.cluster_profile:list_facts",
    example={},
)
