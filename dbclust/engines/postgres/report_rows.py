"""A report or a model as a query on the server."""

from collections.abc import Mapping, Sequence
from typing import Any

from dbclust.engines.duckdb import templates as duckdb_sql
from dbclust.engines.duckdb.in_place.runs import KEY
from dbclust.engines.postgres.columns import ServerColumn
from dbclust.engines.postgres.models import signature_json
from dbclust.engines.postgres.relations import ServerRelation
from dbclust.engines.postgres.returning import Sending, ctid_text, send_rows, sending, sending_back
from dbclust.engines.postgres.session import Session
from dbclust.engines.postgres.syntax import identifier
from dbclust.execution.request import Request
from dbclust.execution.result_columns import report_columns
from dbclust.features.schema import SourceColumn
from dbclust.functions.declarations import FunctionKind
from dbclust.models.drift.request import key_names
from dbclust.models.signature import Signature, users_columns


def report_query(
    session: Session, request: Request, call: str, source: ServerRelation, old_model: ServerRelation | None
) -> str:
    """`call` is DuckDB's. If it shows source rows, they have their ctid as `KEY`, and are read on the server."""
    result = session.store(f"FROM {call}")
    rows = session.local.table(result)
    types = {name: type_ for name, type_ in zip(rows.columns, rows.types, strict=True) if name != KEY}
    keys, looked_up = _origins(request, source, old_model)
    special = _in_servers_terms(request, types, source.columns)
    special |= {name: sending_back(name, types[name], origin) for name, origin in keys.items()}

    sendings, selected, join = {"place": Sending("row_number() OVER ()", "bigint")}, [], ""
    for place, (name, type_) in enumerate(types.items()):
        if name not in looked_up:
            sendings[f"c{place}"] = special.get(name) or sending(session, name, type_)
        value = looked_up[name].sql if name in looked_up else sendings[f"c{place}"].value(f"report.c{place}")
        selected.append(f"{value} AS {identifier(name)}")
    if looked_up:
        sendings["source_row"] = Sending(ctid_text(KEY))
        join = f"LEFT JOIN {source.rows} AS source ON source.ctid = report.source_row::tid"
    report = send_rows(session, result, sendings)
    return f"SELECT {', '.join(selected)} FROM {report} AS report {join} ORDER BY report.place"


def _origins(
    request: Request, source: ServerRelation, old_model: ServerRelation | None
) -> tuple[dict[str, ServerColumn], dict[str, ServerColumn]]:
    """The result's columns that came from the server, by name: keys, and those of whole source rows."""
    kind, schema = request.call.function.kind, request.schemas["source"]
    if kind is FunctionKind.DRIFT:
        names = key_names(request).items()
        return {shown: source.columns[schema.find(name, "model").position] for name, shown in names}, {}
    by_pointer: dict[str, dict[str, ServerColumn]] = {"group_row": {}, "source_row": {}}
    for name, made_of, pointer in report_columns(request) if kind is not FunctionKind.FEATURE_REPORT else ():
        if isinstance(made_of, SourceColumn):
            by_pointer[pointer][name] = source.columns[made_of.position]
    if old_model and kind is FunctionKind.MODEL:
        added = users_columns(request.schemas["init"], Signature.of(request.call, request.selection))
        by_pointer["group_row"] |= {
            name: old_model.columns[column.position] for column, name in added.items()
        }
    return by_pointer["group_row"], by_pointer["source_row"]


def _in_servers_terms(
    request: Request, types: Mapping[str, Any], columns: Sequence[ServerColumn]
) -> dict[str, Sending]:
    """The columns whose values would otherwise hold only in DuckDB."""
    kind, quoted = request.call.function.kind, duckdb_sql.literal
    if kind is FunctionKind.MODEL:
        return {"signature": Sending(quoted(signature_json(types)), after="::jsonb")}
    if kind is FunctionKind.FEATURE_REPORT:
        return {
            "column_type": Sending(f"{quoted([column.declared for column in columns])}[row_number() OVER ()]")
        }
    rule = "rule"
    for name in (identifier(column.name) for column in columns if column.base == "money"):
        # PostgreSQL compares money with no number.
        rule = f"replace({rule}, {quoted(f'{name} ')}, {quoted(f'{name}::numeric ')})"
    return {"rule": Sending(rule)}
