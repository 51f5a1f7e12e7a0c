"""k-means from a stored model's centres. Each centre keeps its cluster's number wherever it moves.

With another k, the start is a fresh one whose centres are matched with the old.
"""

from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers import lloyd, nearest
from dbclust.algorithms.centers.center_sets import of_groups, replace_groups, without_empty
from dbclust.algorithms.centers.lloyd_passes import move_centers
from dbclust.algorithms.centers.model import numbered, numbered_in_a_pass
from dbclust.algorithms.centers.passes import draw_sample
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.kmeans import passes
from dbclust.algorithms.kmeans.method import first_centers, sample_size, tolerance
from dbclust.algorithms.matching.numbers import match_clusters
from dbclust.algorithms.matching.overlaps import Overlaps
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group, on_points
from dbclust.algorithms.primitives.model_protocol import FAR_ROWS_SAY, KeptCenters, ModelClusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import (
    Centers,
    per_row,
    select_groups,
    sizes_of,
)
from dbclust.runtime.passes import Passes

_FRESH = "k-means++"
_UNNUMBERED = -1


def label(block: Block, **options: Any) -> Clustering:
    return labelled(block.points, *fit(block, **options))


def labelled(points: Points, clusters: ModelClusters, labels: Labels) -> Clustering:
    found = nearest.with_distances(points, Centers(clusters.centers, clusters.bounds), labels)
    numbers = clusters.numbers.take(per_row(clusters.bounds[:-1], points.bounds) + labels)
    return Clustering(numbers, found.columns, numbered=True)


def fit(
    block: Block, k: int, init: KeptCenters, n_init: int, max_iter: int, tol: float | None, seed: int
) -> tuple[ModelClusters, Labels]:
    """With each row's centre. A group that the model lacks is fitted and numbered as it would be without one."""
    points, (start, numbers, _) = block.points, init
    width = points.values.shape[1]
    tol = tolerance(tol, width)
    is_new, is_resized = sizes_of(start.bounds) == 0, sizes_of(start.bounds) != k
    if is_resized.any():
        sample = representatives(select_groups(points, is_resized), sample_size(k, width), k, seed)
        fresh = first_centers(sample, k, _FRESH, n_init, max_iter, tol, seed)
        start = replace_groups(start, is_resized, fresh)
        is_fresh, numbers = per_row(is_resized, start.bounds), np.empty(len(start.values), np.int32)
        numbers[is_fresh] = matched_numbers(sample, fresh, _of_groups(init, is_resized))
        numbers[~is_fresh] = _of_groups(init, ~is_resized).numbers

    moved = lloyd.lloyd(points, start, max_iter, tol)
    centers, labels, sizes = without_empty(points, moved)
    numbers = _kept_numbers(start, numbers, moved.centers.values, moved.weights > 0)
    if is_new.any():
        numbers = np.where(numbers == _UNNUMBERED, numbered(centers, labels, block).numbers, numbers)
    return ModelClusters(centers.bounds, numbers, sizes, centers.values), labels


def label_in_passes(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(partial(_label_block, (yield from fit_in_passes(group, **options))), numbered=True)


def fit_in_passes(
    group: Group, k: int, init: KeptCenters, n_init: int, max_iter: int, tol: float | None, seed: int
) -> Passes[ModelClusters]:
    (start, numbers, _), tol = init, tolerance(tol, group.width)
    if not len(numbers):
        fresh = yield from passes.fit_kmeans(group, k, _FRESH, n_init, max_iter, tol, seed)
        return (yield from numbered_in_a_pass(fresh, on_points(nearest.label_rows, fresh)))
    if len(numbers) != k:
        sample = yield from draw_sample(group, sample_size(k, group.width), k, seed)
        start = first_centers(sample, k, _FRESH, n_init, max_iter, tol, seed)
        numbers = matched_numbers(sample, start, init)
    moved, weights = yield from move_centers(group, lloyd.State(start.values, max_iter), tol)
    centers = Centers.of(moved[weights > 0])
    numbers = _kept_numbers(start, numbers, moved, weights > 0)
    return ModelClusters(centers.bounds, numbers, weights[weights > 0], centers.values)


def _of_groups(kept: KeptCenters, is_wanted: Flags) -> KeptCenters:
    numbers = kept.numbers[per_row(is_wanted, kept.centers.bounds)]
    return KeptCenters(of_groups(kept.centers, is_wanted), numbers, kept.first_free[is_wanted])


def matched_numbers(sample: Points, fresh: Centers, kept: KeptCenters) -> Labels:
    """For centres of another count than the old: those under which most of the sample keeps its number."""
    is_known, old = sizes_of(kept.centers.bounds) > 0, np.full(len(sample.values), NOISE)
    if not is_known.any():
        return np.full(len(fresh.values), _UNNUMBERED, np.int32)
    known, (centers, numbers, _) = select_groups(sample, is_known), _of_groups(kept, is_known)
    before, now = nearest.label_rows(known, centers), nearest.label_rows(sample, fresh)
    rows, weights = np.flatnonzero(per_row(is_known, sample.bounds)), sample.weights.copy()
    old[rows] = numbers[per_row(centers.bounds[:-1], known.bounds) + before.labels]
    weights[rows[before.columns["distance"] > 2 * now.columns["distance"][rows]]] *= FAR_ROWS_SAY
    overlaps = Overlaps.of(per_row(fresh.bounds[:-1], sample.bounds) + now.labels, old, weights)
    matched = match_clusters(overlaps, fresh.bounds, kept.first_free)
    return np.where(per_row(is_known, fresh.bounds), matched.numbers, np.int32(_UNNUMBERED))


def _kept_numbers(start: Centers, numbers: Labels, moved: Floats, is_filled: Flags) -> Labels:
    """Those of the filled centres.

    Where there are too few rows to fill all, the empty ones have taken rows from each other. So there each
    filled centre takes the number that started nearest, the closest pairs first.
    """
    kept = numbers.copy()
    short = np.searchsorted(start.bounds, np.flatnonzero(~is_filled & (numbers != _UNNUMBERED)), "right") - 1
    for group in np.unique(short).tolist():
        runtime.checkpoint()
        first, origins = start.bounds[group], start.group(group)
        filled = first + np.flatnonzero(is_filled[first : first + len(origins)])
        squares = np.array([np.square(origins - moved[center]).sum(axis=1) for center in filled])
        for _ in filled:
            center, origin = divmod(int(squares.argmin()), len(origins))
            kept[filled[center]] = numbers[first + origin]
            squares[center], squares[:, origin] = np.inf, np.inf
    return kept[is_filled]


def _label_block(clusters: ModelClusters, block: Block) -> Clustering:
    found = nearest.label_rows(block.points, Centers(clusters.centers, clusters.bounds))
    return Clustering(clusters.numbers.take(found.labels), found.columns, numbered=True)
