"""`index :=`: the call is refused unless the index was built as it asks, from the rows that its source has now."""

from dbclust.engines.duckdb.grid.building import fingerprint, refuse_categories
from dbclust.engines.duckdb.grid.description import Description, StoredIndex, read_index
from dbclust.engines.duckdb.planning.inputs import feature_sql
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, SourceColumn, alias
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


def checking_steps(request: Request) -> str:
    """CTEs after `numbered`, of which the last is `checked`."""
    call, selection = request.call, request.selection
    name, eps = call["index"], call["eps"]
    refuse_categories(selection.features)
    if call.metric.scales_by_range:
        raise ArgumentError(
            f"a grid index cannot serve {call.metric.name}. Leave index out: it changes no label."
        )
    wanted = Description.of(call, selection, eps if isinstance(eps, float) else 1.0, {})
    index = read_index(name, request.schemas["index"], wanted)
    built = index.description
    if not isinstance(eps, float) or not _differences(built, wanted):
        wanted = wanted._replace(eps=built.eps)
    # `label` and `cluster` wrap the user's table, which the advice should name.
    if "__dbclust_" in wanted.source:
        wanted = wanted._replace(source=built.source)
    advice = wanted.rebuilding(name)
    for option in _differences(built, wanted):
        raise ArgumentError(
            f"{show(name)} was built with {option} := {show(built.options[option])}, but this call has "
            f"{option} := {show(wanted.options[option])}. {advice}"
        )

    weight = [selection.auxiliaries["weight"].column] if "weight" in selection.auxiliaries else []
    described = list(dict.fromkeys([*selection.features, *weight, *selection.partition]))
    return render(
        "grid_check",
        index=relation_name("index"),
        aliases=", ".join(map(alias, index.schema.columns)),
        stored_columns=", ".join(f"{_as_in_source(index, c)} AS {alias(c)}" for c in described),
        stored_fingerprint=alias(index.fingerprint),
        fingerprint=fingerprint(request, "numbered CROSS JOIN mismatch"),
        described=", ".join(_hashable(request, column) for column in described),
        stale=literal(f"{call.function.name}: {show(name)} no longer matches the source's rows. {advice}"),
        damaged=literal(f"{call.function.name}: {show(name)} is damaged: its rows have changed. {advice}"),
    )


def _differences(built: Description, wanted: Description) -> list[str]:
    def meaning(option: str, description: Description) -> object:
        value = description.options[option]
        return {name.lower() for name in value} if option == "partition_by" else str(value).lower()

    return [option for option in wanted.options if meaning(option, built) != meaning(option, wanted)]


def _as_in_source(index: StoredIndex, column: SourceColumn) -> str:
    """A file may have changed the type."""
    stored = index.column(column.name)
    value = f"stored.{alias(stored)}"
    if stored.type == column.type or stored.kind == column.kind == "point":
        return value
    return f"TRY_CAST({value} AS {'VARCHAR' if column.kind == 'text' else column.type})"


def _hashable(request: Request, column: SourceColumn) -> str:
    if column.kind in CATEGORIES:
        return f"encode({alias(column)}::VARCHAR)"  # whatever its collation
    if column.kind == "point" and column in request.selection.features:
        return feature_sql(request.call.function.name, column, request.call.metric)
    return alias(column)
