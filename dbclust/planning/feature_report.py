"""The plan of `cluster_features`."""

from dbclust.planning.inputs import alias
from dbclust.planning.steps import answer_steps
from dbclust.planning.templates import literal, render
from dbclust.request import Request


def plan(request: Request) -> str:
    columns = request.schemas["source"].columns
    return render(
        "cluster_features",
        steps=answer_steps(request),
        columns=", ".join(map(literal, described_columns(request))),
        value_counts=", ".join(f"count({alias(column)})" for column in columns),
    )


def described_columns(request: Request) -> list[tuple[int, str, str, bool, str]]:
    """Each column's place, name and type, whether it is a feature, and why, as far as names and types tell."""
    selection, columns = request.selection, request.schemas["source"].columns
    why_used = "numeric" if selection.by_default else "named by columns"
    reasons = dict(selection.left_out) | {d.column: d.message for d in selection.doubts if d.column}
    return [(c.position, c.name, c.type, c in selection.features, reasons.get(c, why_used)) for c in columns]
