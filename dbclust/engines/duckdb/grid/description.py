"""What an index was built from. It is the name of the index's last column, so a planner knows it before any
row is read, and it survives any format that keeps names."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from dbclust.algorithms.distances.table import Metric
from dbclust.engines.common.source_text import is_query
from dbclust.engines.duckdb.planning.sources import relation_sql
from dbclust.features.choice import Selection, column_weights
from dbclust.features.schema import CATEGORIES, Schema, SourceColumn, alias
from dbclust.functions.calls import Call, check_call
from dbclust.functions.registry import all_metrics, find_function
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

FORMAT = 2
ROW, SCALING = "grid_row_id", "grid_scaling"
# Named like keys, so that they are no features when the index itself is clustered.
KEYS = ("grid_key_1", "grid_key_2", "grid_key_3")

_PREFIX = "grid_index "
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError)
_ANY_QUERY = "FROM grid_index(source, eps)"
_DEFAULTS: dict[str, Any] = {
    "metric": "euclidean",
    "scale": "none",
    "weight": None,
    "partition_by": [],
    "missing": "skip",
    "column_weights": {},
}


class Description(NamedTuple):
    """options: those that decide where a row lies, with the source's own spelling of each name.
    renamed: what the index calls a source column that had the name of one of its own.
    """

    source: str
    eps: float
    options: Mapping[str, Any]
    renamed: Mapping[str, str]

    @classmethod
    def of(cls, call: Call, selection: Selection, eps: float, renamed: Mapping[str, str]) -> "Description":
        weight = selection.auxiliaries.get("weight")
        weights = column_weights(call, selection.schema)
        options = {
            "columns": [column.name for column in selection.features],
            "metric": call.metric.name,
            "scale": call.scale,
            "weight": weight and weight.column.name,
            "partition_by": [column.name for column in selection.partition],
            "missing": "impute" if call.imputes else "skip",
            "column_weights": {
                c.name: float(weights[c]) for c in selection.features if weights.get(c, 1) != 1
            },
        }
        return cls(call["source"], eps, options, renamed)

    @property
    def metric(self) -> Metric:
        return all_metrics()[self.options["metric"]]

    @property
    def imputes(self) -> bool:
        return bool(self.options["missing"] == "impute")

    @property
    def fitted_fields(self) -> list[str]:
        """Those of `SCALING`. Without any, the index has no such column."""
        is_needed = {
            ("origin", "unit"): self.options["scale"] != "none",
            ("median", "width"): self.imputes,
            ("curve",): self.options["scale"] == "auto",
            ("factor",): bool(self.options["column_weights"]),
        }
        return [field for fields, needed in is_needed.items() if needed for field in fields]

    def column_name(self) -> str:
        """With the oldest format that can hold the index, so that earlier releases read what they can."""
        version = 1 if set(self.fitted_fields) <= {"origin", "unit"} else 2
        fields = {"format": version, "source": self.source, "eps": self.eps, **self._given()}
        return _PREFIX + json.dumps(fields | ({"renamed": self.renamed} if self.renamed else {}))

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if value != _DEFAULTS.get(name)}

    def query(self) -> str:
        options = "".join(f", {name} := {show(value)}" for name, value in self._given().items())
        return (
            f"FROM grid_index({show(self.source)}, {show(self.eps)}{options})" if self.source else _ANY_QUERY
        )

    def rebuilding(self, index: str) -> str:
        """The advice that ends every refusal."""
        query = self.query()
        if is_query(index) or "*" in index:
            return f"Rebuild it: CREATE OR REPLACE TABLE ix AS {query}"
        if re.search(r"\.(parquet|csv|json)$", index, re.IGNORECASE):
            return f"Rebuild it: COPY ({query}) TO {show(index)}"
        return f"Rebuild it: CREATE OR REPLACE TABLE {relation_sql(index)} AS {query}"


_UNKNOWN = Description("", 0.0, {}, {})


class StoredIndex(NamedTuple):
    """fingerprint: the column whose name is the description."""

    description: Description
    schema: Schema
    fingerprint: SourceColumn

    def get(self, source_name: str) -> SourceColumn | None:
        return self.schema.get(self.description.renamed.get(source_name, source_name))

    def column(self, source_name: str) -> SourceColumn:
        column = self.get(source_name)
        assert column is not None
        return column

    def own(self, name: str) -> SourceColumn:
        return self.schema.find(name, "index")


def _described_column(schema: Schema) -> SourceColumn | None:
    return next((column for column in reversed(schema.columns) if column.name.startswith(_PREFIX)), None)


def source_columns(schema: Schema) -> list[tuple[str, str]]:
    """Each column's alias and name. Of an index, only its source's, under the names that they had there."""
    if (last := _described_column(schema)) is None:
        return [(alias(column), column.name) for column in schema.columns]
    original = {}
    with suppress(*_UNREADABLE):
        renamed = _read_description(last.name.removeprefix(_PREFIX)).renamed
        original = {kept: name for name, kept in renamed.items()}
    own = (ROW, *KEYS, SCALING, last.name)
    return [(alias(c), original.get(c.name, c.name)) for c in schema.columns if c.name not in own]


def read_index(name: str, schema: Schema, wanted: Description | None = None) -> StoredIndex:
    """`wanted` is what a refusal should say to build, if the caller knows."""
    if (last := _described_column(schema)) is None:
        # It may be the user's data, which no advice must replace.
        raise ArgumentError(
            f"{show(name)} is no grid index, or has lost its last column. Build one: "
            f"CREATE TABLE ix AS {(wanted or _UNKNOWN).query()}"
        )

    def refuse(fault: str, advised: Description) -> ArgumentError:
        return ArgumentError(f"{show(name)} {fault}. {(wanted or advised).rebuilding(name)}")

    try:
        if (version := json.loads(text := last.name.removeprefix(_PREFIX))["format"]) > FORMAT:
            raise refuse(
                f"has format {version}, from a newer dbclust; this one reads up to format {FORMAT}", _UNKNOWN
            )
        description = _read_description(text)
    except _UNREADABLE:
        raise refuse("is damaged: its last column's name cannot be read", _UNKNOWN) from None

    stored, options = StoredIndex(description, schema, last), description.options
    named = [*options["columns"], *options["partition_by"], *filter(None, [options["weight"]])]
    own = [ROW, KEYS[0], *([SCALING] if description.fitted_fields else [])]
    for lost in [n for n in named if not stored.get(n)] + [n for n in own if not schema.get(n)]:
        raise refuse(f"is damaged: it has lost the column {show(lost)}", description)
    for column in map(stored.column, options["columns"]):
        if column.kind in (*CATEGORIES, "other"):
            raise refuse(f"is damaged: {show(column.name)} has become {column.type}", description)
    return stored


@lru_cache(maxsize=64)
def _read_description(text: str) -> Description:
    fields = json.loads(text)
    del fields["format"]
    renamed = {str(name): str(kept) for name, kept in fields.pop("renamed", {}).items()}
    if not fields["columns"]:
        raise ValueError
    try:
        call = check_call(find_function("grid_index"), fields)
    except ArgumentError as error:
        raise ValueError from error
    options = {name: call[name] or _DEFAULTS[name] for name in ("columns", *_DEFAULTS)}
    return Description(call["source"], call["eps"], options, renamed)
