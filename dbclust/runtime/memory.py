"""The memory budget: what work needs, and the refusal when that is too much."""

from dbclust.runtime.errors import TooLargeError
from dbclust.runtime.jobs import current_job

ROW_BYTES = 64

# The values, a method's reordered copy of them, and room to work.
COPIES = 3
# Wide rows that are prepared in place, and a method that copies them at most once.
LEAST_COPIES = 2


def working_bytes(count: int, width: int, copies: int = COPIES) -> int:
    """About what clustering so many rows in one block takes."""
    return count * (8 * width * copies + ROW_BYTES)


def bytes_in(summary: object) -> int:
    """Of an array, or of the arrays in nested tuples, lists and dicts."""
    if isinstance(summary, dict):
        return bytes_in(list(summary.values()))
    if isinstance(summary, tuple | list):
        return sum(map(bytes_in, summary))
    return getattr(summary, "nbytes", 0)


def require_memory(need: int, work: str, way_out: str) -> None:
    """Refuse `work`, before it starts, if its `need` in bytes is over the budget."""
    if need > current_job().memory_budget:
        raise over_budget(need, work, way_out)


def over_budget(need: int, work: str, way_out: str) -> TooLargeError:
    budget = format_bytes(current_job().memory_budget)
    return TooLargeError(
        f"{work} needs about {format_bytes(need)}, and the memory budget is {budget} "
        f"(half of memory_limit). Raise memory_limit, or {way_out}."
    )


def format_bytes(size: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.0f} PB"
