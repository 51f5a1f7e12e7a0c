"""How much each number of clusters deserves to be suggested. The arrays are (groups, ks), by rising k."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import per_row
from dbclust.algorithms.scores.internal import Scores
from dbclust.algorithms.scores.members import owners, totals

CLEAR_SHARPNESS = 2.0

_FEW_ROWS = 50
# A cluster is strays if it has under this share of an average one's rows, or under a handful.
_STRAY_SHARE = 1 / 50
_HANDFUL = 5


class SizeProfile(NamedTuple):
    """For each group. substantial: how many of its clusters are more than strays."""

    smallest_share: Floats
    substantial: Ints


def cluster_sizes(points: Points, labels: Labels, row_counts: Floats) -> SizeProfile:
    """Of one partition, whose labels are under their groups' counts of rows."""
    bounds, groups = points.bounds, owners(points.bounds)
    places = np.maximum(labels, 0) + bounds[groups]
    weights = np.bincount(places, points.weights * (labels != NOISE), len(labels))
    shares = weights / per_row(totals(points.weights, bounds), bounds)
    average = 1 / np.maximum(totals(1.0 * (shares > 0), bounds), 1)
    least = np.maximum(average * _STRAY_SHARE, np.minimum(_HANDFUL / row_counts, average / 4))
    smallest = np.fmin.reduceat(np.where(shares > 0, shares, np.nan), bounds[:-1])
    return SizeProfile(smallest, np.bincount(groups[shares >= per_row(least, bounds)], minlength=len(least)))


def without_peelings(merits: Floats, clusters: Ints, substantial: Ints) -> Floats:
    """A k that adds only strays to what a lower one found falls below 0, and so behind any other."""
    before = np.maximum.accumulate(np.c_[np.ones(len(merits)), substantial[:, :-1]], axis=1)
    is_peeling = (substantial < clusters) & (substantial <= before)
    return np.where(is_peeling, -2.0 - np.arange(merits.shape[1]), np.maximum(merits, -1))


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
