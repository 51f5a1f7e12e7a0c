"""A way out of poor local optima: add centres, let them settle, and remove the least useful ones.

After Fritzke, "Breathing K-Means" (2020), with the new centres placed by k-means++. All groups breathe
together, each for as long as it gains.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.assignment import nearest_around
from dbclust.algorithms.centers.lloyd import lloyd
from dbclust.algorithms.centers.nearest import Nearest, nearest_centers
from dbclust.algorithms.centers.seeding import add_centers, plus_plus, random_rows
from dbclust.algorithms.distances.means import onto_sphere
from dbclust.algorithms.distances.panels import quick_square
from dbclust.algorithms.kmeans.hartigan import hartigan
from dbclust.algorithms.kmeans.restarts import best_of_eight
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.points import Flags, Floats, Points
from dbclust.algorithms.primitives.segments import Centers, per_row, run_groups, select_groups, sizes_of

_SMALL_GROUP = 1 << 20
_VERY_FEW_CENTERS = 6
_FEW_CENTERS = 16
_MANY_CENTERS = 128
_FEW_ROWS = 128
_ROUNDS = 20
_TOL = 3e-3
_LEAST_GAIN = 1e-3
_MOST_BREATHS = 20


class Solution(NamedTuple):
    """centers: (groups, k, d). errors: each group's total squared error."""

    centers: Floats
    nearest: Nearest
    errors: Floats


def after_lloyd(points: Points, start: Floats, max_iter: int, tol: float) -> Solution:
    return _solution(
        points, lloyd(points, Centers.of(start), max_iter, tol).centers.values.reshape(start.shape)
    )


def settle(points: Points, start: Floats) -> Solution:
    """Converge roughly to a local optimum: by Hartigan's method in small groups, and by Lloyd's, which is faster,
    in large.
    """
    _, k, width = start.shape
    small = sizes_of(points.bounds) * k * width <= _SMALL_GROUP
    if small.all():
        means = hartigan(points, start).reshape(-1, width)
        return _solution(points, onto_sphere(points.metric, means).reshape(start.shape))
    if len(small) == 1:
        centers, labels, _ = lloyd(points, Centers.of(start), _ROUNDS, _TOL)
        nearest = nearest_around(points, centers.values, labels) if k > 2 * _FEW_CENTERS else None
        return _solution(points, centers.values[None], nearest)
    count = len(points.values)
    whole = Solution(
        start.copy(),
        Nearest(np.empty(count, np.int32), np.empty(count), np.empty(count)),
        np.empty(len(small)),
    )
    if small.any():
        _overwrite(whole, points, small, settle(select_groups(points, small), start[small]))
    large = np.flatnonzero(~small).tolist()
    parts = runtime.run_each(lambda group: settle(points.group(group), start[group : group + 1]), large)
    rows = (np.concatenate(column) for column in zip(*(part.nearest for part in parts), strict=True))
    centers_of_all, errors = (
        np.concatenate([part.centers for part in parts]),
        np.concatenate([part.errors for part in parts]),
    )
    _overwrite(whole, points, ~small, Solution(centers_of_all, Nearest(*rows), errors))
    return whole


def _solution(points: Points, centers: Floats, nearest: Nearest | None = None) -> Solution:
    nearest = nearest or nearest_centers(points, Centers.of(centers))
    return Solution(centers, nearest, np.add.reduceat(points.weights * nearest.first, points.bounds[:-1]))


def search(points: Points, k: int, seed: tuple[int, ...]) -> Solution:
    """A good solution for each group of more than k distinct rows in value order."""
    # A few centres can lie in wholly different ways, and breathing changes only a part.
    first = best_of_eight if 1 < k <= _VERY_FEW_CENTERS else plus_plus
    best = settle(points, first(points, k, np.random.default_rng(seed)))
    for attempt, draw in enumerate(
        (random_rows, plus_plus) * 2 if _VERY_FEW_CENTERS < k <= _FEW_CENTERS else ()
    ):
        trial = settle(points, draw(points, k, np.random.default_rng((*seed, attempt + 1))))
        gained = trial.errors < best.errors
        if gained.any():
            _overwrite(best, points, gained, _select(trial, points, gained))
    return _breathe(points, best, seed)


def _breathe(points: Points, best: Solution, seed: tuple[int, ...]) -> Solution:
    k = best.centers.shape[1]
    # With so few rows and centres, the restarts leave next to nothing to gain.
    hopeful = (sizes_of(points.bounds) > _FEW_ROWS) | (k > 3)
    for stage, depth in enumerate(_depths(k)):
        gaining = hopeful & (best.errors > 0)
        for breath in range(_MOST_BREATHS):
            if not gaining.any():
                break
            part, current = select_groups(points, gaining), _select(best, points, gaining)
            random = np.random.default_rng((*seed, stage + 1, breath + 1))
            grown = settle(part, add_centers(part, current.centers, current.nearest, depth, random))
            trial = settle(part, _without_least_useful(part, grown, depth))
            gained = trial.errors < current.errors * (1 - _LEAST_GAIN)
            gaining[gaining] = gained
            if gained.any():
                _overwrite(best, points, gaining, _select(trial, part, gained))
    return best


def _depths(k: int) -> list[int]:
    """How many centres to add and remove at each stage. With a large k, one or two misplaced centres matter little."""
    deepest = min(k - 1, max(_FEW_CENTERS, k // 8))
    depths = [deepest >> halvings for halvings in range(deepest.bit_length())]
    if k > _MANY_CENTERS:
        return depths[:4]
    return [deepest, deepest, *depths] if k > 4 else depths


def _without_least_useful(points: Points, solution: Solution, count: int) -> Floats:
    """Remove the centres whose loss adds the least error. A removed centre's neighbour takes its rows, and so must
    stay.
    """
    centers, (labels, first, second), _ = solution
    groups, k, width = centers.shape
    positions = per_row(np.arange(groups) * k, points.bounds) + labels
    use = np.bincount(positions, points.weights * (second - first), groups * k).reshape(groups, k)
    kept = np.empty((groups, k - count, width))
    run_groups(
        _remove_centers,
        np.full(groups, count * k * width),
        centers,
        use,
        np.ones((groups, k), np.bool_),
        kept,
    )
    return kept


@kernel(_nrt=False)
def _remove_centers(first: int, last: int, centers: Floats, use: Floats, keep: Flags, kept: Floats) -> None:
    _, k, width = centers.shape
    for group in range(first, last):
        own, stays = centers[group], keep[group]
        for _ in range(k - kept.shape[1]):
            removed = neighbor = plain_int(-1)
            for center in range(k):
                if stays[center] and (removed < 0 or use[group, center] < use[group, removed]):
                    removed = center
            stays[removed], least = False, np.inf
            for center in range(k):
                square = quick_square(own, center, own, removed)
                if stays[center] and (neighbor < 0 or square < least):
                    neighbor, least = center, square
            use[group, neighbor] = np.inf
        place = 0
        for center in range(k):
            for feature in range(width if stays[center] else 0):
                kept[group, place, feature] = own[center, feature]
            place += stays[center]


def _select(solution: Solution, points: Points, groups: Flags) -> Solution:
    if groups.all():
        return solution
    rows = per_row(groups, points.bounds)
    labels, first, second = solution.nearest
    return Solution(
        solution.centers[groups], Nearest(labels[rows], first[rows], second[rows]), solution.errors[groups]
    )


def _overwrite(solution: Solution, points: Points, groups: Flags, better: Solution) -> None:
    solution.centers[groups], solution.errors[groups] = better.centers, better.errors
    rows = per_row(groups, points.bounds)
    labels, first, second = solution.nearest
    labels[rows], first[rows], second[rows] = better.nearest
