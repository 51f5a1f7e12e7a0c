from dbclust.functions.declarations import FunctionKind, Output, Report

FUNCTION = Report(
    name="cluster_features",
    summary="Says of each column whether a method would use it as a feature, and why.",
    outputs=(
        Output("column_name", "VARCHAR", "The source column."),
        Output("column_type", "VARCHAR", "Its type."),
        Output("used", "BOOLEAN", "Whether it is a feature."),
        Output("reason", "VARCHAR", "Why. Where a method would refuse to guess, that refusal."),
        Output("missing_rows", "BIGINT", "Rows with NULL there or, in a feature, NaN or infinity."),
        Output("variance_share", "DOUBLE", "A feature's share of the variance, after scaling."),
        Output("preparation", "VARCHAR", "What is done to a feature before distances are measured."),
    ),
    run="dbclust.reports.cluster_features:describe_features",
    kind=FunctionKind.FEATURE_REPORT,
    refuses_guesses=False,
    example={},
)
