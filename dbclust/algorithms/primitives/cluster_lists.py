"""Added columns that hold a value for each cluster: a matrix with a row for each point, padded with NaN.

A method that gives one makes no noise, and leaves no label unused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.primitives.points import Ints, Labels

Columns = Mapping[str, NDArray[Any]]


def in_number_order(
    columns: Columns, old: Labels | Ints, new: Labels, old_bounds: Ints, bounds: Ints
) -> Columns:
    """Follow a renumbering. `old` and `new` name every cluster at least once, in the groups that `old_bounds` cut.

    `bounds` cut the columns' rows into the same groups.
    """
    moved, groups = dict(columns), np.arange(len(bounds) - 1)
    for name, column in columns.items():
        if column.ndim == 2:
            sources = np.tile(np.arange(column.shape[1], dtype=np.int32), (len(groups), 1))
            sources[groups.repeat(np.diff(old_bounds)), new] = old
            by_row = sources if len(groups) == 1 else sources.repeat(np.diff(bounds), axis=0)
            moved[name] = np.take_along_axis(column, by_row, axis=1)
    return moved
