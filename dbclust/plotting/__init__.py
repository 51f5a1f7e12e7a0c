"""Pictures of results. Nothing here touches pyplot, so it is safe in servers and threads."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dbclust.engines.common.python_calls import as_keyword, own_errors, plain
from dbclust.runtime.errors import DbclustError
from dbclust.runtime.messages import speaking_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise DbclustError("drawing needs matplotlib. Install it with: pip install 'dbclust[plot]'")


def plot(
    result: Any,
    kind: str | None = None,
    *,
    ax: "Axes | None" = None,
    columns: str | Sequence[str] | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    partition_by: str | Sequence[str] | None = None,
    order_by: str | None = None,
    scale: str | None = None,
    metric: str | None = None,
    output: str | None = None,
    query: str | None = None,
    weight: str | None = None,
    text: str | None = None,
) -> "Figure":
    """Draw what suits a function's result, given as a DuckDB relation or a data frame.

    kind: scatter, reachability, decision_graph, segments, dendrogram, k, eps, sizes, profile, rules,
        topics, terms or drift. By default, the result's columns decide.
    ax: draw the main panel there, and not in a new figure.
    text: a column of text, by which a scatter's clusters are named.
    query: the SQL that made the rows. By default, the relation's own.

    The other options mean what they do in SQL. Those left out are read from the call in that query.
    """
    with own_errors(as_keyword), speaking_for("plot"):
        require_matplotlib()
        from dbclust.plotting.figures import draw
        from dbclust.plotting.results import read_result

        options = {
            "columns": columns,
            "include": include,
            "exclude": exclude,
            "partition_by": partition_by,
            "order_by": order_by,
            "scale": scale,
            "metric": metric,
            "output": output,
            "weight": weight,
            "text": text,
        }
        given = {name: plain(value) for name, value in options.items() if value is not None}
        with read_result(result, given, query) as rows:
            return draw(rows, kind, given, ax)
