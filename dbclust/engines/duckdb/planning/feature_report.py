"""The plan of `cluster_features`."""

from dbclust.engines.duckdb.planning.steps import answer_steps
from dbclust.engines.duckdb.templates import literal, render
from dbclust.execution.request import Request
from dbclust.execution.result_columns import described_columns
from dbclust.features.schema import alias


def plan(request: Request) -> str:
    columns = request.schemas["source"].columns
    return render(
        "cluster_features",
        steps=answer_steps(request),
        columns=", ".join(map(literal, described_columns(request))),
        value_counts=", ".join(f"count({alias(column)})" for column in columns),
    )
