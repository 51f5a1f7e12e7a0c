"""`init := 'model'`: what the model settles of the call, and its centres on their way to the fit.

The centres travel inside the request, so that every step of any engine has them.
"""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.model_protocol import KeptCenters
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, sizes_of
from dbclust.execution.in_memory import InUserUnits
from dbclust.execution.request import Request
from dbclust.features.dataset import FeatureSpace
from dbclust.features.encoding import Encoding, Form
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.functions.registry import all_metrics
from dbclust.models.signature import Signature, check_source, signature_in
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show


@dataclass(frozen=True)
class Starts(InUserUnits):
    """A model's centres in the user's units.

    features: by column, in lower case, its width or its categories.
    bounds: the model's group g has the centres `bounds[g]:bounds[g + 1]`, whose clusters are `numbers`.
    codes: in rising order, the source's groups; `groups` has which each is in the model, or -1.
        Both are empty unless the model `is_grouped`: its one group then starts all of the source's.
    """

    features: Mapping[str, int | list[str | None]]
    is_grouped: bool
    centers: Floats
    numbers: Labels
    bounds: Ints
    codes: Ints
    groups: Ints

    def groups_of(self, codes: Ints) -> Ints:
        """The model's group for each of the source's, or -1."""
        if self.is_grouped:
            return self.groups[np.searchsorted(self.codes, codes)]
        return np.full(len(codes), len(self.bounds) - 2)

    def embedded(self, space: FeatureSpace) -> KeptCenters:
        groups, pipeline = self.groups_of(space.codes), space.pipeline
        bounds = bounds_of(np.append(sizes_of(self.bounds), 0)[groups])
        picked = per_row(self.bounds[groups], bounds) + places_in_group(bounds)
        values = np.empty((0, pipeline.metric.projected_width or space.encoding.width))
        if len(picked):
            values = pipeline.embed(self._as_encoded(space.encoding)[picked], pipeline.groups_of(bounds))
            if (has_direction := pipeline.measurable(values)) is not None:
                values[~has_direction] = np.eye(1, values.shape[1])
        return KeptCenters(Centers(np.nan_to_num(values), bounds), self.numbers[picked])

    def _as_encoded(self, encoding: Encoding) -> Floats:
        """The centres in the features of the new rows, whose categories may differ."""
        firsts = bounds_of([own if isinstance(own, int) else len(own) for own in self.features.values()])
        first_of, picked = dict(zip(self.features, firsts.tolist(), strict=False)), []
        for column in encoding.spans:
            first, own, width = (
                first_of[column.name.lower()],
                self.features[column.name.lower()],
                encoding.width_of(column),
            )
            if not isinstance(own, int):
                places = {category: first + place for place, category in enumerate(own)}
                is_one_hot = encoding.forms[column] is Form.ONE_HOT
                picked += (
                    [places.get(text, -1) for text in encoding.categories[column]]
                    if is_one_hot
                    else [-1] * width
                )
            elif own == width:
                picked += range(first, first + own)
            else:
                raise DataError(
                    f"{show(column.name)} has {width} elements, but the model in init was fitted on {own}. "
                    "Fit without init."
                )
        return np.pad(self.centers, ((0, 0), (0, 1))).take(picked, axis=1)


def request_with(request: Request, starts: Starts, inherited: Mapping[str, Any]) -> str:
    """`inherited` are the model's options, which stand for those that the call leaves out."""
    arrays = io.BytesIO()
    np.savez(arrays, starts.centers, starts.numbers, starts.bounds, starts.codes, starts.groups)
    fields = json.loads(request.text)
    fields["arguments"] |= {name: value for name, value in inherited.items() if request.call[name] is None}
    fields["settings"]["starts"] = [
        starts.features,
        starts.is_grouped,
        base64.b64encode(arrays.getvalue()).decode(),
    ]
    return json.dumps(fields)


def _unpacked(features: Any, is_grouped: bool, arrays: str) -> Starts:
    return Starts(features, is_grouped, *np.load(io.BytesIO(base64.b64decode(arrays))).values())


def complete_refit(request: Request) -> Request:
    """The features, groups, metric and scale that the call leaves out are the model's."""
    call, source, signature = request.call, request.schemas["source"], signature_in(request.schemas["init"])
    check_source(signature, source)
    _refuse_changes(call, signature)
    options = dict(call.options)
    options["columns"], options["include"] = list(signature.features), None
    options["partition_by"] = call["partition_by"] or list(signature.partition_by)
    options["metric"] = call["metric"] or signature.metric
    options["scale"] = call["scale"] or signature.scale
    if not all_metrics()[options["metric"]].is_squared:
        raise ArgumentError(
            f"the model measures by {signature.metric}, which has no mean. Add metric := 'euclidean'."
        )
    if "starts" in request.settings:
        options["init"] = _unpacked(*request.settings["starts"])
    function = call.function
    if isinstance(function, Method) and function.model:
        run, blocks = function.model.refit
        function = replace(function, run=run, takes_block=True, blocks=blocks)
    return replace(request, call=replace(call, function=function, options=options))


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
