"""k-means: a start found on a sample, then Lloyd's rounds on all rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.center_sets import replace_groups, without_empty
from dbclust.algorithms.centers.lloyd import Fit, lloyd
from dbclust.algorithms.centers.nearest import with_distances
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.centers.seeding import random_partition, random_rows
from dbclust.algorithms.kmeans.breathing import after_lloyd, search
from dbclust.algorithms.kmeans.cells import cell_means
from dbclust.algorithms.kmeans.wide_search import suits_wide_search, wide_search
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import Centers, join_groups, select_groups, sizes_of

MAX_ITER = 300
TOL = 1e-3

_SEARCH_VALUES = 1 << 19
_MOST_SEARCHES = 4
_ROWS_A_SEARCH = 1 << 11  # for each value of the centres
_MOST_WIDTH_FOR_CELLS = 64


def sample_size(k: int, width: int) -> int:
    return max(min(16_384, _SEARCH_VALUES // width), 64 * k)


def tolerance(tol: float | None, width: int) -> float:
    """With many features, centres lie close together beside their rows' spread, and a small move gains little."""
    return TOL * min(max(width / 32, 1), 10) if tol is None else tol


def kmeans(points: Points, *options: Any, **named: Any) -> Clustering:
    """Takes all groups at once, with rows in any order. O(nkd) a round at worst, in O(n) memory."""
    fit = fit_kmeans(points, *options, **named)
    return with_distances(points, fit.centers, fit.labels)


def fit_kmeans(
    points: Points,
    k: int,
    init: str | Floats = "k-means++",
    n_init: int = 1,
    max_iter: int = MAX_ITER,
    tol: float | None = None,
    seed: int = 0,
) -> Fit:
    """`init` is a way of seeding, or centres as (groups, k, d)."""
    width = points.values.shape[1]
    tol = tolerance(tol, width)
    if isinstance(init, str):
        sample = representatives(points, sample_size(k, width), k, seed)
        start = first_centers(sample, k, init, n_init, max_iter, tol, seed)
    else:
        start = Centers.of(init)
    return without_empty(points, lloyd(points, start, max_iter, tol))


def first_centers(
    sample: Points, k: int, init: str, n_init: int, max_iter: int, tol: float, seed: int
) -> Centers:
    """Where Lloyd's rounds on all rows begin. With many features, the search makes do with fewer rows."""
    enough = max(_SEARCH_VALUES // sample.values.shape[1], 64 * k)
    if init == "k-means++" and sizes_of(sample.bounds).max() > enough:
        sample = representatives(sample, enough, k, seed + 1)
    return rows_or_centers(
        sample, k, lambda groups: _best_start(groups, k, init, n_init, max_iter, tol, seed)
    )


def rows_or_centers(sample: Points, k: int, choose: Callable[[Points], Floats]) -> Centers:
    """A group of at most k distinct rows gets those as centres. `choose` gives the others (groups, k, d)."""
    rows, open_groups = Centers(sample.values.copy(), sample.bounds), sizes_of(sample.bounds) > k
    if not open_groups.any():
        return rows
    return replace_groups(rows, open_groups, Centers.of(choose(select_groups(sample, open_groups))))


def _best_start(
    sample: Points, k: int, init: str, n_init: int, max_iter: int, tol: float, seed: int
) -> Floats:
    attempts = np.maximum(
        n_init,
        _affordable_searches(sample, k) if init == "k-means++" else np.ones(len(sample.bounds) - 1, np.int64),
    )
    if init == "k-means++":
        sample = _condensed(sample, k)

    def attempt(number: int) -> tuple[Floats, Floats]:
        trying = select_groups(sample, attempts > number)
        if init == "k-means++":
            return _search(trying, k, (seed, number))
        draw = random_rows if init == "random" else random_partition
        start = draw(trying, k, np.random.default_rng((seed, number)))
        return start, after_lloyd(trying, start, max_iter, tol).errors if n_init > 1 else np.zeros(len(start))

    best, least = np.empty((len(attempts), k, sample.values.shape[1])), np.empty(len(attempts))
    for first in range(0, attempts.max(), _MOST_SEARCHES):
        numbers = range(first, min(first + _MOST_SEARCHES, attempts.max()))
        for number, (start, errors) in zip(numbers, runtime.run_each(attempt, numbers), strict=True):
            groups = np.flatnonzero(attempts > number)
            better = (errors < least[groups]) | (number == 0)
            best[groups[better]], least[groups[better]] = start[better], errors[better]
    return best


def _condensed(sample: Points, k: int) -> Points:
    """With cells' means in place of the rows of each group that has two rows or more to a cell."""
    count, sizes = max(512, 32 * k), sizes_of(sample.bounds)
    large = np.flatnonzero(sizes >= 2 * count).tolist()
    if not large or sample.values.shape[1] > _MOST_WIDTH_FOR_CELLS:
        return sample
    groups = [sample.group(group) for group in range(len(sizes))]
    for group, cells in zip(
        large, runtime.run_each(lambda own: cell_means(groups[own], count), large), strict=True
    ):
        if len(cells.values) > k:  # rows may be too close together to be told apart by their squares
            groups[group] = cells
    return join_groups(groups)


def _search(sample: Points, k: int, seed: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Each group's centres and their error, by the search that suits it."""
    is_wide = suits_wide_search(sample, k)
    centers, errors = np.empty((len(is_wide), k, sample.values.shape[1])), np.empty(len(is_wide))
    if not is_wide.all():
        centers[~is_wide], _, errors[~is_wide] = search(select_groups(sample, ~is_wide), k, seed)

    def search_wide(group: int) -> None:
        centers[group], errors[group] = wide_search(sample.group(group), k, seed)

    if is_wide.any():
        runtime.run_each(search_wide, np.flatnonzero(is_wide).tolist())
    return centers, errors


def _affordable_searches(sample: Points, k: int) -> Ints:
    """How many searches to make. One may end a few percent above the best, and on a large table more add little
    time.
    """
    width = sample.values.shape[1]
    is_drawn = sizes_of(sample.bounds) >= sample_size(k, width)
    searches: Floats = (
        np.add.reduceat(sample.weights, sample.bounds[:-1]) * is_drawn // (_ROWS_A_SEARCH * k * width)
    )
    return searches.clip(1, _MOST_SEARCHES).astype(np.int64)
