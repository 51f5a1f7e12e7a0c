"""The options with which labels were made, so that a report on them measures as the fit did.

A fit is a mapping of those options, with `output` for its column of labels. An engine lists the ones that it can
tell in a request's settings, under `fits`. A model is one too. That of `auto_cluster` has only the options that it
was given, and `offered`: the columns among which it chose.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from dbclust.execution.request import Request
from dbclust.features.schema import NUMBERS, Schema
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Option
from dbclust.functions.methods.auto_cluster import FUNCTION as AUTO_CLUSTER
from dbclust.functions.options import Column
from dbclust.functions.registry import all_metrics
from dbclust.models.signature import Signature, check_source, signature_in

Fit = Mapping[str, Any]

DISTANCE = Option("distance", Column(), "Each row's distance to its centre, as the fit measured it.")

_ROWS = ("partition_by", "weight")
_FEATURES = ("columns", "include", "exclude")
_CHOOSING = ("k", "method", "seed")
_PREPARATION = ("metric", "scale", "missing", "column_weights")


def fit_of(request: Request) -> Fit:
    """Of a call that labels rows."""
    call = request.call
    if "model" in request.schemas:
        return {**_fit_of_model(signature_in(request.schemas["model"])), "output": call["output"]}
    options = {name: call.options.get(name) for name in (*_ROWS, *_PREPARATION, "output")}
    features = [column.name for column in request.selection.features]
    if call.function.prepares:
        return options | {name: call[name] for name in (*_FEATURES, *_CHOOSING)} | {"offered": features}
    return options | {"columns": features}


def _fit_of_model(signature: Signature) -> Fit:
    fit = signature.as_options()
    if signature.decided:
        fit |= {"offered": fit["columns"], "include": list(signature.include)}
    return {name: value for name, value in fit.items() if name not in signature.decided}


def fit_for(output: str, fits: Iterable[Fit]) -> Fit:
    """Empty if none made that column, or if two did, as on the sides of a join."""
    first, *others = [fit for fit in fits if fit["output"].lower() == output.lower()] or [{}]
    return first if all(other == first for other in others) else {}


def complete(request: Request) -> Request:
    """The call with the fit's options for those that it leaves out, or else with the distances to check it by."""
    call, source = request.call, request.schemas["source"]
    fit = fit_for(call["output"], call.caller.fits or request.settings["fits"])
    if "model" in request.schemas:
        signature = signature_in(request.schemas["model"])
        check_source(signature, source)
        fit = _fit_of_model(signature)
    call = call.with_options(**inherited(call, source, fit))
    distances = source.get(f"{call['output']}_{DISTANCE.name}")
    is_open = "scale" in call.options and not (call["columns"] and call["scale"])
    has_method = source.get(f"{call['output']}_{AUTO_CLUSTER.outputs[0].name}") is not None
    if is_open and ("offered" in fit or (has_method and not fit and not distances)):
        call = _deciding_again(call, source, fit)
    elif is_open and distances and distances.kind in NUMBERS:
        function = replace(call.function, options=(*call.function.options, DISTANCE))
        call = replace(call, function=function, options={**call.options, DISTANCE.name: distances.name})
    return replace(request, call=call)


def _deciding_again(call: Call, source: Schema, fit: Fit) -> Call:
    """The report is sent the columns that `auto_cluster` was. See `auto_choices`."""
    function = replace(call.function, prepares=AUTO_CLUSTER.prepares, refuses_guesses=False)
    known = _lower([*(fit.get("offered") or ()), *(call["columns"] or ()), *(call["include"] or ())])
    later = [
        column.name for column in source.columns if fit.get("offered") and column.name.lower() not in known
    ]
    return replace(call, function=function).with_options(
        exclude=[*(call["exclude"] or ()), *later] or None,
        chosen_with={name: fit.get(name) for name in _CHOOSING},
    )


def inherited(call: Call, source: Schema, fit: Fit) -> dict[str, Any]:
    """What the call leaves out and the fit has, as far as the source still has its columns and it suits the rest."""
    kinds = {option.name: option.kind for option in call.function.all_options}
    wanted = (*_ROWS, *_FEATURES, *_PREPARATION) if "scale" in kinds else _ROWS
    known = {name: kinds[name].read(fit[name]) for name in wanted if fit.get(name)}
    found = {name: value for name, value in known.items() if value and call[name] is None}
    for name in (*_ROWS, *_FEATURES):
        if not all(map(source.get, _listed(found.get(name)))):
            del found[name]
    if "scale" not in kinds or not fit:
        return found

    features, fitted = _lower(call["columns"] or found.get("columns")), _lower(known.get("columns"))
    if call["columns"]:
        found = {name: value for name, value in found.items() if name not in _FEATURES}
    if features != fitted and "metric" in found and all_metrics()[found["metric"]].on_globe:
        del found["metric"]
    if "column_weights" in found and (features or fitted):
        used = features - _lower(call["exclude"])
        found["column_weights"] = {n: w for n, w in found["column_weights"].items() if n.lower() in used}
    if call.metric.on_globe:
        return {name: value for name, value in found.items() if name not in ("scale", "column_weights")}
    if call["scale"] not in (None, "none") and "metric" in found and all_metrics()[found["metric"]].on_globe:
        del found["metric"]
    is_settled = ("columns" in found or call["columns"]) and "offered" not in fit
    return {"scale": call.scale} | found if is_settled else found


def _listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def _lower(names: list[str] | None) -> set[str]:
    return {name.lower() for name in names or ()}
