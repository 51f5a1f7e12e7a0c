"""`init := 'model'`: what the model settles of the call, and its centres on their way to the fit.

The centres travel inside the request, so that every step of any engine has them.
"""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.execution.request import Request
from dbclust.functions.calls import Call
from dbclust.functions.declarations import METRICS_WITH_MEANS, Method
from dbclust.models.signature import Signature, check_source, signature_in
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


class Starts(NamedTuple):
    """A model's centres in the user's units.

    features: by column, in lower case, its width or its categories.
    bounds: the model's group g has the centres `bounds[g]:bounds[g + 1]`, whose clusters are `numbers`.
    codes: in rising order, the source's groups; `groups` has which each is in the model, or -1.
        Both are empty unless the model `is_grouped`: its one group then starts all of the source's.
    """

    features: Mapping[str, int | list[str]]
    is_grouped: bool
    centers: Floats
    numbers: Labels
    bounds: Ints
    codes: Ints
    groups: Ints


def request_with(request: Request, starts: Starts) -> str:
    arrays = io.BytesIO()
    np.savez(arrays, *starts[2:])
    fields = json.loads(request.text)
    fields["settings"]["starts"] = [*starts[:2], base64.b64encode(arrays.getvalue()).decode()]
    return json.dumps(fields)


def _unpacked(features: Any, is_grouped: bool, arrays: str) -> Starts:
    return Starts(features, is_grouped, *np.load(io.BytesIO(base64.b64decode(arrays))).values())


def complete_refit(request: Request) -> Request:
    """The features, groups, metric and scale that the call leaves out are the model's."""
    call, source, signature = request.call, request.schemas["source"], signature_in(request.schemas["init"])
    check_source(signature, source)
    _refuse_changes(call, signature)
    options = dict(call.options)
    options["columns"] = call["columns"] or list(signature.features)
    options["partition_by"] = call["partition_by"] or list(signature.partition_by)
    options["metric"] = call["metric"] or signature.metric
    options["scale"] = call["scale"] or signature.scale
    if options["metric"] not in METRICS_WITH_MEANS:
        raise ArgumentError(
            f"the model measures by {signature.metric}, which has no mean. Add metric := 'euclidean'."
        )
    if "starts" in request.settings:
        options["init"] = _unpacked(*request.settings["starts"])
    function = call.function
    if isinstance(function, Method):
        refit = "dbclust.models.refit"
        function = replace(
            function, run=f"{refit}:label", takes_dataset=True, blocks=f"{refit}:label_in_passes"
        )
    return replace(request, call=Call(function, options, call.kinds))


def _refuse_changes(call: Call, signature: Signature) -> None:
    def lower(names: Sequence[str] | None) -> set[str]:
        return {name.lower() for name in names or ()}

    features = lower(call["columns"] or list(signature.features)) - lower(call["exclude"])
    if features | lower(call["include"]) != lower(list(signature.features)):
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
    on_the_globe = signature.metric == "haversine"
    if (call["metric"] and (call["metric"] == "haversine") != on_the_globe) or (
        on_the_globe and call.scale != "none"
    ):
        raise ArgumentError(
            f"the model in init measures by {signature.metric}, and a refit cannot change that to or from "
            "haversine, which takes no scale. Leave metric and scale out."
        )
