"""`grid_index`. Python checks the features and fits their transforms; SQL finds the cells and sorts the rows."""

from collections.abc import Sequence

from dbclust.engines.duckdb.grid import vectors
from dbclust.engines.duckdb.grid.cells import cell, cell_side
from dbclust.engines.duckdb.grid.description import KEYS, ROW, SCALING, Description
from dbclust.engines.duckdb.grid.embedding import embed
from dbclust.engines.duckdb.planning.steps import answer_steps
from dbclust.engines.duckdb.templates import identifier, render
from dbclust.execution.request import Request
from dbclust.features.names import kept_names
from dbclust.features.schema import CATEGORIES, SourceColumn, alias
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# Their text is the same in any session and in any release.
_KINDS_WITH_FIXED_TEXT = ("text", "enum", "integer", "boolean")


def plan(request: Request) -> str:
    call, selection, source = request.call, request.selection, request.schemas["source"].columns
    refuse_categories(selection.features)
    names = kept_names([column.name for column in source], [ROW, *KEYS, SCALING])
    renamed = {column.name: name for column, name in zip(source, names, strict=True) if name != column.name}
    built, relation = Description.of(call, selection, call["eps"], renamed), "numbered"
    if built.fitted_fields:
        relation = f"(FROM numbered LEFT JOIN scalings ON {same_group(selection.partition)})"
    raw = vectors.raw_vector(request, selection.features, call.metric, with_gaps=built.imputes)
    relation, embedded = embed(relation, raw, built, "row")
    axes = [embedded[axis + 1] for axis in range(vectors.axis_count(selection.features, call.metric))]
    side = cell_side(call.metric, call["eps"])
    keys = [f"CASE WHEN isfinite({axis}) THEN {cell(axis, side)} END" for axis in axes]

    own = {ROW: "row_no", **dict(zip(KEYS, keys, strict=False))}
    if built.fitted_fields:
        fields = ", ".join(f"{identifier(field)}: scaling.{field}" for field in built.fitted_fields)
        own[SCALING] = f"CASE WHEN row_no = group_row THEN {{{fields}}} END"
    own[built.column_name()] = "fingerprint"
    # The columns of an index that this one was built on must give way.
    kept = [(name, alias(c)) for c, name in zip(source, names, strict=True) if name not in own]
    return render(
        "grid_index",
        steps=answer_steps(request),
        fingerprint=fingerprint(request, "numbered"),
        group_keys=group_keys(selection.partition),
        columns=", ".join(f"{value} AS {identifier(name)}" for name, value in [*kept, *own.items()]),
        embedded=relation,
        ordering=", ".join(
            f"{key} ASC NULLS LAST" for key in [*map(alias, selection.partition), *keys[:-1], axes[-1]]
        ),
    )


def refuse_categories(features: Sequence[SourceColumn]) -> None:
    for column in features:
        if column.kind in CATEGORIES:
            raise ArgumentError(
                f"{show(column.name)} is text, which has no place on a grid. Name it in partition_by instead, "
                "or work without an index."
            )


def group_keys(partition: Sequence[SourceColumn]) -> str:
    return "".join(f"{alias(column)} AS key{column.position}, " for column in partition)


def same_group(partition: Sequence[SourceColumn]) -> str:
    return " AND ".join(f"{alias(c)} IS NOT DISTINCT FROM key{c.position}" for c in partition) or "true"


def fingerprint(request: Request, rows: str) -> str:
    """A query over `rows`, which have the columns of `numbered`. What it computes is part of the stored format."""
    selection = request.selection
    bits = (
        vectors.raw_vector(request, selection.features, request.call.metric).map(_mixed).fold("xor({}, {})")
    )
    if weight := selection.auxiliaries.get("weight"):
        bits = f"xor(coalesce({bits}, 0), {_mixed(f'{alias(weight.column)}::DOUBLE', 0)})"
    named = [column for column in selection.partition if column.kind in _KINDS_WITH_FIXED_TEXT]
    return render(
        "fingerprint",
        rows=rows,
        bits=bits,
        names="".join(f", hex(min(encode({alias(column)}::VARCHAR)))" for column in named),
        grouping=", ".join(map(alias, selection.partition)) or "()",
    )


def _mixed(value: str, place: vectors.Place) -> str:
    """Each half of a float's bits, times an odd number that depends on the place. NULL and NaN count as infinity."""
    bits = f"least({value}, 'inf'::DOUBLE)::BIT::UBIGINT"
    upper, lower = (f"({factor} + 2 * {place}::BIGINT)::UBIGINT" for factor in (2654435761, 2246822519))
    return f"xor(({bits} >> 32) * {upper}, ({bits} & 4294967295::UBIGINT) * {lower})"
