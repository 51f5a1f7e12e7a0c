"""All that is known of a call before a row is read. It travels from the planner to the UDFs as JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from dbclust.call import Call, check_call, find_function
from dbclust.features.choice import Selection, choose_features
from dbclust.features.schema import Schema


@dataclass(frozen=True)
class Request:
    """text: JSON with `function`, `arguments`, `settings` and, by option, each relation's `schemas`."""

    text: str
    call: Call
    settings: Mapping[str, Any]
    schemas: Mapping[str, Schema]

    @cached_property
    def selection(self) -> Selection:
        return choose_features(self.call, self.schemas["source"])


@lru_cache(maxsize=64)
def read_request(text: str) -> Request:
    fields = json.loads(text)
    call = check_call(find_function(fields["function"]), fields["arguments"])
    schemas = {option: Schema.of(columns) for option, columns in fields.get("schemas", {}).items()}
    return Request(text, call, fields.get("settings", {}), schemas)
