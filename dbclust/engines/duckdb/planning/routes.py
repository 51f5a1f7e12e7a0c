"""The quicker ways in and out, for a table that is sure to fit in memory. Any other streams, and joins its labels."""

from dbclust import runtime
from dbclust.engines.duckdb.settings import memory_budget
from dbclust.execution.out_of_core import sizes
from dbclust.execution.request import Request
from dbclust.features.rows import held_width
from dbclust.features.schema import CATEGORIES, NUMBERS
from dbclust.functions.declarations import FunctionKind

# A list is copied three times on its way, which for so many values takes under 200 MB.
MOST_VALUES = 1 << 23
# Each row may bring a feature for a text column, and text of any length.
_MOST_WITH_TEXT = 1 << 10
_KINDS = (FunctionKind.LABELS, FunctionKind.REPORT, FunctionKind.MODEL, FunctionKind.PREDICTION)

# DuckDB gives a thread a row group of 122,880 rows at a time.
LEAST_PULLED = 200_000
# Asking for a batch's labels takes as long as writing about so many columns of numbers on one thread, less on two.
_LEAST_COLUMNS = 12
_NUMBERS_A_TEXT = 4


def most_gathered(request: Request) -> int:
    """How many rows may go to Python in one list: see `sql/gathered.sql`."""
    most_rows = _sure_to_fit(request)
    return most_rows and min(most_rows, MOST_VALUES // (_most_values(request) + 1))


def suits_pulling(request: Request, count: int) -> bool:
    """Whether a table of so many rows takes `sql/pulled.sql`.

    Its order holds only where DuckDB keeps its threads' batches in order.
    """
    settings, source = request.settings, request.schemas["source"]
    columns = sum(
        1 if column.kind in (*NUMBERS, "time", "enum") else _NUMBERS_A_TEXT for column in source.columns
    )
    return (
        request.call.function.kind is FunctionKind.LABELS
        and settings["threads"] > 1
        and settings["preserve_insertion_order"]
        and settings["has_rowid"]
        and source.get("rowid") is None
        and columns >= _LEAST_COLUMNS
        and LEAST_PULLED <= count <= _sure_to_fit(request)
    )


def _sure_to_fit(request: Request) -> int:
    """So many rows fit the memory budget with room to spare, whatever their values."""
    function = request.call.function
    if function.kind not in _KINDS or "pairs" in request.schemas:
        return 0
    if function.kind is FunctionKind.PREDICTION and any(output.longest for output in function.outputs):
        return 0  # a list for each row may take far more room than the features
    kinds = [column.kind for column in request.selection.features]
    if "vector" in kinds:
        return 0
    texts = sum(kind in CATEGORIES for kind in kinds)
    width = held_width(request.call, _most_values(request) + texts * _MOST_WITH_TEXT)
    with runtime.running(runtime.Job(memory_budget=memory_budget(request))):
        most_rows = sizes.for_width(width).most_rows // 4
    return min(most_rows, _MOST_WITH_TEXT) if texts else most_rows


def _most_values(request: Request) -> int:
    """That a row sends beside its number."""
    selection = request.selection
    features = sum(3 if column.kind == "point" else 1 for column in selection.features)
    return features + len(selection.auxiliaries) + bool(selection.partition)
