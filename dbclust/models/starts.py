"""`init := 'model'`: what the model settles of the call, and its centres or itself on their way to the fit.

They travel inside the request, so that every step of any engine has them.
"""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.model_protocol import KeptCenters
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, sizes_of
from dbclust.execution.in_memory import InUserUnits
from dbclust.execution.request import Request
from dbclust.features.dataset import FeatureSpace
from dbclust.features.encoding import Encoding, Form
from dbclust.features.schema import Schema, SourceColumn
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.functions.registry import all_metrics
from dbclust.models.loading import Model, load_model
from dbclust.models.signature import Signature, check_source, signature_in
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show


@dataclass(frozen=True)
class Starts(InUserUnits):
    """A model's centres in the user's units.

    features: by column, in lower case, its width or its categories.
    bounds: the model's group g has the centres `bounds[g]:bounds[g + 1]`, whose clusters are `numbers`.
    first_free: by group of the model, the number above all that it has ever used. ks: its own k, if that is to stay.
    codes: in rising order, the source's groups; `groups` has which each is in the model, or -1.
        Both are empty unless the model `is_grouped`: its one group then starts all of the source's.
    model: in place of centres, for a method that cannot start from them.
    """

    features: Mapping[str, int | list[str | None]]
    is_grouped: bool
    centers: Floats
    numbers: Labels
    bounds: Ints
    first_free: Ints
    ks: Ints
    codes: Ints
    groups: Ints
    model: Model | None = None

    def groups_of(self, codes: Ints) -> Ints:
        """The model's group for each of the source's, or -1."""
        if self.is_grouped:
            return self.groups[np.searchsorted(self.codes, codes)]
        return np.full(len(codes), len(self.bounds) - 2)

    def first_free_of(self, codes: Ints) -> Ints:
        return np.append(self.first_free, 0)[self.groups_of(codes)]

    def known_ks(self, codes: Ints) -> Ints:
        return np.append(self.ks, 0)[self.groups_of(codes)]

    def embedded(self, space: FeatureSpace) -> KeptCenters:
        groups, pipeline = self.groups_of(space.codes), space.pipeline
        bounds = bounds_of(np.append(sizes_of(self.bounds), 0)[groups])
        picked = per_row(self.bounds[groups], bounds) + places_in_group(bounds)
        values = np.empty((0, pipeline.metric.projected_width or space.encoding.width))
        if len(picked):
            values = pipeline.embed(self._as_encoded(space.encoding)[picked], pipeline.groups_of(bounds))
            if (has_direction := pipeline.measurable(values)) is not None:
                values[~has_direction] = np.eye(1, values.shape[1])
        return KeptCenters(
            Centers(np.nan_to_num(values), bounds), self.numbers[picked], self.first_free_of(space.codes)
        )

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
                raise other_length(column, width, own)
        return np.pad(self.centers, ((0, 0), (0, 1))).take(picked, axis=1)


def other_length(column: SourceColumn, length: int, fitted_on: int) -> DataError:
    return DataError(
        f"{show(column.name)} has {length} elements, but the model in init was fitted on {fitted_on}. "
        "Fit without init."
    )


def request_with(request: Request, starts: Starts, inherited: Mapping[str, Any], table: Any) -> str:
    """`inherited` stand for the options that the call leaves out. `table` is the model, if that must go along."""
    arrays, model = io.BytesIO(), io.BytesIO()
    np.savez(arrays, *(value for value in vars(starts).values() if isinstance(value, np.ndarray)))
    if table is not None:
        with pa.ipc.new_stream(model, table.schema) as stream:
            stream.write(table)
    fields = json.loads(request.text)
    packed = (base64.b64encode(each.getvalue()).decode() for each in (arrays, model))
    fields["settings"] |= {"starts": [starts.features, starts.is_grouped, *packed], "inherited": inherited}
    return json.dumps(fields)


def _unpacked(features: Any, is_grouped: bool, arrays: str, table: str) -> Starts:
    starts = Starts(features, is_grouped, *np.load(io.BytesIO(base64.b64decode(arrays))).values())
    if not table:
        return starts
    return replace(starts, model=load_model(pa.ipc.open_stream(base64.b64decode(table)).read_all()))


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
        starts = _unpacked(*request.settings["starts"])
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
