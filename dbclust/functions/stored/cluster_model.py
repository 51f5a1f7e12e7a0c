from dbclust.functions.declarations import FunctionKind, Option, Output, Report
from dbclust.functions.method_choice import MethodChoice
from dbclust.functions.methods import birch, bisecting_kmeans, dbscan, isodata, kmeans, kmedoids

METHODS = MethodChoice.of(
    (module.FUNCTION for module in (kmeans, bisecting_kmeans, kmedoids, isodata, birch, dbscan)),
    withheld=("index",),
)

STATE_TYPE = (
    "STRUCT(settings VARCHAR, offsets DOUBLE[], divisors DOUBLE[], eps DOUBLE, points DOUBLE[], "
    "clusters INTEGER[], children INTEGER[])"
)

FUNCTION = Report(
    name="cluster_model",
    summary="Fits a method and returns the model as a plain table, with a row for each cluster.",
    options=(
        Option("method", METHODS.kind, "The method to fit. It takes its own options here.", required=True),
        *METHODS.options(),
    ),
    outputs=(
        Output("cluster", "INTEGER", "The cluster's number, or -1 for the noise."),
        Output("size", "DOUBLE", "How many rows it had, or their weight."),
        Output(
            "center",
            "STRUCT",
            "Its centre in the source's units, with a field for each feature column.",
            sent_as="STRUCT(numbers DOUBLE[][], words VARCHAR[])",
        ),
        Output("method", "VARCHAR", "The method that was fitted."),
        Output("format_version", "INTEGER", "The version of this table's layout."),
        Output("checksum", "VARCHAR", "Tells this model from any other, and shows whether it is whole."),
        Output(
            "signature", "STRUCT", "The metric, scale and group columns, as field names.", sent_as="BOOLEAN"
        ),
        Output(
            "state", "STRUCT", "In each group's first row: all that predicting needs.", sent_as=STATE_TYPE
        ),
    ),
    run="dbclust.models.fitting:fit_model",
    kind=FunctionKind.MODEL,
    blocks="dbclust.models.passes:fit_model",
    complete="dbclust.models.starts:complete_refit",
    row_bytes=dbscan.FUNCTION.row_bytes,
    check=METHODS.check,
    example={"method": "kmeans", "k": 3},
)
