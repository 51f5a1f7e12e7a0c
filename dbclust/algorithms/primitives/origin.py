"""Where to measure from, so that means keep the precision of the differences between rows."""

import numpy as np

from dbclust.algorithms.primitives.points import Floats, Points


def nearest_to_zero(points: Points) -> Floats:
    """For each group, the point of its bounding box nearest to zero. Subtracting it makes no value larger."""
    low, high = (
        np.column_stack([extreme.reduceat(column, points.bounds[:-1]) for column in points.values.T])
        for extreme in (np.minimum, np.maximum)
    )
    return np.where(low > 0, low, np.minimum(high, 0.0))
