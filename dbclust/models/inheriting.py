"""The options that a refit's call leaves out, which are the model's."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.points import NOISE, Ints
from dbclust.functions.calls import Call, check_call
from dbclust.functions.declarations import Function
from dbclust.functions.options import Column
from dbclust.models.loading import Model
from dbclust.runtime.errors import ArgumentError


def inherited_options(call: Call, model: Model) -> tuple[dict[str, Any], Ints]:
    """With each of the model's groups' own k, if the call takes those and they differ; otherwise 0 for each.

    Groups that were kept through a refit may have other options. Those of most groups count.
    """
    method, ks = call.method, np.zeros(len(model.groups), np.int64)
    stored: dict[str, Any] = {}
    if model.parts:
        usual = model.parts[np.bincount(model.part_of).argmax()]
        weights = {name: own for name, own in usual.settings.options.get("column_weights", {}).items() if own}
        stored = {"missing": usual.settings.options.get("missing"), "column_weights": weights or None}
        if method.prepares:
            return _that_suit(call, _left_out(call, usual.settings.options.get("chosen_with", {}))), ks
        if usual.method == method.name:
            stored = {**usual.settings.options, **stored}
        if usual.method != method.name or isinstance(stored.get("k"), int):
            ks = _counts(model, method)
            first, *others = np.unique(ks[ks > 0]).tolist() or [None]
            stored["k"] = "auto" if others else first
    taken = _that_suit(call, _left_out(call, stored))
    return taken, ks * (taken.get("k") == "auto")


def _left_out(call: Call, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Those that name columns were settled when the statement was planned."""
    names = {o.name for o in call.method.all_options if not isinstance(o.kind, Column) and o.name != "init"}
    return {
        n: value for n, value in stored.items() if n in names and value is not None and n not in call.kinds
    }


def _counts(model: Model, method: Function) -> Ints:
    """The k that each group was given by that method, or else its clusters. One short of rows goes by its peers."""
    counts = np.add.reduceat(model.numbers != NOISE, model.bounds[:-1], dtype=np.int64)
    for place, part in enumerate(model.parts):
        if part.state and isinstance(k := part.settings.options.get("k"), int):
            own = model.part_of == place
            counts[own] = k if part.method == method.name else counts[own].max()
    return counts


def _that_suit(call: Call, offered: Mapping[str, Any]) -> dict[str, Any]:
    """All but the fewest that clash with those given, as a model's `k` does with a call's `cut`."""
    names = (option.name for option in call.method.all_options if option.name not in ("init", "method"))
    given = {name: (call.arguments if name in call.kinds else call.options).get(name) for name in names}
    errors = []
    for count in range(3):
        for left_out in combinations(offered, count):
            taken = {name: value for name, value in offered.items() if name not in left_out}
            try:
                check_call(call.method, {**given, **taken})
            except ArgumentError as error:
                errors.append(error)
            else:
                return taken
    raise errors[0]
