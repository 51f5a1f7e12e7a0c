"""What a method sees of a table that does not fit in memory, and how it says to label the rows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points

Records = NDArray[Any]  # structured


class Block(NamedTuple):
    """Some usable rows of one group: at least one, though perhaps none with weight.

    raw: the points in the user's units.
    auxiliaries: by option, a value for each point.
    rows: the points' numbers in the table.
    """

    points: Points
    raw: Floats
    auxiliaries: Mapping[str, Floats]
    rows: Ints


class Group(NamedTuple):
    """A group too large for memory, or a whole table.

    count: its usable rows, which have some weight.
    metric and width: those of its blocks' points.
    spare_share: the share of them that may stay in memory between passes, beside that of other groups.
    code: the one that its rows have, or 0 for a whole table.
    """

    count: int  # type: ignore[assignment]
    metric: int
    width: int
    spare_share: float
    encoding: Any
    space: Any
    code: int = 0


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
    """

    route: Callable[[Block], tuple[Ints, Records]]
    work: Callable[[int, Records], tuple[Ints, Clustering, Any, tuple[Ints, Records] | None]]
    merge: Callable[[dict[int, Any]], Mapping[int, Labels]]
    early: int = 0
