"""What a model settles of a call that predicts with it."""

from dataclasses import replace

from dbclust.execution.request import Request
from dbclust.functions.calls import Call
from dbclust.functions.declarations import OUTLIER_SCORE, FunctionKind, Option, Output
from dbclust.functions.options import Column
from dbclust.functions.registry import all_metrics, prediction_outputs
from dbclust.functions.stored import cluster_model, cluster_predict
from dbclust.models.signature import Signature, check_source, find_column, signature_in
from dbclust.runtime.errors import ArgumentError


def complete_prediction(request: Request) -> Request:
    """The call with the model's features, metric and column of times, so that they are read as in the fit.

    Its groups are not among them: they are found by their keys, which needs no other row.
    """
    call, source, signature = request.call, request.schemas["source"], signature_in(request.schemas["model"])
    check_source(signature, source)
    time = next((find_column(source, name, "for the times").name for name in signature.time), None)
    options = {"columns": list(signature.features), "metric": signature.metric, "time": time}
    function = replace(
        call.function,
        options=(*call.function.options, Option("time", Column(reading="time"), "")),
        kind=FunctionKind.PREDICTION,
        outputs=_outputs_asked(call, signature),
        metrics=(all_metrics()[signature.metric],),
    )
    return replace(request, call=replace(call, function=function, options={**call.options, **options}))


def _outputs_asked(call: Call, signature: Signature) -> tuple[Output, ...]:
    if OUTLIER_SCORE in call.function.outputs:
        return call.function.outputs
    wanted = tuple(output.name for output in cluster_predict.ON_REQUEST if call[output.name])
    if signature.adds + wanted not in prediction_outputs():
        methods = cluster_model.METHODS.methods
        able = [name for name, method in methods.items() if any(o.name in wanted for o in method.on_request)]
        raise ArgumentError(
            f"this model gives no {', '.join(wanted)}. Leave that option out, or fit {' or '.join(able)}."
        )
    return prediction_outputs()[signature.adds + wanted]
