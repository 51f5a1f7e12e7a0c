"""What was measured, as Markdown tables."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

COLUMNS = (
    "workload",
    "table",
    "ours, s",
    "our fit, s",
    "fastest peer",
    "its s",
    "ratio",
    "fit ratio",
    "goal",
    "serial: whole; fit",
    "peak MB",
    "notes",
)


class Result(NamedTuple):
    workload: str
    table: str
    goal: float
    peak_bytes: int
    passed: bool
    notes: str
    serial_shares: list[float]
    whole: float
    fit: float
    peer: str = ""
    peer_whole: float = math.nan
    peer_fit: float = math.nan

    def ratio(self) -> str:
        """In bold where it is short of the goal."""
        if not self.peer:
            return ""
        ratio = self.peer_whole / self.whole
        text = f"{ratio:.1f}×" if ratio < 100 else f"{ratio:.0f}×"
        return text if ratio >= self.goal else f"**{text}**"

    def row(self) -> str:
        ours = [f"`{self.workload}`", self.table, f"{self.whole:.3g}", f"{self.fit:.3g}"]
        theirs = [self.peer, f"{self.peer_whole:.3g}", self.ratio(), f"{self.peer_fit / self.fit:.1f}×"]
        shares = "; ".join(f"{share:.0%}" for share in self.serial_shares)
        rest = [f"{self.goal:g}×", shares, f"{self.peak_bytes / 1e6:.0f}", self.notes]
        return table_row(ours + (theirs if self.peer else [""] * 4) + rest)


def table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_head(columns: Sequence[str]) -> str:
    return table_row(columns) + "\n" + "|---" * len(columns) + "|"


def ratios_by_shape(results: Mapping[str, Sequence[Result]]) -> str:
    """A cell is empty where the workload does not run on the shape."""
    ratios = [{result.workload: result.ratio() for result in own} for own in results.values()]
    goals = {result.workload: result.goal for own in results.values() for result in own}
    rows = [
        table_row([f"`{name}`", f"{goal:g}×", *(own.get(name, "") for own in ratios)])
        for name, goal in goals.items()
    ]
    return "\n".join([table_head(["workload", "goal", *results]), *rows])
