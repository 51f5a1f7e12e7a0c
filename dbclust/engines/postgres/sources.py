"""Which of a source's values a call needs. The others stay on the server, and DuckDB sees only their types."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dbclust.engines.common.csv_columns import needs_of
from dbclust.engines.common.python_calls import checked_call, plain
from dbclust.engines.postgres.columns import SHAPES, Reading, ServerColumn, reading
from dbclust.engines.postgres.server import Server
from dbclust.execution.request import Request, read_request
from dbclust.features.schema import Schema, SourceColumn
from dbclust.functions.declarations import Function, FunctionKind
from dbclust.functions.reports._labelled import LabelReport
from dbclust.functions.spelling import Caller
from dbclust.models.signature import signature_in
from dbclust.reports.explaining.columns import described_columns
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# Wider than what the checks take for a number. Short words, such as n/a, count neither way.
_LIKE_A_NUMBER = "'^[^[:alnum:]]*[0-9][^[:alpha:]]*([eE][-+]?[0-9]+)?$'"
_SAMPLED_ROWS = 2_000

Schemas = Mapping[str, Sequence[tuple[str, str]]]


class Source(NamedTuple):
    """request: the call as DuckDB will see it. readings: by name, as if every column were sent."""

    request: Request
    columns: Sequence[ServerColumn]
    readings: dict[str, Reading]

    @classmethod
    def of(
        cls,
        function: Function,
        arguments: Mapping[str, Any],
        caller: Caller,
        columns: Sequence[ServerColumn],
        others: Schemas,
    ) -> "Source":
        """`others` are the call's other relations, by option."""
        call = checked_call(function, arguments)
        schemas = {option: Schema.of(listed) for option, listed in others.items()}
        keys = [*(call.options.get("partition_by") or ()), call.options.get("key") or ""]
        for option in schemas.keys() & {"model", "init"}:
            keys += signature_in(schemas[option]).partition_by
        key_names, measured = {name.lower().strip('"') for name in keys}, needs_of(call, schemas).types
        if function.kind is FunctionKind.TERMS:  # its examples are shown as they were written
            columns = [
                c._replace(base="text") if c.base == "citext" and c.name.lower() not in key_names else c
                for c in columns
            ]
        readings = {
            c.name: reading(c, c.name.lower() in key_names, c.name.lower() in measured) for c in columns
        }
        fields = {
            "function": function.name,
            "arguments": plain(dict(arguments)) | {"source": caller.sign(arguments["source"])},
            "schemas": {**others, "source": [(name, own.type) for name, own in readings.items()]},
            "settings": {"fits": []} if isinstance(function, LabelReport) else {},
        }
        return cls(read_request(json.dumps(fields)), columns, readings)

    def needed(self) -> list[SourceColumn]:
        """Those whose values the call computes with."""
        request, selection = self.request, self.request.selection
        kind, schema = request.call.function.kind, request.schemas["source"]
        named = [
            auxiliary.column for auxiliary in (*selection.auxiliaries.values(), *selection.unread.values())
        ]
        named += selection.partition
        if kind in (FunctionKind.PREDICTION, FunctionKind.DRIFT):
            named += (
                schema.find(name, "model") for name in signature_in(request.schemas["model"]).partition_by
            )
        if kind is FunctionKind.EXPLANATION:
            return named + [column for column, _ in described_columns(request) if column.kind != "other"]
        return (
            named
            if kind is FunctionKind.TERMS or "pairs" in request.schemas
            else [*named, *selection.features]
        )

    def needs_a_look(self) -> bool:
        """Whether `to_send` reads some rows."""
        return bool(self._doubtful_texts() or self._shapes_without_a_system())

    def to_send(self, server: Server, rows: str) -> dict[str, Reading]:
        """`rows` follows FROM, and is called `source`."""
        sent = {name: own._replace(sent="") for name, own in self.readings.items()}
        for column in self._counted():
            gap = f"CASE num_nulls({self.columns[column.position].sql}) WHEN 0 THEN true END"
            sent[column.name] = Reading(column.type, gap, f"CASE WHEN ? THEN {_any_value(column)} END")
        for column in self._doubtful_texts():
            start = f"left({self.readings[column.name].sent}, 40)"
            if not self.request.selection.features or _may_hold_numbers(server, rows, start):
                sent[column.name] = Reading(column.type, start)
        sent |= {column.name: self.readings[column.name] for column in self.needed()}
        for shape in self._shapes_without_a_system():
            sent[shape.name] = reading(
                shape._replace(modifiers=["Point", str(_only_srid(server, rows, shape))])
            )
        return sent

    def _counted(self) -> Sequence[SourceColumn]:
        """Those of which a report tells how many values are missing."""
        kind = self.request.call.function.kind
        if kind is FunctionKind.EXPLANATION:
            return [column for column, _ in described_columns(self.request)]
        return self.request.schemas["source"].columns if kind is FunctionKind.FEATURE_REPORT else ()

    def _doubtful_texts(self) -> list[SourceColumn]:
        """Leaving out numbers that are stored as text would be a guess, so the checks want to see those."""
        function = self.request.call.function
        is_checked = function.refuses_guesses or function.kind is FunctionKind.FEATURE_REPORT
        sampled = (
            self.request.selection.sampled_text if is_checked and "pairs" not in self.request.schemas else ()
        )
        return [column for column in sampled if column not in self.needed()]

    def _shapes_without_a_system(self) -> list[ServerColumn]:
        shapes = (
            self.columns[c.position]
            for c in self.request.selection.features
            if c.kind == "point" and c in self.needed()
        )
        is_measured = self.request.call.function.kind is not FunctionKind.EXPLANATION
        return [shape for shape in shapes if is_measured and shape.base in SHAPES and shape.srid is None]


def _any_value(column: SourceColumn) -> str:
    """In DuckDB, to stand for each that is not missing."""
    texts = {"point": "POINT EMPTY", "time": "1970-01-01 00:00:00", "vector": "[]", "text": ""}
    if column.kind == "enum":
        return f"enum_first(NULL::{column.type})::{column.type}"
    if column.type in ("UUID", "INTERVAL"):
        return "uuid()" if column.type == "UUID" else "INTERVAL 0 DAY"
    return f"'{texts.get(column.kind, '0')}'::{column.type.partition('(')[0]}"


def _may_hold_numbers(server: Server, rows: str, text: str) -> bool:
    sample = (
        f"SELECT value FROM (SELECT {text} COLLATE \"C\" AS value FROM {rows}) AS texts WHERE value <> ''"
    )
    [(numbers, others)] = server.rows(
        f"SELECT count(*) FILTER (WHERE value ~ {_LIKE_A_NUMBER}), "
        f"count(*) FILTER (WHERE value !~ {_LIKE_A_NUMBER} AND length(value) > 4) "
        f"FROM ({sample} LIMIT {_SAMPLED_ROWS}) AS sample"
    )
    return bool(numbers > others)


def _only_srid(server: Server, rows: str, shape: ServerColumn) -> int:
    srid = f"{shape.schema}.ST_SRID({shape.sql})"
    [(least, most)] = server.rows(f"SELECT min({srid}), max({srid}) FROM {rows}")
    if least != most:
        raise DataError(
            f"{show(shape.name)} mixes the coordinate systems {least} and {most}. Bring them to one with "
            "ST_Transform, in a query as the source."
        )
    return int(least or 0)
