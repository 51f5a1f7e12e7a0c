"""What DuckDB's settings allow a call."""

from dbclust.execution.request import Request

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")


def memory_budget(request: Request) -> int:
    """Half of `memory_limit`: DuckDB needs room too, and does not count what we hold."""
    amount, unit = request.settings["memory_limit"].split()
    return int(float(amount) * 1024 ** _UNITS.index(unit)) // 2
