"""What labelling will read and change in a table. All that can be refused is refused here, before any work."""

import dataclasses
from typing import NamedTuple

from dbclust.engines.duckdb.in_place.catalog import Table, TableColumn
from dbclust.engines.duckdb.in_place.history import wants_own_labels
from dbclust.engines.duckdb.templates import identifier, literal
from dbclust.features.choice import choose_features
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method, Output
from dbclust.functions.options import Column, Names, Relation
from dbclust.functions.registry import all_methods
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# The other types that hold each label type's values, so that a column of one can stay as it is.
_WIDER = {"INTEGER": ("BIGINT", "HUGEINT", "DOUBLE"), "BIGINT": ("HUGEINT", "DOUBLE")}


class Changes(NamedTuple):
    """read: the columns that the method sees. ignored: labels among them, which are no default features.
    written: the columns to fill, with the types that they will have.
    values: what with, as SQL over the method's result.
    emptied: an earlier method's, which DuckDB cannot drop, or which rows that are not selected still need.
    statements: those that make the columns ready.
    features: for the comments. Empty where a model names them.
    """

    read: list[TableColumn]
    ignored: list[str]
    written: dict[str, str]
    values: list[str]
    emptied: list[str]
    statements: list[str]
    features: list[str]


def plan_changes(table: Table, call: Call, replace: bool, is_partial: bool) -> Changes:
    """`is_partial`: only some rows are labelled, so the others must lose nothing."""
    method, output = call.function, call["output"]
    assert isinstance(method, Method)
    written = method.added_names(output)
    if output.lower() == "rowid":
        raise ArgumentError("output cannot be 'rowid', which DuckDB uses itself. Choose another name.")
    overwritten = [column for name in written if (column := table.get(name))]
    stale = [c for c in table.columns if c.owner == output.lower() and c not in overwritten]
    for column in overwritten:
        _check_overwritable(column, output, replace)
    _check_unread(call, overwritten + stale)

    features = _features(table, call, [c for c in table.columns if c.is_label or c in overwritten])
    alter = f"ALTER TABLE {table.sql}"
    emptied = [column.name for column in stale if column.is_fixed or is_partial]
    statements = [f"{alter} DROP COLUMN {identifier(c.name)}" for c in stale if c.name not in emptied]
    types = {name: _stored_type(output, table) for name, output in zip(written, method.added, strict=True)}
    for name, type_ in types.items():
        adding = f"{alter} ADD COLUMN {identifier(table.stored_name(name))} {table.type_sql(type_)}"
        if (column := table.get(name)) is None:
            statements.append(adding)
        elif column.type != type_ and not (column.is_fixed or is_partial):
            retyping = f"{alter} ALTER COLUMN {identifier(name)} TYPE {type_} USING NULL"
            statements += (
                [retyping] if table.is_native else [f"{alter} DROP COLUMN {identifier(column.name)}", adding]
            )
        elif column.type in (type_, "VARCHAR", *_WIDER.get(type_, ())):
            types[name] = column.type
        else:
            obstacle = "where" if is_partial else "an index or constraint"
            raise ArgumentError(
                f"{show(column.name)} is {column.type}, and {obstacle} keeps it from becoming "
                f"{type_}. Choose another name, as in output := 'segment'."
            )

    read = [column for column in table.columns if column not in overwritten + stale]
    ignored = [column.name for column in read if column.is_label]
    return Changes(read, ignored, types, _stored_values(method, output, table), emptied, statements, features)


def _features(table: Table, call: Call, labels: list[TableColumn]) -> list[str]:
    """For the comment, so that a report on the labels is not misled by columns that are added later."""
    if call.given_as(Relation).keys() & {"init", "model", "pairs"}:
        return []
    excluded = [*(call["exclude"] or ()), *(() if call["columns"] else (column.name for column in labels))]
    named = {name.lower() for name in call["include"] or ()}
    options = {**call.options, "exclude": [n for n in excluded if table.get(n) and n.lower() not in named]}
    options |= {"previous": None} if wants_own_labels(call) else {}
    lenient = dataclasses.replace(
        call, function=dataclasses.replace(call.function, refuses_guesses=False), options=options
    )
    schema = Schema.of((column.name, column.type) for column in table.columns)
    return [column.name for column in choose_features(lenient, schema).features]


def _stored_type(output: Output, table: Table) -> str:
    """An enum has every method's words, so that another method can fill a column that cannot be retyped."""
    if not output.choices:
        return output.type
    if not table.is_native:
        return "VARCHAR"
    namesakes = [o for method in all_methods().values() for o in method.outputs if o.name == output.name]
    return f"ENUM({', '.join(map(literal, dict.fromkeys(word for o in namesakes for word in o.choices)))})"


def _stored_values(method: Method, output: str, table: Table) -> list[str]:
    """The select list that takes the method's columns to their stored types."""
    names = map(identifier, method.added_names(output))
    return [_stored_value(column, name, table) for column, name in zip(method.added, names, strict=True)]


def _stored_value(output: Output, name: str, table: Table) -> str:
    if not output.choices:
        return name
    # By position: a cast between enums looks up each row's word.
    return (
        f"({literal(list(output.choices))}::{_stored_type(output, table)}[])[enum_code({name}) + 1] AS {name}"
    )


def _check_overwritable(column: TableColumn, output: str, replace: bool) -> None:
    other_name = f"output := {show('segment' if output.lower() != 'segment' else 'segment_2')}"
    if column.is_generated:
        raise ArgumentError(
            f"{show(column.name)} is a generated column. Choose another name, as in {other_name}."
        )
    if column.owner != output.lower() and not replace:
        raise ArgumentError(
            f"the table has a column {show(column.name)} that an earlier run with this output did not write. "
            f"Choose another name, as in {other_name}, or overwrite it with replace=True "
            "(--replace on the command line)."
        )


def _check_unread(call: Call, lost: list[TableColumn]) -> None:
    for option, named in (call.given_as(Names) | call.given_as(Column)).items():
        if option == "exclude" or (option == "previous" and wants_own_labels(call)):
            continue
        names = {name.lower() for name in ([named] if isinstance(named, str) else named)}
        for column in lost:
            if column.name.lower() in names:
                raise ArgumentError(
                    f"{option} names {show(column.name)}, which this run would replace. Write the new labels "
                    "under another name, as in output := 'subcluster'."
                )
