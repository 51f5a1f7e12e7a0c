"""Which tables go to Python in one piece, by `sql/gathered.sql`."""

from dbclust import runtime
from dbclust.engines.duckdb.settings import memory_budget
from dbclust.execution.out_of_core import sizes
from dbclust.execution.request import Request
from dbclust.features.rows import held_width
from dbclust.features.schema import CATEGORIES, SourceColumn
from dbclust.functions.declarations import FunctionKind

# A list is copied three times on its way, which for so many values takes under 200 MB.
MOST_VALUES = 1 << 23
_KINDS = (FunctionKind.LABELS, FunctionKind.REPORT, FunctionKind.MODEL, FunctionKind.PREDICTION)


def can_gather(request: Request, count: int) -> bool:
    """Whether so many rows are few, and fit the memory budget with room to spare whatever their values."""
    function = request.call.function
    if function.kind not in _KINDS or "pairs" in request.schemas:
        return False
    if function.kind is FunctionKind.PREDICTION and any(output.longest for output in function.outputs):
        return False  # a list for each row may take far more room than the features
    selection = request.selection
    if any(column.kind == "vector" for column in selection.features):
        return False
    width = sum(_most_features(column, count) for column in selection.features)
    width += len(selection.auxiliaries) + bool(selection.partition)
    with runtime.running(runtime.Job(memory_budget=memory_budget(request))):
        most_rows = sizes.for_width(held_width(request.call, width)).most_rows
    return count * (width + 1) <= MOST_VALUES and 4 * count <= most_rows


def _most_features(column: SourceColumn, count: int) -> int:
    if column.kind in CATEGORIES:
        return count + 1
    return 3 if column.kind == "point" else 1
