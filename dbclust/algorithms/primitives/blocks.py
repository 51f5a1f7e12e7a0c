"""What a method sees of a table that does not fit in memory, and how it says to label the rows."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points

Records = NDArray[Any]  # structured


class Block(NamedTuple):
    """Some usable rows of one large group, though perhaps none with weight. In memory, all rows of all groups.

    raw: the points in the user's units.
    auxiliaries: by option, a value for each point.
    rows: the points' numbers in the table, for a large group.
    """

    points: Points
    raw: Floats
    auxiliaries: Mapping[str, Floats]
    rows: Ints

    def tie_breakers(self) -> Floats:
        """What makes one member smaller than another. Two stops at one place can differ only in their times."""
        return np.column_stack([self.raw, *self.auxiliaries.values()]) if self.auxiliaries else self.raw


class Group(NamedTuple):
    """A group too large for memory, or a whole table.

    count: its usable rows, which have some weight.
    metric and width: those of its blocks' points.
    spare_share: the share of them that may stay in memory between passes, beside that of other groups.
    raw_width: that of its blocks' `raw`, or 0 if those are the points themselves.
    """

    count: int  # type: ignore[assignment]
    metric: int
    width: int
    spare_share: float
    raw_width: int = 0


class ByBlock(NamedTuple):
    """A row's label needs no other row. Unless `numbered`, one more pass numbers the clusters by size."""

    label: Callable[[Block], Clustering]
    numbered: bool = False


class ByTile(NamedTuple):
    """A row's label needs the rows around it.

    route: a block's records, and the tile that each goes to, from 0 to under 2**20.
    work: from all of a tile's records, in any order: the rows that it owns, their labels within it, a summary,
        and None, or from an early tile, a few records for tiles that are not early, as from `route`.
    merge: from each tile's summary, the final number for each of its labels.
    early: the tiles below this number are worked first.
    spans: (tiles, 2), if each tile's rows lie close together in the table: the first and last that it may need.
    at_once: how many of those tiles may be worked at the same time.
    """

    route: Callable[[Block], tuple[Ints, Records]]
    work: Callable[[int, Records], tuple[Ints, Clustering, Any, tuple[Ints, Records] | None]]
    merge: Callable[[dict[int, Any]], Mapping[int, Labels]]
    early: int = 0
    spans: Ints | None = None
    at_once: int = 1


def on_points(step: Callable[..., Any], *arguments: Any) -> Callable[[Block], Any]:
    """`step(block.points, *arguments)`, in a form that pickles."""
    return partial(_call_on_points, step, arguments)


def _call_on_points(step: Callable[..., Any], arguments: tuple[Any, ...], block: Block) -> Any:
    return step(block.points, *arguments)
