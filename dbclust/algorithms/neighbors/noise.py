"""`noise := 'nearest'`, for any method that makes noise."""

import numpy as np

from dbclust.algorithms.neighbors.queries import nearest_among
from dbclust.algorithms.primitives.points import NOISE, Labels, Points
from dbclust.algorithms.primitives.segments import subset
from dbclust.algorithms.primitives.sorting import value_order


def join_nearest(points: Points, labels: Labels) -> Labels:
    """Each noise row takes the label of its group's nearest clustered row with weight, if there is one.

    Of equally near rows the least by values counts. Of equal rows, which times can set apart, the least label does.
    """
    noise, noise_rows = subset(points, labels == NOISE)
    members, rows = subset(points, (labels != NOISE) & (points.weights > 0))
    if not len(noise_rows) or not len(rows):
        return labels
    order = value_order(labels[rows, None].astype(np.float64), members.bounds)
    nearest = nearest_among(members._replace(values=members.values.take(order, axis=0)), noise).rows
    joined = labels.copy()
    joined[noise_rows] = np.append(labels[rows[order]], NOISE)[nearest]
    return joined
