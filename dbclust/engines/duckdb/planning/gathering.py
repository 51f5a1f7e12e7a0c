"""Which tables go to Python in one list, and not as a stream."""

from dbclust import runtime
from dbclust.engines.duckdb.settings import memory_budget
from dbclust.execution.out_of_core import sizes
from dbclust.execution.request import Request
from dbclust.features.rows import held_width
from dbclust.features.schema import CATEGORIES
from dbclust.functions.declarations import FunctionKind

# A list is copied three times on its way, which for so many values takes under 200 MB.
MOST_VALUES = 1 << 23
# Each row may bring a feature for a text column, and text of any length.
_MOST_WITH_TEXT = 1 << 10
_KINDS = (FunctionKind.LABELS, FunctionKind.REPORT, FunctionKind.MODEL, FunctionKind.PREDICTION)


def most_gathered(request: Request) -> int:
    """So many rows are few enough, and fit the memory budget with room to spare whatever their values."""
    function = request.call.function
    if function.kind not in _KINDS or "pairs" in request.schemas:
        return 0
    if function.kind is FunctionKind.PREDICTION and any(output.longest for output in function.outputs):
        return 0  # a list for each row may take far more room than the features
    selection = request.selection
    kinds = [column.kind for column in selection.features]
    if "vector" in kinds:
        return 0
    texts = sum(kind in CATEGORIES for kind in kinds)
    width = len(kinds) + 2 * kinds.count("point") + len(selection.auxiliaries) + bool(selection.partition)
    with runtime.running(runtime.Job(memory_budget=memory_budget(request))):
        most_rows = sizes.for_width(held_width(request.call, width + texts * _MOST_WITH_TEXT)).most_rows
    return min(most_rows // 4, _MOST_WITH_TEXT if texts else MOST_VALUES // (width + 1))
