"""`cluster_drift` as a prediction that measures each row, and the totals that an engine takes of those measures."""

from dataclasses import replace

from dbclust.execution.request import Request
from dbclust.features.names import kept_names
from dbclust.functions.declarations import DRIFT_MEASURES, WEIGHT, FunctionKind
from dbclust.functions.stored import cluster_drift, cluster_predict
from dbclust.models.prediction_calls import complete_prediction
from dbclust.models.signature import find_column, signature_in

# Over the struct `answer`, in SQL that every engine takes. Rows are grouped by their keys and by TALLIED_BY.
TALLIED_BY = ("model_group", "cluster")
TALLIES = {
    "row_count": "count(*)",
    "weights": "sum(answer.weight)",
    "squares": "sum(answer.weight * answer.weight)",
    "measured": "sum(CASE WHEN answer.distance IS NOT NULL THEN answer.weight END)",
    "distances": "sum(answer.weight * answer.distance)",
    "past_middle": "sum(CASE WHEN answer.level > 0 THEN answer.weight END)",
    "past_edge": "sum(CASE WHEN answer.level > 1 THEN answer.weight END)",
}
REPORT_TYPES = {output.name: output.type for output in cluster_drift.FUNCTION.outputs}


def complete_drift(request: Request) -> Request:
    """Shares by weight compare only with shares by weight, so the model's column of weights is needed."""
    call, source, signature = request.call, request.schemas["source"], signature_in(request.schemas["model"])
    weight = call["weight"] or next(
        (find_column(source, n, "for the weights").name for n in signature.weight), None
    )
    prediction = replace(
        cluster_predict.FUNCTION, name=call.function.name, options=(*call.function.options, WEIGHT)
    )
    options = {option.name: option.default for option in cluster_predict.FUNCTION.all_options}
    call = replace(call, function=prediction, options={**options, **call.options, "weight": weight})
    call = complete_prediction(replace(request, call=call)).call
    function = replace(call.function, kind=FunctionKind.DRIFT, outputs=DRIFT_MEASURES)
    return replace(request, call=replace(call, function=function))


def key_names(request: Request) -> dict[str, str]:
    """The source's group columns, and their names in the report."""
    names = signature_in(request.schemas["model"]).partition_by
    return dict(zip(names, kept_names(names, list(REPORT_TYPES)), strict=True))
