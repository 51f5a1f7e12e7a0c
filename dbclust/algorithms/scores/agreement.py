"""How well labels agree with known classes, whatever either are called."""

import numpy as np

from dbclust.algorithms.primitives.points import Flags, Floats, Points
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.algorithms.scores.members import copy_weights, means, owners, totals


def agreement(points: Points, labels: Floats, truth: Floats, counted: Flags) -> tuple[Floats, Floats]:
    """For each group's counted rows, the adjusted Rand index (Hubert and Arabie, 1985) and the mutual
    information over the mean of the two entropies. NaN where no row counts."""
    weights = points.weights * counted
    pairs = np.column_stack((labels, np.where(counted, truth, 0)))
    cells = distinct_points(points._replace(values=pairs, weights=weights)).points
    clusters, classes = (
        distinct_points(cells._replace(values=cells.values[:, side : side + 1].copy())).points
        for side in (0, 1)
    )
    total = totals(cells.weights, cells.bounds)
    # No copy of a row makes a pair with itself.
    copies = np.minimum(weights, copy_weights(points)[owners(points.bounds)])
    with_itself = total * means(copies[:, None], weights, points.bounds)[:, 0]

    with np.errstate(all="ignore"):
        in_both, in_cluster, in_class = (
            totals(table.weights**2, table.bounds) - with_itself for table in (cells, clusters, classes)
        )
        by_chance = in_cluster * in_class / (total**2 - with_itself)
        rand = (in_both - by_chance) / ((in_cluster + in_class) / 2 - by_chance)
        apart = _entropy(clusters, total) + _entropy(classes, total)
        information = np.clip(2 * (apart - _entropy(cells, total)) / apart, 0, 1)
    are_alike = (_count(cells) == _count(clusters)) & (_count(cells) == _count(classes))
    perfect = np.where(total > 0, 1.0, np.nan)
    return np.where(are_alike, perfect, rand), np.where(are_alike, perfect, information)


def _count(table: Points) -> Floats:
    return totals(np.sign(table.weights), table.bounds)


def _entropy(table: Points, total: Floats) -> Floats:
    shares = table.weights / total[owners(table.bounds)]
    return -totals(np.where(shares > 0, shares * np.log(shares), 0), table.bounds)
