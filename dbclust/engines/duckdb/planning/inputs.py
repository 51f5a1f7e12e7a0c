"""Source columns as SQL expressions in the form that the UDFs take, and the way back for their values."""

import re
from collections.abc import Sequence

import numpy as np

from dbclust.algorithms.distances.table import Metric
from dbclust.engines.common.geometry import coordinates_sql
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.answers import answer_types
from dbclust.execution.request import Request
from dbclust.features.choice import AuxiliaryColumn
from dbclust.features.rows import MISSING_TIME, sent_as
from dbclust.features.schema import (
    CATEGORIES,
    EXACT_AS_BIGINT,
    EXACT_AS_DOUBLE,
    NUMBERS,
    SEQUENCES,
    SourceColumn,
    alias,
)
from dbclust.functions.declarations import Function, Method, Output

# A struct costs DuckDB nothing to build and Python a copy for each field; a list is the other way round.
_MOST_IN_A_STRUCT = 4


def is_gathered(request: Request) -> bool:
    """Whether the planner has chosen `sql/gathered.sql`."""
    return bool(request.settings.get("is_gathered"))


def row_struct(values: Sequence[str]) -> str:
    """A batch's columns as one value, for `list()`."""
    return "{" + ", ".join(f"input{place}: {value}" for place, value in enumerate(values)) + "}"


def udf_inputs(request: Request, for_a_list: bool = False) -> tuple[list[str], str]:
    """The columns of a `RowCollector`'s batch as expressions over `numbered`, and the joins that they need."""
    selection = request.selection
    inputs = [_part(request, part, for_a_list) for part in selection.parts]
    joins = []
    for option, auxiliary in selection.auxiliaries.items():
        if (expression := _auxiliary(auxiliary)) is None:
            expression = f"{option}_codes.code::DOUBLE"
            joins.append(_join_codes(f"{option}_codes", [auxiliary.column], _code(auxiliary)))
        inputs.append(expression)
    groups, group_joins = group_input(request)
    return inputs + groups, "\n".join(joins + group_joins)


def group_input(request: Request) -> tuple[list[str], list[str]]:
    """The group's code, if there are groups, and any join that it needs."""
    if key := _own_group_code(request):
        return [key], []
    if partition := request.selection.partition:
        return ["group_codes.code"], [_join_codes("group_codes", partition, "min(row_no)")]
    return [], []


def _own_group_code(request: Request) -> str | None:
    """A lone whole-number key can be its group's code, unless the plan must find the group's row by it."""
    partition = request.selection.partition
    if len(partition) != 1 or not isinstance(request.call.function, Method) or "init" in request.schemas:
        return None
    column, name = partition[0], alias(partition[0])
    if column.kind == "enum":
        return f"coalesce(enum_code({name})::BIGINT, -1)"
    return render("own_code", key=name) if column.type in EXACT_AS_BIGINT else None


def answer_udf(function: Function) -> str:
    """A UDF has one return type, so there is one for each set of columns that a call may ask for."""
    return "_".join(
        ["_dbclust", function.name, *(o.name for o in function.on_request if o in function.outputs)]
    )


def pulling_udf(method: Function) -> str:
    """Likewise for `sql/pulled.sql`. Methods that add the same columns share one."""
    fields = "_".join(f"{name}_{type_}" for name, type_ in answer_types(method).items())
    return "_dbclust_pull_" + re.sub(r"\W", "_", fields.lower())


def prediction_udf(outputs: Sequence[Output], is_gathered: bool = False) -> str:
    """Likewise, one for each set of columns that a model may add."""
    return "_".join(
        ["_dbclust_predict_all" if is_gathered else "_dbclust_predict", *(output.name for output in outputs)]
    )


def output_value(output: Output, value: str) -> str:
    """A UDF's value for a declared column, as the user sees it."""
    if not output.choices:
        return value
    words = ", ".join(map(literal, output.choices))
    return f"([{words}]::ENUM({words})[])[{value} + 1]"


def feature_sql(function: str, column: SourceColumn, metric: Metric) -> str:
    """A feature's value: text, a list of floats, or a DOUBLE."""
    name = alias(column)
    if column.kind in CATEGORIES:
        return f"{name}::VARCHAR"
    if column.kind == "vector":
        return name if column.type.startswith(("FLOAT", "DOUBLE")) else f"{name}::DOUBLE[]"
    if column.kind == "point":
        return coordinates_sql(function, column, metric)
    return f"epoch({name})" if column.kind == "time" else f"{name}::DOUBLE"


def _part(request: Request, part: Sequence[SourceColumn], for_a_list: bool) -> str:
    values = [feature_sql(request.call.function.name, column, request.call.metric) for column in part]
    if part[0].kind in CATEGORIES + SEQUENCES:
        return values[0]
    if len(part) > _MOST_IN_A_STRUCT and not for_a_list:
        return f"[{', '.join(values)}]"
    return "{" + ", ".join(f"{alias(c)}: {value}" for c, value in zip(part, values, strict=True)) + "}"


def _auxiliary(auxiliary: AuxiliaryColumn) -> str | None:
    """None where only SQL can compare the values, so that they must go as codes."""
    column, name = auxiliary.column, alias(auxiliary.column)
    if sent_as(auxiliary) is np.int64:
        return f"coalesce({name}::BIGINT, '{MISSING_TIME}'::BIGINT)"
    if auxiliary.reading == "time" and column.kind == "time":
        return f"epoch_us({name})::DOUBLE"
    if auxiliary.reading in ("number", "time") or column.type in EXACT_AS_DOUBLE:
        return f"{name}::DOUBLE"
    return None


def _code(auxiliary: AuxiliaryColumn) -> str:
    """A value's rank from 1. Among labels, -1 stays what it is, since it means noise."""
    name = alias(auxiliary.column)
    may_be_noise = auxiliary.reading == "category" and auxiliary.column.kind in NUMBERS + CATEGORIES
    noise = f"WHEN TRY_CAST({name}::VARCHAR AS DOUBLE) = -1 THEN -1 " if may_be_noise else ""
    return f"CASE {noise}WHEN {name} IS NOT NULL THEN row_number() OVER (ORDER BY {name} ASC) END"


def _join_codes(name: str, keys: Sequence[SourceColumn], code: str) -> str:
    return render(
        "codes",
        name=name,
        code=code,
        keys=", ".join(f"{alias(key)} AS key{key.position}" for key in keys),
        grouping=", ".join(map(alias, keys)),
        same_keys=" AND ".join(f"{alias(key)} IS NOT DISTINCT FROM {name}.key{key.position}" for key in keys),
    )
