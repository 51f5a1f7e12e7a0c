from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from dbclust.functions.declarations import FunctionKind, Method, Option, Output, Report
from dbclust.functions.method_choice import MethodChoice
from dbclust.functions.registry import declared_in

METHODS = MethodChoice.of(
    (method for method in declared_in("methods") if isinstance(method, Method) and method.model),
    withheld=("index", "method"),
    first=("kmeans", "bisecting_kmeans", "kmedoids", "isodata", "birch", "dbscan"),
)

# That of format 1 too, so that one table can hold models of both. Format 2 uses `settings`, `offsets` and `points`.
STATE_TYPE = (
    "STRUCT(settings VARCHAR, offsets DOUBLE[], divisors DOUBLE[], eps DOUBLE, points DOUBLE[], "
    "clusters INTEGER[], children INTEGER[])"
)


class _Model(Report):
    def asked(self, options: Mapping[str, Any]) -> Self:
        """It takes the rows as its method does."""
        method = METHODS.chosen(options)
        return replace(
            self,
            row_bytes=max(self.row_bytes, method.asked(METHODS.arguments(options)).row_bytes),
            prepares=method.prepares,
            refuses_guesses=method.refuses_guesses,
        )


FUNCTION = _Model(
    name="cluster_model",
    summary="Fits a method and returns the model as a plain table, with a row for each cluster.",
    options=(
        Option(
            "method", METHODS.kind, "The method to fit. Give its options in the same call.", required=True
        ),
        *METHODS.options(),
    ),
    outputs=(
        Output("cluster", "INTEGER", "The cluster's number, or -1 for the noise."),
        Output("size", "DOUBLE", "How many rows it had, or their weight."),
        Output(
            "center",
            "STRUCT",
            "Its centre, in the source's units, with a field for each feature column.",
            sent_as="STRUCT(numbers DOUBLE[][], words VARCHAR[])",
        ),
        Output("method", "VARCHAR", "The method that was fitted."),
        Output("format_version", "INTEGER", "The version of this table's layout."),
        Output("checksum", "VARCHAR", "Identifies the model, and shows whether it is intact."),
        Output(
            "signature",
            "STRUCT",
            "What planning a query needs to know of the model, as field names.",
            sent_as="BOOLEAN",
        ),
        Output(
            "state", "STRUCT", "In each group's first row: all that predicting needs.", sent_as=STATE_TYPE
        ),
    ),
    run="dbclust.models.fitting:fit_model",
    kind=FunctionKind.MODEL,
    blocks="dbclust.models.fitting:fit_model_in_passes",
    complete="dbclust.models.refit_calls:complete_refit",
    row_bytes=136,
    metrics=METHODS.metrics,
    runs=METHODS.chosen,
    check=METHODS.check,
    example={"method": "kmeans", "k": 3},
)
