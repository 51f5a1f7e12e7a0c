"""What a run takes over from the last one with its `output`: the clusters' numbers, and which are retired."""

import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from dbclust.engines.duckdb.in_place.catalog import Table, TableColumn, read_mark, run_of
from dbclust.engines.duckdb.in_place.group_numbers import GroupNumbers
from dbclust.functions.calls import Call
from dbclust.functions.declarations import NEXT_NUMBER, PREVIOUS, FunctionKind, Method
from dbclust.functions.options import Relation
from dbclust.functions.spelling import is_internal
from dbclust.runtime.errors import ArgumentError

# Options that change no row's cluster, and words that say what leaving an option out does.
_WITHOUT_EFFECT = ("source", "output", "index", PREVIOUS.name, NEXT_NUMBER.name)
_AS_IF_LEFT_OUT = {"scale": "none", "metric": "euclidean", "missing": "skip", "noise": "keep"}


class History(NamedTuple):
    """keeps_numbers: the run matches its clusters to the old labels.
    labels: their column, if any of them are to live on.
    next_number: above all that have been given, in any group, as far as the comment knows.
    fitted: the method and options of the fit whose labels a prediction for some rows leaves in the others.
    group_numbers: those that each group's clusters had, as far as the comment knows.
    """

    keeps_numbers: bool = False
    labels: TableColumn | None = None
    next_number: int = 0
    fitted: Mapping[str, Any] | None = None
    group_numbers: GroupNumbers = MappingProxyType({})

    def above(self, label: int | None) -> "History":
        """With a next number that is above this one too."""
        return self if label is None else self._replace(next_number=max(self.next_number, label + 1))


def wants_own_labels(call: Call) -> bool:
    """Whether `previous` names the column that the run will replace."""
    return str(call.options.get(PREVIOUS.name) or "").lower() == str(call["output"]).lower()


def read_history(table: Table, call: Call, keep_numbers: bool | None, is_partial: bool) -> History:
    method, labels = call.function, table.get(call["output"])
    assert isinstance(method, Method)
    if keep_numbers is not None and not keep_numbers and PREVIOUS.name in call.kinds:
        raise ArgumentError("previous keeps old numbers, and keep_numbers is off. Leave one of them out.")
    mark = (labels and labels.owner == call["output"].lower() and read_mark(labels.comment)) or {}
    fitted = mark.get("fitted") or {name: mark.get(name) for name in ("method", "options")}
    # The first release noted no next number. The highest label stands in for it.
    next_number = max(mark.get("next_number", 0), call.options.get(NEXT_NUMBER.name) or 0)
    if is_partial:
        is_fit = mark and fitted["method"] != method.name
        return History(False, labels, next_number, fitted if is_fit else None)

    is_asked = keep_numbers or wants_own_labels(call)
    has_numbers = method.numbers_along_order or "init" in call.given_as(Relation)
    is_rerun = keep_numbers is None and not has_numbers and _is_same_run(method, fitted, run_of(call))
    names_others = PREVIOUS.name in call.kinds and not wants_own_labels(call)
    can_keep = method.makes_clusters and method.kind is FunctionKind.LABELS and not names_others
    if can_keep and (is_asked or is_rerun):
        return History(True, labels, next_number, group_numbers=mark.get("group_numbers", {}))
    return History()


def _is_same_run(method: Method, last: Mapping[str, Any], this: Mapping[str, Any]) -> bool:
    if last["method"] != this["method"] or not isinstance(last["options"], dict):
        return False
    return _settings(method, last["options"]) == _settings(method, json.loads(json.dumps(this["options"])))


def _settings(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    ignored = {*_WITHOUT_EFFECT, *(output.name for output in method.on_request)}
    return {
        option.name: _plain(given.get(option.name, _AS_IF_LEFT_OUT.get(option.name, option.default)))
        for option in method.all_options
        if option.name not in ignored
    }


def _plain(value: Any) -> Any:
    """Names are the same in any case and order, and a data frame gets another in each call."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {item.lower() for item in value} or None
    if isinstance(value, str):
        return "" if is_internal(value) else value.lower()
    return value
