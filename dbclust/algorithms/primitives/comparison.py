"""The order of two rows by their values, which settles every tie."""

import numpy as np

from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats


@kernel(inline="always")
def compare_rows(values: Floats, i: int | np.uint64, j: int | np.uint64) -> int:
    """-1, 0 or 1 as row i comes before, with or after row j, feature by feature."""
    order = 0
    for feature in range(values.shape[1]):
        if values[i, feature] != values[j, feature]:
            order = -1 if values[i, feature] < values[j, feature] else 1
            break
    return order
