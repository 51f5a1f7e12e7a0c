"""Where to measure from, so that means keep the precision of the differences between rows."""

import numpy as np

from dbclust.algorithms.points import Floats


def nearest_to_zero(values: Floats) -> Floats:
    """The point of the rows' bounding box nearest to zero. Subtracting it makes no value larger."""
    return np.array([min(max(0.0, column.min()), column.max()) for column in values.T])
