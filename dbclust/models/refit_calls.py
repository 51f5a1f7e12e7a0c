"""What the model in `init` settles of a call that refits it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dbclust.execution.request import Request
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.functions.registry import all_metrics
from dbclust.models.signature import Signature, check_source, signature_in
from dbclust.models.starts import unpacked_starts
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


def complete_refit(request: Request) -> Request:
    """The options that the call leaves out are the model's: those of its signature now, the rest once it is read."""
    call, source, signature = request.call, request.schemas["source"], signature_in(request.schemas["init"])
    check_source(signature, source)
    _refuse_changes(call, signature)
    options: dict[str, Any] = {**call.options, "columns": list(signature.features), "include": None}
    options |= {name: call[name] or own for name, own in _settled_by(signature, call, source).items()}
    if signature.decided:
        options |= _left_to_decide(signature, call, source)
    elif all_metrics()[options["metric"]] not in call.method.metrics:
        raise ArgumentError(
            f"the model measures by {signature.metric}, which {call.method.name} does not take. "
            "Add metric := 'euclidean'."
        )
    if [name.lower() for name in signature.time] != [name.lower() for name in [options.get("time")] if name]:
        raise ArgumentError(
            f"the model in init was fitted {'with' if signature.time else 'without'} time, and a refit needs the "
            "same. Give its method, and leave time out."
        )
    if "starts" in request.settings:
        starts = unpacked_starts(*request.settings["starts"])
        options |= request.settings["inherited"]
        options |= {"refit": starts, "known_ks": starts.known_ks, "init": None if starts.model else starts}
    function = call.function
    if isinstance(function, Method) and function.model:
        run, blocks = function.model.refit
        function = replace(function, run=run, takes_block=True, blocks=blocks)
    return replace(request, call=replace(call, function=function, options=options))


def _settled_by(signature: Signature, call: Call, source: Schema) -> dict[str, Any]:
    excluded = {name.lower() for name in call["exclude"] or ()}
    settled = signature.as_options()
    del settled["columns"]
    settled |= {
        "weight": next((n for n in signature.weight if source.get(n) and n.lower() not in excluded), None),
        "column_weights": {name: own for name, own in settled["column_weights"].items() if own} or None,
        "time": next(iter(signature.time), None),
        "order_by": next(iter(signature.features)),
    }
    return {o.name: settled[o.name] for o in call.method.all_options if o.name in settled}


def _left_to_decide(signature: Signature, call: Call, source: Schema) -> dict[str, Any]:
    """`auto_cluster` decides again what it decided before, among the same columns."""
    if not call.function.prepares:
        raise ArgumentError(
            "the model in init was made by auto_cluster, which chose its features. Give method := 'auto_cluster'."
        )
    options = {name: call[name] for name in signature.decided}
    if "columns" not in signature.decided:
        return options
    features = {name.lower() for name in signature.features}
    others = [column.name for column in source.columns if column.name.lower() not in features]
    return options | {"columns": None, "exclude": others, "include": list(signature.include)}


def _refuse_changes(call: Call, signature: Signature) -> None:
    def lower(names: Sequence[str] | None) -> set[str]:
        return {name.lower() for name in names or ()}

    unweighted = [name for name, weight in (call["column_weights"] or {}).items() if not weight]
    features = lower(call["columns"] or list(signature.features)) | lower(call["include"])
    features -= lower(call["exclude"]) | lower(unweighted) & lower(list(signature.features))
    if features != lower(list(signature.features)):
        raise ArgumentError(
            f"the model in init has the features {show(list(signature.features))}, and a refit needs the same. "
            "Leave columns, include and exclude out."
        )
    if (
        call["partition_by"]
        and signature.partition_by
        and lower(call["partition_by"]) != lower(signature.partition_by)
    ):
        raise ArgumentError(
            f"the model in init is grouped by {show(signature.partition_by)}, and a refit needs the same. "
            "Leave partition_by out."
        )
    on_the_globe = all_metrics()[signature.metric].on_globe
    if (call["metric"] and call.metric.on_globe != on_the_globe) or (on_the_globe and call.scale != "none"):
        raise ArgumentError(
            f"the model in init measures by {signature.metric}, and a refit cannot change that to or from "
            "haversine, which takes no scale. Leave metric and scale out."
        )
