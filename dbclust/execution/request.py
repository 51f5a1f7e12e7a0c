"""All that is known of a call before a row is read. It travels from the planner to the UDFs as JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from dbclust.features.choice import Selection, choose_features
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call, check_call
from dbclust.functions.declarations import FunctionKind, load
from dbclust.functions.registry import find_function
from dbclust.runtime.messages import speaking_for

_SHORT, _LONG = 1 << 20, 1 << 24  # characters


@dataclass(frozen=True)
class Request:
    """text: JSON with `function`, `arguments`, `settings` and, by option, each relation's `schemas`.

    Its `relation` is the source as SQL that a message can show.
    """

    text: str
    call: Call
    settings: Mapping[str, Any]
    schemas: Mapping[str, Schema]

    @cached_property
    def selection(self) -> Selection:
        source = self.schemas["source"]
        selection = choose_features(self.call, source)
        if not _shows_its_rows(self.call):
            with speaking_for(self.call.function.name):
                load("dbclust.features.diagnostics.diagnosis:refuse_without_rows")(self.call, selection)
        return selection


def _shows_its_rows(call: Call) -> bool:
    """Whether the call's features are checked against its rows. Then all that is doubtful waits for that."""
    kind = call.function.kind
    if kind in (FunctionKind.LABELS, FunctionKind.REPORT, FunctionKind.MODEL):
        return call.function.refuses_guesses and call.options.get("index") is None
    return kind == FunctionKind.FEATURE_REPORT or (kind == FunctionKind.GRID_INDEX and call.scale != "none")


def read_request(text: str) -> Request:
    """A statement asks several times. A long one holds centres or a whole model, so only the last is kept."""
    return (_read_short if len(text) <= _SHORT else _read_long if len(text) <= _LONG else _read)(text)


def _read(text: str) -> Request:
    fields = json.loads(text)
    call = check_call(find_function(fields["function"]), fields["arguments"])
    if not call.caller.relation:
        call = replace(call, caller=call.caller._replace(relation=fields.get("relation", "")))
    schemas = {option: Schema.of(columns) for option, columns in fields.get("schemas", {}).items()}
    request = Request(text, call, fields.get("settings", {}), schemas)
    if call.function.complete and (len(schemas) > 1 or "fits" in request.settings):
        with speaking_for(call.function.name):
            request = load(call.function.complete)(request)
    return request


_read_short, _read_long = lru_cache(maxsize=64)(_read), lru_cache(maxsize=1)(_read)
