"""k-means from a stored model's centres. Each centre keeps its cluster's number wherever it moves."""

from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers import lloyd, nearest
from dbclust.algorithms.centers.center_sets import without_empty
from dbclust.algorithms.centers.lloyd_passes import move_centers
from dbclust.algorithms.centers.model import numbered, numbered_in_a_pass
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.kmeans import passes
from dbclust.algorithms.kmeans.method import first_centers, sample_size
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group, on_points
from dbclust.algorithms.primitives.model_protocol import KeptCenters, ModelClusters
from dbclust.algorithms.primitives.points import Clustering, Flags, Floats, Labels
from dbclust.algorithms.primitives.segments import (
    Centers,
    bounds_of,
    per_row,
    places_in_group,
    select_groups,
    sizes_of,
)
from dbclust.runtime.passes import Passes

_FRESH = "k-means++"
_UNNUMBERED = -1


def label(block: Block, **options: Any) -> Clustering:
    clusters, labels = fit(block, **options)
    found = nearest.with_distances(block.points, Centers(clusters.centers, clusters.bounds), labels)
    numbers = clusters.numbers.take(per_row(clusters.bounds[:-1], block.points.bounds) + labels)
    return Clustering(numbers, found.columns, numbered=True)


def fit(
    block: Block, k: int, init: KeptCenters, n_init: int, max_iter: int, tol: float, seed: int
) -> tuple[ModelClusters, Labels]:
    """With each row's centre. A group that the model lacks is fitted and numbered as it would be without one."""
    points, (start, numbers) = block.points, _padded(init, k)
    is_new = np.diff(start.bounds) == 0
    if is_new.any():
        sample = representatives(select_groups(points, is_new), sample_size(k), k, seed)
        fresh = first_centers(sample, k, _FRESH, n_init, max_iter, tol, seed)
        places = per_row(start.bounds[:-1][is_new], fresh.bounds)
        sizes = np.diff(start.bounds)
        sizes[is_new] = np.diff(fresh.bounds)
        start = Centers(np.insert(start.values, places, fresh.values, axis=0), bounds_of(sizes))
        numbers = np.insert(numbers, places, _UNNUMBERED)

    moved = lloyd.lloyd(points, start, max_iter, tol)
    centers, labels, sizes = without_empty(points, moved)
    numbers = _kept_numbers(start, numbers, moved.centers.values, moved.weights > 0)
    if is_new.any():
        numbers = np.where(numbers == _UNNUMBERED, numbered(centers, labels, block).numbers, numbers)
    return ModelClusters(centers.bounds, numbers, sizes, centers.values), labels


def label_in_passes(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(partial(_label_block, (yield from fit_in_passes(group, **options))), numbered=True)


def fit_in_passes(group: Group, k: int, init: KeptCenters, **options: Any) -> Passes[ModelClusters]:
    start, numbers = _padded(init, k)
    if not len(numbers):
        fresh = yield from passes.fit_kmeans(group, k, _FRESH, **options)
        return (yield from numbered_in_a_pass(fresh, on_points(nearest.label_rows, fresh)))
    moved, weights = yield from move_centers(
        group, lloyd.State(start.values, options["max_iter"]), options["tol"]
    )
    centers = Centers.of(moved[weights > 0])
    numbers = _kept_numbers(start, numbers, moved, weights > 0)
    return ModelClusters(centers.bounds, numbers, weights[weights > 0], centers.values)


def _padded(kept: KeptCenters, k: int) -> KeptCenters:
    """k centres for each group that has any. Copies of its first take the free numbers, and Lloyd's rounds find them
    rows."""
    sizes = sizes_of(kept.centers.bounds)
    bounds = bounds_of(np.where(sizes > 0, k, 0))
    places = places_in_group(bounds)
    is_own = places < per_row(sizes, bounds)
    picked = per_row(kept.centers.bounds[:-1], bounds) + places * is_own
    numbers = kept.numbers[picked]
    is_free = np.ones(len(numbers), np.bool_)
    is_free[(per_row(bounds[:-1], bounds) + numbers)[is_own]] = False
    numbers[~is_own] = places[is_free]
    return KeptCenters(Centers(kept.centers.values[picked], bounds), numbers)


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
