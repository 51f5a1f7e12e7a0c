"""What a column's name says about it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from dbclust.functions.registry import all_methods

_ROW_LABELS = re.compile(r"index|rownames?|row_?(id|no|num|number)|unnamed: \d+|__index_level_\d+__|level_0")
_DATE_WORDS = ("date", "datetime", "timestamp", "birthdate", "birthday", "dob", "datum", "fecha")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def _words(name: str) -> list[str]:
    """`pickupLat`, `pickup_lat` and `PICKUP LAT 2` are all pickup, lat."""
    return re.findall(r"[^\W\d_]+", _CAMEL_HUMP.sub(" ", name).lower()) or [""]


def is_key(name: str) -> bool:
    words = _words(name)
    return words[-1] in ("id", "key", "pk") or words[0] == "id" or bool(_ROW_LABELS.fullmatch(name.lower()))


def is_code(name: str) -> bool:
    return _words(name)[-1] in ("code", "zip", "zipcode", "postcode", "postalcode", "fips")


def is_label(name: str) -> bool:
    """As people call a method's `output`."""
    return _words(name)[-1] in ("cluster", "label", "regime", "seg", "segment", "subcluster", "subsegment")


def is_date(name: str) -> bool:
    words = _words(name)
    is_dated = words[-1] in ("at", "on", "day") or any(word in _DATE_WORDS for word in words)
    return is_dated and "per" not in words


def is_latitude(name: str) -> bool:
    return any(word == "lat" or word.endswith("latitude") for word in _words(name))


def is_longitude(name: str) -> bool:
    words = _words(name)
    # `long` is an ordinary word too, as in `long_calls`, so it counts only at the end.
    return words[-1] == "long" or any(word in ("lon", "lng") or word.endswith("longitude") for word in words)


def is_added(name: str, output: str) -> bool:
    """Whether an earlier run, of any method, may have added this column."""
    added = _added_names(output.lower())
    return name.lower() in added or re.sub(r"^(previous_)+", "", name.lower()) in added


@lru_cache(maxsize=16)
def _added_names(output: str) -> set[str]:
    methods = (replace(m, outputs=m.outputs + m.on_request) for m in all_methods().values())
    return {
        name
        for method in methods
        for prefix in (method.added[0].name, output)
        for name in method.added_names(prefix)
    }


def kept_names(source_names: Sequence[str], added_names: Sequence[str]) -> list[str]:
    """The source's names, with `previous_` before any that an added column, or a renamed one, takes."""
    kept = list(source_names)
    unmoved = {name.lower(): position for position, name in enumerate(source_names)}
    for taken in added_names:
        while (position := unmoved.pop(taken.lower(), None)) is not None:
            taken = kept[position] = f"previous_{kept[position]}"
    return kept
