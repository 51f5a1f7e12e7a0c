"""The plans of `cluster_profile`, `cluster_rules` and `cluster_terms`."""

from dbclust.engines.common import refusals, terms
from dbclust.engines.duckdb.planning.inputs import answer_udf
from dbclust.engines.duckdb.planning.reports import select_list
from dbclust.engines.duckdb.planning.steps import numbered_step
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.request import Request
from dbclust.features.schema import CATEGORIES, NUMBERS, SourceColumn, alias
from dbclust.reports.explaining.columns import (
    ColumnRole,
    Described,
    cluster_keys,
    counted_rows,
    described_columns,
)
from dbclust.runtime.errors import DataError


def plan(request: Request) -> str:
    texts = [column for column, _ in described_columns(request) if column.kind == "text"]
    return render(
        "explanation",
        **_labelled_rows(request),
        request=literal(request.text),
        collated=f"[{', '.join(map(_position_if_collated, texts))}]",
        inputs=", ".join([_weight(request), *map(_sent, described_columns(request))]),
        udf=answer_udf(request.call.function),
    )


def plan_terms(request: Request) -> str:
    weight = _weight(request)
    if request.call["weight"]:
        refusal = DataError(f"{request.call.function.name}: {terms.negative_weight(request)}")
        is_negative = f"{weight} < 0 AND isfinite({weight})"
        weight = f"CASE WHEN {is_negative} THEN error({literal(refusals.as_text(refusal))}) ELSE {weight} END"
    return render(
        "term_report",
        **_labelled_rows(request),
        weight=weight,
        text=alias(terms.text_column(request)),
        steps=terms.term_steps(request, terms.DUCKDB),
    )


def _labelled_rows(request: Request) -> dict[str, str]:
    """The steps `numbered` and `clusters`, the condition that joins them, and the result's columns."""
    *partition, label = cluster_keys(request)
    keys = dict.fromkeys(map(alias, [*partition, label]))
    may_be_noise = label.kind in NUMBERS + CATEGORIES
    clusters = render(
        "clusters",
        keys=", ".join(keys),
        counted=counted_rows(request),
        cluster_order=", ".join(f"{key} ASC NULLS LAST" for key in keys),
        group_order="ORDER BY " * bool(partition)
        + ", ".join(f"{alias(key)} ASC NULLS LAST" for key in partition),
        is_noise=f"(TRY_CAST({alias(label)}::VARCHAR AS DOUBLE) = -1)" if may_be_noise else "false",
    )
    return {
        "numbered": numbered_step(request),
        "clusters": clusters,
        "same_keys": " AND ".join(f"numbered.{key} IS NOT DISTINCT FROM clusters.{key}" for key in keys),
        "columns": select_list(request),
    }


def _weight(request: Request) -> str:
    weight = request.selection.auxiliaries.get("weight")
    return f"numbered.{alias(weight.column)}::DOUBLE" if weight else "1::DOUBLE"


def _position_if_collated(column: SourceColumn) -> str:
    return render("collated", column=alias(column), position=column.position)


def _sent(described: Described) -> str:
    """See `ColumnRole`."""
    name, type_ = f"numbered.{alias(described.column)}", described.column.type
    if described.role is ColumnRole.CATEGORY:
        return f"{name}::VARCHAR"
    if described.role is ColumnRole.OPAQUE:
        return f"CASE WHEN {name} IS NOT NULL THEN 0::DOUBLE END"
    if described.role is not ColumnRole.TIME:
        return name if described.is_sent_exactly else f"{name}::DOUBLE"
    microseconds = f"epoch_us({name})::DOUBLE"
    if type_ in ("TIME", "INTERVAL"):
        return microseconds
    if type_ == "TIMESTAMP_NS":  # half a microsecond stands for any part of one
        nanoseconds = f"epoch_ns({name})"
        microseconds = f"{nanoseconds} // 1000 + sign({nanoseconds} % 1000) * 0.5::DOUBLE"
    endless = f"WHEN {name} = 'infinity' THEN 'inf'::DOUBLE WHEN {name} = '-infinity' THEN '-inf'::DOUBLE"
    return f"CASE {endless} ELSE {microseconds} END"
