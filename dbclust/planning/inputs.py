"""Source columns as SQL expressions in the form that the UDFs take, and the way back for their values."""

from collections.abc import Sequence

from dbclust.call import show
from dbclust.declarations import Method, Output
from dbclust.features.choice import SideColumn
from dbclust.features.schema import CATEGORIES, NUMBERS, SEQUENCES, SourceColumn
from dbclust.planning.templates import literal, render
from dbclust.request import Request

_SMALL_INTEGERS = ("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT", "INTEGER", "UINTEGER")
# Types whose every value is a DOUBLE too, so that they can be ordered as they are.
EXACT_AS_DOUBLE = (*_SMALL_INTEGERS, "FLOAT", "DOUBLE")
_EXACT_AS_BIGINT = (*_SMALL_INTEGERS, "BIGINT", "BOOLEAN")

# A struct costs DuckDB nothing to build and Python a copy for each field; a list is the other way round.
_MOST_IN_A_STRUCT = 4


def alias(column: SourceColumn) -> str:
    """Inside a plan, source columns go by position, so that no name of the user's meets one of ours."""
    return f"c{column.position}"


def udf_inputs(request: Request) -> tuple[list[str], str]:
    """The columns of a `RowCollector`'s batch as expressions over `numbered`, and the joins that they need."""
    selection = request.selection
    inputs = [_part(request, part) for part in selection.parts]
    joins = []
    for option, side in selection.sides.items():
        if (expression := _side(side)) is None:
            expression = f"{option}_codes.code::DOUBLE"
            joins.append(_join_codes(f"{option}_codes", [side.column], _code(side)))
        inputs.append(expression)
    if key := _own_group_code(request):
        inputs.append(key)
    elif selection.partition:
        inputs.append("group_codes.code")
        joins.append(_join_codes("group_codes", selection.partition, "min(row_no)"))
    return inputs, "\n".join(joins)


def _own_group_code(request: Request) -> str | None:
    """A lone whole-number key can be its group's code, unless the plan must find the group's row by it."""
    partition = request.selection.partition
    if len(partition) != 1 or not isinstance(request.call.function, Method) or "init" in request.schemas:
        return None
    column, name = partition[0], alias(partition[0])
    if column.kind == "enum":
        return f"coalesce(enum_code({name})::BIGINT, -1)"
    return render("own_code", key=name) if column.type in _EXACT_AS_BIGINT else None


def output_value(output: Output, value: str) -> str:
    """A UDF's value for a declared column, as the user sees it."""
    if not output.choices:
        return value
    words = ", ".join(map(literal, output.choices))
    return f"([{words}]::ENUM({words})[])[{value} + 1]"


def feature_sql(function: str, column: SourceColumn, metric: str) -> str:
    """A feature's value: text, a list of floats, or a DOUBLE."""
    name = alias(column)
    if column.kind in CATEGORIES:
        return f"{name}::VARCHAR"
    if column.kind == "vector":
        return name if column.type.startswith(("FLOAT", "DOUBLE")) else f"{name}::DOUBLE[]"
    if column.kind == "point":
        x, y, z = (f"vertex_extract({name}, '{axis}')" for axis in "xyz")
        flat = f"CASE WHEN {z} IS NULL THEN [{x}, {y}] ELSE [{x}, {y}, {z}] END"
        message = (
            f"{function}: {show(column.name)} holds a geometry that is not a point. "
            "Take its centroid, or keep only the points, in a query as the source."
        )
        coordinates = f"[{y}, {x}]" if metric == "haversine" else flat
        return render("point", geometry=name, x=x, coordinates=coordinates, message=literal(message))
    return f"epoch({name})" if column.kind == "time" else f"{name}::DOUBLE"


def _part(request: Request, part: Sequence[SourceColumn]) -> str:
    values = [feature_sql(request.call.function.name, column, request.call.metric) for column in part]
    if part[0].kind in CATEGORIES + SEQUENCES:
        return values[0]
    if len(part) > _MOST_IN_A_STRUCT:
        return f"[{', '.join(values)}]"
    return "{" + ", ".join(f"{alias(c)}: {value}" for c, value in zip(part, values, strict=True)) + "}"


def _side(side: SideColumn) -> str | None:
    """None where only SQL can compare the values, so that they must go as codes."""
    column, name = side.column, alias(side.column)
    if side.reading == "time" and column.kind == "time":
        return f"epoch_us({name})::DOUBLE"
    if side.reading in ("number", "time") or column.type in EXACT_AS_DOUBLE:
        return f"{name}::DOUBLE"
    return None


def _code(side: SideColumn) -> str:
    """A value's rank from 1. Among labels, -1 stays what it is, since it means noise."""
    name = alias(side.column)
    may_be_noise = side.reading == "category" and side.column.kind in NUMBERS + CATEGORIES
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
