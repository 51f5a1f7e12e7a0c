"""The plan of a method that takes `index :=`: its rows come from the index, in cell order."""

from dbclust.engines.common.source_text import is_query
from dbclust.engines.duckdb.grid.building import fingerprint, refuse_categories
from dbclust.engines.duckdb.grid.description import ROW, Description, StoredIndex, read_index
from dbclust.engines.duckdb.planning.inputs import feature_sql
from dbclust.engines.duckdb.planning.planner import relation_name
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, SourceColumn, alias
from dbclust.functions.declarations import LINEAR_SCALES
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


def feeding_steps(request: Request) -> str:
    """CTEs after `numbered`, of which the last is `fed`."""
    call, selection = request.call, request.selection
    name, eps = call["index"], call["eps"]
    refuse_categories(selection.features)
    if (
        call.imputes
        or call["column_weights"]
        or call.scale not in LINEAR_SCALES
        or call.metric.scales_by_range
    ):
        raise ArgumentError(
            "a grid index holds rows as they are, or scaled linearly, so it cannot serve missing, column_weights, "
            "scale := 'auto' or gower. Leave index out: it changes no label."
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

    auxiliaries = dict(selection.auxiliaries)
    place = auxiliaries.pop("index").column
    weight = [auxiliaries["weight"].column] if "weight" in auxiliaries else []
    described = list(dict.fromkeys([*selection.features, *weight, *selection.partition]))
    needed = list(dict.fromkeys([*described, *(auxiliary.column for auxiliary in auxiliaries.values())]))
    return render(
        "grid_feed",
        index=relation_name("index"),
        keeping="MATERIALIZED" if is_query(name) else "NOT MATERIALIZED",
        aliases=", ".join(map(alias, index.schema.columns)),
        stored_columns=", ".join(f"{_as_in_source(index, column)} AS {alias(column)}" for column in needed),
        stored_row=alias(index.own(ROW)),
        stored_fingerprint=alias(index.fingerprint),
        fingerprint=fingerprint(request),
        described=", ".join(_hashable(request, column) for column in described),
        needed=", ".join(_hashable(request, column) for column in needed),
        columns=", ".join(map(alias, needed)),
        place=alias(place),
        stale=literal(f"{call.function.name}: {show(name)} no longer matches the source's rows. {advice}"),
        damaged=literal(f"{call.function.name}: {show(name)} is damaged: its rows have changed. {advice}"),
    )


def _differences(built: Description, wanted: Description) -> list[str]:
    def meaning(option: str, description: Description) -> object:
        value = description.options[option]
        return {name.lower() for name in value} if option == "partition_by" else str(value).lower()

    return [option for option in wanted.options if meaning(option, built) != meaning(option, wanted)]


def _as_in_source(index: StoredIndex, column: SourceColumn) -> str:
    """A file may have changed the type. A column of times may be newer than the index."""
    stored = index.get(column.name)
    value = "NULL" if stored is None else f"stored.{alias(stored)}"
    if stored is not None and (stored.type == column.type or stored.kind == column.kind == "point"):
        return value
    return f"TRY_CAST({value} AS {'VARCHAR' if column.kind == 'text' else column.type})"


def _hashable(request: Request, column: SourceColumn) -> str:
    if column.kind in CATEGORIES:
        return f"encode({alias(column)}::VARCHAR)"  # whatever its collation
    if column.kind == "point" and column in request.selection.features:
        return feature_sql(request.call.function.name, column, request.call.metric)
    return alias(column)
