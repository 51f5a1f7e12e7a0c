"""The plans of `cluster_model` and `cluster_predict`."""

import re

from dbclust.features.schema import NUMBERS, Schema, SourceColumn
from dbclust.models.signature import LIST, NUMBER, Signature, find_column, other_type, signature_in
from dbclust.planning.inputs import alias, udf_inputs
from dbclust.planning.labels import result_columns
from dbclust.planning.planner import relation_name
from dbclust.planning.steps import answer_steps
from dbclust.planning.templates import identifier, literal, render
from dbclust.request import Request

# The types that a group's key is stored as, since Parquet and Spark keep them. Any other becomes text.
_STORED_AS = {
    r"BOOLEAN|(TINY|SMALL|BIG)INT|INTEGER|FLOAT|DOUBLE|DECIMAL.*|DATE|TIMESTAMP( WITH TIME ZONE)?|BLOB": None,
    r"U(TINY|SMALL)INT|UINTEGER": "BIGINT",
    r"UBIGINT": "DECIMAL(20, 0)",
    r"TIMESTAMP_M?S": "TIMESTAMP",
    r".*": "VARCHAR",
}
_VARIANTS_OF_E_ACUTE = "(chr(201), 'e', 'e' || chr(769))"


def plan_model(request: Request) -> str:
    signature, partition = Signature.of(request.call, request.selection), request.selection.partition
    key_names = [identifier(name) for name in signature.key_columns]
    keys = (_stored(f"group_row.{alias(column)}", column) for column in partition)
    picks = {NUMBER: "numbers[{}][1]", LIST: "numbers[{}]"}
    center = {
        name: "answer.center." + picks.get(form, "words[{}]").format(place)
        for place, (name, form) in enumerate(signature.features.items(), 1)
    }
    fields = {field: _struct(dict.fromkeys(names, "true")) for field, names in signature.as_struct().items()}
    summed = {
        name: "NULL" if name == "checksum" else f"fitted.{identifier(name)}" for name in signature.columns
    }
    return render(
        "model",
        steps=answer_steps(request),
        keys="".join(f"{key} AS {name}, " for key, name in zip(keys, key_names, strict=True)),
        center=_struct(center),
        signature=_struct(fields),
        joins="JOIN numbered AS group_row ON group_row.row_no = answer.group_row" if partition else "",
        row=_struct(summed),
        ordering=", ".join(f"{name} ASC NULLS LAST" for name in (*key_names, "cluster")),
    )


def plan_prediction(request: Request) -> str:
    model, source = request.schemas["model"], request.schemas["source"]
    return render(
        "predict",
        request=literal(request.text),
        model=relation_name("model"),
        row=model_row(model),
        source=relation_name("source"),
        aliases=", ".join(map(alias, source.columns)),
        inputs=", ".join([*udf_inputs(request)[0], *source_keys(source, model)]),
        columns=result_columns(request),
    )


def request_with_starts(request: Request) -> str:
    """For `init := 'model'`: an expression over `numbered` for the request with the model's centres in it."""
    model, partition = request.schemas["init"], request.selection.partition
    keys = source_keys(request.schemas["source"], model)
    fields = {"code": "code"} | {f"key{place}": key for place, key in enumerate(keys)}
    groups = (
        render("group_keys", group=_struct(fields), keys=", ".join(map(alias, partition))) if keys else "NULL"
    )
    pieces = {"row": model_row(model), "model": relation_name("init"), "groups": groups}
    return render("starts", request=literal(request.text), **pieces)


def model_row(model: Schema) -> str:
    """A struct of the format's columns, from a relation called `model`."""
    signature = signature_in(model)
    row = {name: f"model.{identifier(name)}" for name in signature.columns}
    return _struct(
        row | {name: _stored(row[name], model.find(name, "model")) for name in signature.key_columns}
    )


def source_keys(source: Schema, model: Schema) -> list[str]:
    keys = []
    for (column, type_), stored in zip(
        key_casts(source, model), signature_in(model).key_columns, strict=True
    ):
        if column.kind == "text" and type_ == "VARCHAR":
            names = {
                "name": identifier(column.name),
                "stored": identifier(stored),
                "source": relation_name("source"),
            }
            keys.append(render("spelling", key=alias(column), variants=_VARIANTS_OF_E_ACUTE, **names))
        else:
            keys.append(f"TRY_CAST({alias(column)} AS {type_})" if type_ else alias(column))
    return keys


def key_casts(source: Schema, model: Schema) -> list[tuple[SourceColumn, str | None]]:
    """The source's group columns, each with the type, if any, in which its values compare with the model's keys."""
    signature = signature_in(model)
    casts: list[tuple[SourceColumn, str | None]] = []
    for name, stored_name in zip(signature.partition_by, signature.key_columns, strict=True):
        column = find_column(source, name, "to tell its groups apart")
        stored = model.find(stored_name, "model")
        type_ = stored_type(stored)
        if type_ == stored_type(column) or type_ == "VARCHAR":
            casts.append((column, type_))
        elif column.kind in NUMBERS and stored.kind in NUMBERS:
            is_huge = stored_type(column) == "VARCHAR"
            casts.append((column, "DECIMAL(38, 0)" if is_huge else None))
        elif all(each.type.startswith(("DATE", "TIMESTAMP")) for each in (column, stored)):
            casts.append((column, "TIMESTAMP" if type_ == "DATE" else type_))
        else:
            raise other_type(column, stored.type)
    return casts


def stored_type(key: SourceColumn) -> str:
    found = next(type_ for form, type_ in _STORED_AS.items() if re.fullmatch(form, key.type, re.DOTALL))
    return found or key.type


def _stored(value: str, key: SourceColumn) -> str:
    return f"{value}::{stored_type(key)}"


def _struct(fields: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {value}" for name, value in fields.items()) + "}"
