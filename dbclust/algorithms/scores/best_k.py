"""How much each number of clusters deserves to be suggested. The arrays are (groups, ks), by rising k."""

import numpy as np

from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.scores.internal import Scores

_FEW_ROWS = 50


def separation(scores: Scores, row_counts: Floats, width: int) -> Floats:
    """Silhouette times variance ratio. Alone, the first favours a few families of clusters over the clusters
    themselves, and the second cuts up those that are not round."""
    ratios = np.where(scores.sse == 0, np.inf, scores.calinski_harabasz)
    if width == 1:  # on a line, cutting even data that has no clusters raises the ratio as k
        ratios /= scores.clusters
    ratios[row_counts < _FEW_ROWS] = 1  # the ratio soars as the clusters shrink to a row or two
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(scores.silhouette * ratios, nan=-np.inf)


def sharpness(sse: Floats, row_counts: Floats, width: int) -> Floats:
    """How abruptly the error stops falling at each k: its fall on the way there, over the largest fall after.

    Falls are ratios, so that a small step counts beside a huge one. Any that the Bayesian information criterion
    puts down to chance counts as chance, and so do the unknown ones before the first k and after the last.
    """
    chance = ((width + 2) / width * np.log(row_counts + 1) / row_counts)[:, None]
    errors = np.log(np.maximum(sse, 1e-24 * sse[:, :1] + np.finfo(float).tiny))  # less is rounding
    falls = np.maximum(errors[:, :-1] - errors[:, 1:], chance)
    later = np.maximum.accumulate(falls[:, ::-1], axis=1)[:, ::-1]
    return np.hstack((chance, falls)) / np.hstack((later, chance))
