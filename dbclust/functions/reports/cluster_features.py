from dbclust.functions.declarations import FunctionKind, Output, Report

FUNCTION = Report(
    name="cluster_features",
    summary="Shows which columns a method would use as features, and why.",
    outputs=(
        Output("column_name", "VARCHAR", "The source column."),
        Output("column_type", "VARCHAR", "Its type."),
        Output("used", "BOOLEAN", "Whether it is a feature."),
        Output("reason", "VARCHAR", "Why it is used or not, or why a method would refuse the table."),
        Output("missing_rows", "BIGINT", "Rows with NULL there or, in a feature, NaN or infinity."),
        Output("variance_share", "DOUBLE", "A feature's share of the variance, after scaling."),
        Output("preparation", "VARCHAR", "What is done to a feature before distances are measured."),
    ),
    run="dbclust.reports.cluster_features:describe_features",
    kind=FunctionKind.FEATURE_REPORT,
    refuses_guesses=False,
    example={},
)
