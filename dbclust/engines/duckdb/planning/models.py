"""The plans of `cluster_model` and `cluster_predict`."""

from dbclust.engines.duckdb.planning.inputs import is_gathered, prediction_udf, row_struct, udf_inputs
from dbclust.engines.duckdb.planning.labels import labelled_rows, result_columns
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.planning.steps import answer_steps, numbered_step
from dbclust.engines.duckdb.templates import identifier, literal, render, struct_of
from dbclust.execution.request import Request
from dbclust.features.schema import Schema, SourceColumn, alias
from dbclust.models.key_types import key_casts, stored_type
from dbclust.models.signature import FORMAT_VERSION, LIST, NUMBER, Signature, signature_in, users_columns

_VARIANTS_OF_E_ACUTE = "(chr(201), 'e', 'e' || chr(769))"
_FIRST_FIT = dict.fromkeys(("old", "kept", "own_columns", "own_join"), "")
_SAME_CLUSTER = "old_rows.old_group = fitted.__dbclust_old_group AND old_rows.stored.cluster = fitted.cluster"


def plan_model(request: Request) -> str:
    signature, partition = Signature.of(request.call, request.selection), request.selection.partition
    key_names = [identifier(name) for name in signature.key_columns]
    keys = (_stored(f"group_row.{alias(column)}", column) for column in partition)
    picks = {NUMBER: "numbers[{}][1]", LIST: "numbers[{}]"}
    center = {
        name: "answer.center." + picks.get(form, "words[{}]").format(place)
        for place, (name, form) in enumerate(signature.features.items(), 1)
    }
    fields = {
        field: struct_of(dict.fromkeys(names, "true")) for field, names in signature.as_struct().items()
    }
    summed = {
        name: "NULL" if name == "checksum" else f"fitted.{identifier(name)}" for name in signature.columns
    }
    return render(
        "model",
        steps=answer_steps(request),
        keys="".join(f"{key} AS {name}, " for key, name in zip(keys, key_names, strict=True)),
        center=struct_of(center),
        signature=struct_of(fields),
        joins="JOIN numbered AS group_row ON group_row.row_no = answer.group_row" if partition else "",
        **(_refit(request, signature, struct_of(fields)) if "init" in request.schemas else _FIRST_FIT),
        row=struct_of(summed),
        ordering=", ".join(f"fitted.{name} ASC NULLS LAST" for name in (*key_names, "cluster")),
    )


def _refit(request: Request, signature: Signature, signature_sql: str) -> dict[str, str]:
    """The pieces of `sql/model.sql` that read the old model."""
    model = request.schemas["init"]
    keys = (f"stored.{identifier(name)}" if model.get(name) else "NULL" for name in signature.key_columns)
    own = users_columns(model, signature)
    values = (
        struct_of({alias(column): f"model.{identifier(column.name)}" for column in own}) if own else "NULL"
    )
    old = {"row": model_row(model), "model": relation_name("init"), "request": literal(request.text)}
    kept = {"keys": "".join(f"{key}, " for key in keys), "signature": signature_sql}
    return {
        "old": render("old_model", own=values, **old),
        "kept": render("kept_groups", version=FORMAT_VERSION, **kept),
        "own_columns": "".join(f", old_rows.own.{alias(c)} AS {identifier(name)}" for c, name in own.items()),
        "own_join": f"LEFT JOIN old_rows ON {_SAME_CLUSTER}" if own else "",
    }


def plan_prediction(request: Request) -> str:
    if is_gathered(request):
        return labelled_rows(request, _gathered_prediction)
    return prediction_sql(request, result_columns(request))


def prediction_sql(request: Request, columns: str) -> str:
    return render(
        "predict",
        udf=prediction_udf(request.call.function.outputs),
        loaded=_loaded(request),
        source=relation_name("source"),
        aliases=", ".join(map(alias, request.schemas["source"].columns)),
        inputs=", ".join(_predictor_inputs(request)),
        columns=columns,
    )


def _gathered_prediction(request: Request, first_number: str) -> str:
    return render(
        "predict_gathered",
        numbered=numbered_step(request),
        loaded=_loaded(request),
        udf=prediction_udf(request.call.function.outputs, is_gathered=True),
        first_number=first_number,
        row=row_struct(["row_no", *_predictor_inputs(request)]),
    )


def _loaded(request: Request) -> str:
    row = model_row(request.schemas["model"])
    return render("loaded", request=literal(request.text), model=relation_name("model"), row=row)


def _predictor_inputs(request: Request) -> list[str]:
    return [
        *udf_inputs(request, is_gathered(request))[0],
        *source_keys(request.schemas["source"], request.schemas["model"]),
    ]


def request_with_starts(request: Request) -> str:
    """For `init := 'model'`: an expression over `numbered` for the request with the model's centres in it."""
    model, partition = request.schemas["init"], request.selection.partition
    keys = source_keys(request.schemas["source"], model)
    fields = {"code": "code"} | {f"key{place}": key for place, key in enumerate(keys)}
    groups = (
        render("group_keys", group=struct_of(fields), keys=", ".join(map(alias, partition)))
        if keys
        else "NULL"
    )
    pieces = {"row": model_row(model), "model": relation_name("init"), "groups": groups}
    return render("starts", request=literal(request.text), **pieces)


def model_row(model: Schema) -> str:
    """A struct of the format's columns, from a relation called `model`."""
    signature = signature_in(model)
    row = {name: f"model.{identifier(name)}" for name in signature.columns}
    return struct_of(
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


def _stored(value: str, key: SourceColumn) -> str:
    return f"{value}::{stored_type(key)}"
