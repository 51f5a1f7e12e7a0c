"""The type of a CSV file's column, on any engine: one that loses nothing of any cell, unless the call needs more."""

import re
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from dbclust.features.schema import Schema
from dbclust.functions.calls import Call
from dbclust.functions.options import Column, Duration, Microseconds, Names
from dbclust.models.signature import LIST, NUMBER, signature_in

NUMBER_TYPES = ("BIGINT", "HUGEINT", "DOUBLE")  # Each takes those before it.
TOTAL = r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt):?\s*"  # the first cell of a line of totals


def number_patterns(given: Mapping[str, Any]) -> tuple[str, str]:
    """A whole number and any number, under read_csv's options. A plus or a zero in front makes it a code."""
    digits, point = r"0|[1-9]\d*", re.escape(given.get("decimal_separator", "."))
    if mark := re.escape(given.get("thousands", "")):
        digits += rf"|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}"
    real = rf"(({digits})({point}\d*)?|{point}\d+)(e[-+]?\d+)?|nan|inf|infinity"
    return rf"\s*-?({digits})\s*", rf"(?i)\s*-?({real})\s*"


class Needs(NamedTuple):
    """types: for each column that a call computes with, by its name in lower case, the type that it has if
    it is blank throughout. VARCHAR is text in any case.
    has_features: whether those include all the features.
    """

    types: Mapping[str, str]
    has_features: bool


def needs_of(call: Call, schemas: Mapping[str, Schema]) -> Needs:
    """`schemas` are those of the call's relations, by option, as far as they are known."""
    model = schemas.get("model") or schemas.get("init")
    measured = {o: names for o, names in call.given_as(Names).items() if o not in ("exclude", "partition_by")}
    types = {name: "DOUBLE" for names in measured.values() for name in names}
    is_timed = any(isinstance(length, Microseconds) for length in call.given_as(Duration).values())
    for option in call.function.all_options:
        if isinstance(option.kind, Column) and option.kind.reading != "category" and call[option.name]:
            types[call[option.name]] = "TIMESTAMP" if option.kind.reading == "time" and is_timed else "DOUBLE"
    if model is not None:
        signature = signature_in(model)
        forms = {NUMBER: "DOUBLE", LIST: "DOUBLE[]"}
        types |= {name: forms.get(form, "VARCHAR") for name, form in signature.features.items()}
        types |= dict.fromkeys(signature.time, "TIMESTAMP")
        keys = zip(signature.partition_by, signature.key_columns, strict=True)
        types |= {name: model.find(stored, "model").type for name, stored in keys}
    has_features = model is not None or "columns" in measured
    return Needs({name.lower(): type_ for name, type_ in types.items()}, has_features)


def blank_type(needs: Needs, rows: int) -> str:
    """In one row or none, a blank does not show that a column is no feature."""
    return "DOUBLE" if rows <= 1 and not needs.has_features else "VARCHAR"


def column_type(found: Set[str], guess: str, needed: str | None, if_blank: str) -> str:
    """`found` are the types that its cells need, and `guess` is what the engine would make of them."""
    if not found or needed == "VARCHAR":
        return needed or if_blank
    if found <= set(NUMBER_TYPES):
        return max(found, key=NUMBER_TYPES.index)
    if len(found) == 1 and "VARCHAR" not in found:
        return min(found)
    if needed is None:
        return "VARCHAR"
    # The call needs the values of `yes` and `03/04/2024`. The reader refuses a cell that has none.
    return "DOUBLE" if guess in NUMBER_TYPES else guess
