"""The centre-based methods as passes over blocks. Each gives, bit for bit, what it gives on rows in memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.birch import method as cf
from dbclust.algorithms.birch import waves
from dbclust.algorithms.bisecting import method as bisecting
from dbclust.algorithms.centers import lloyd, nearest, sampling
from dbclust.algorithms.centers.lloyd_passes import move_centers
from dbclust.algorithms.isodata import method as iso
from dbclust.algorithms.kmeans import method as means
from dbclust.algorithms.kmedoids import method as medoids
from dbclust.algorithms.kmedoids import refinement
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.algorithms.primitives.sums import merge_sums
from dbclust.runtime.memory import working_bytes
from dbclust.runtime.passes import Pass, Passes


def kmeans(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(nearest.label_rows, (yield from fit_kmeans(group, **options))))


def birch(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(nearest.label_rows, (yield from fit_birch(group, **options))))


def isodata(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(nearest.label_rows, (yield from fit_isodata(group, **options))))


def bisecting_kmeans(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(bisecting.label_rows, (yield from fit_bisecting(group, **options))))


def kmedoids(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(medoids.label_rows, (yield from fit_kmedoids(group, **options))))


def fit_kmeans(
    group: Group, k: int, init: str | Floats, n_init: int, max_iter: int, tol: float, seed: int
) -> Passes[Centers]:
    if isinstance(init, str):
        sample = yield from _sample(group, means.sample_size(k), k, seed)
        start = means.first_centers(sample, k, init, n_init, max_iter, tol, seed).values
    else:
        start = init[0]
    centers, _ = yield from _lloyd(group, lloyd.State(start, max_iter), tol)
    return Centers.of(centers)


def fit_birch(
    group: Group, k: int | None, threshold: float | None, branching: int, leaf_size: int, min_size: float
) -> Passes[Centers]:
    k = None if k is None else min(k, group.count)
    tree, some_rows = yield from waves.grow_tree(group, k, threshold, branching, leaf_size)
    state = cf.global_centers(tree, group.metric, k, min_size)
    if _cluster_weights(some_rows, state.centers).all():
        return Centers.of(state.centers)
    weights = yield Pass(on_points(_cluster_weights, state.centers), sum, "assigning")
    if k is None or weights.all():
        return Centers.of(state.centers[weights > 0])
    centers, _ = yield from _lloyd(group, state, means.TOL)
    return Centers.of(centers)


def fit_isodata(
    group: Group, k: int, min_size: float, max_iter: int, seed: int, **limits: Any
) -> Passes[Centers]:
    sample = yield from _sample(group, iso.sample_size(k), k, seed, grows=True)
    centers = iso.explore(sample, k, min_size, max_iter=max_iter, seed=seed, **limits)
    while True:
        moved, weights = yield from _lloyd(group, lloyd.State(centers.values, max_iter), means.TOL)
        centers = iso.large_enough(Centers.of(moved), weights, min_size, sample, k)
        if len(centers.values) == len(moved):
            return centers


def fit_bisecting(group: Group, k: int, max_iter: int, seed: int) -> Passes[bisecting.SplitTree]:
    sample = yield from _sample(group, bisecting.sample_size(k), bisecting.GUIDE_CENTERS, seed)
    tree = earlier = bisecting.grow_tree(sample, k, max_iter, seed)
    for _ in range(bisecting.REFINEMENTS):
        sums = yield Pass(on_points(bisecting.summarize, tree), merge_sums, "moving centres")
        tree, earlier = bisecting.refine(tree, earlier, sums, group.metric)
    sums = yield Pass(on_points(bisecting.summarize, tree), merge_sums, "assigning")
    return bisecting.keep_filled(tree, earlier, sums.weights)


def fit_kmedoids(group: Group, k: int, max_iter: int, seed: int) -> Passes[Centers]:
    sample = yield from _sample(group, medoids.sample_size(k), k, seed)
    chosen = medoids.sample_medoids(sample, k, max_iter, seed).values
    steps, name = refinement, "refining medoids"
    for _ in range(steps.ROUNDS if len(sample.values) == medoids.sample_size(k) else 0):
        pulls = yield Pass(on_points(steps.pulls, chosen), merge_sums, name)
        aims = steps.targets(chosen, pulls, group.metric)
        nominees = yield Pass(on_points(steps.nominate, chosen, aims), steps.merge_nominees, name)
        chosen = steps.elect(
            nominees, (yield Pass(on_points(steps.costs, chosen, nominees), merge_sums, name))
        )
    return Centers.of(chosen)


def _lloyd(group: Group, state: lloyd.State, tol: float) -> Passes[tuple[Floats, Floats]]:
    """The centres that end with weight, and those weights."""
    centers, weights = yield from move_centers(group, state, tol)
    return centers[weights > 0], weights[weights > 0]


def _cluster_weights(points: Points, centers: Floats) -> Any:
    return np.bincount(nearest.nearest_labels(points, Centers.of(centers)), points.weights, len(centers))


def _sample(group: Group, size: int, k: int, seed: int, grows: bool = False) -> Passes[Points]:
    rows = min(size, group.count)
    work = f"starting from a sample of {rows:,} rows of {group.width:,} features"
    runtime.require_memory(working_bytes(rows, group.width), work, "use a lower k or fewer features")
    survey = partial(_with_keys, partial(_survey, sampling.Sieve(size)), seed)
    surveyed = yield Pass(survey, partial(sampling.merge_surveys, size=size), "sampling")
    if (whole := sampling.whole_table(surveyed, size)) is not None:
        return whole
    guide = sampling.guide_from(surveyed, k, seed)
    size = sampling.grown_size(surveyed) if grows else size
    draw = partial(_with_keys, partial(_draw, sampling.Sieve(size), guide), seed)
    drawn = yield Pass(draw, partial(sampling.merge_samples, size=size), "sampling")
    return sampling.reweigh(drawn, guide, seed)


def _survey(sieve: sampling.Sieve, points: Points, keys: Floats) -> sampling.PilotSample:
    return sampling.PilotSample(sieve(points, keys), sampling.bucket_weights(points, keys))


def _draw(sieve: sampling.Sieve, guide: sampling.Guide, points: Points, keys: Floats) -> sampling.Sample:
    return sieve(points, sampling.priorities(points, keys, guide))


def _with_keys(step: Callable[[Points, Floats], Any], seed: int, block: Block) -> Any:
    return step(block.points, sampling.random_keys(block.points, seed))


def on_points(step: Callable[..., Any], *arguments: Any) -> Callable[[Block], Any]:
    return partial(_call_on_points, step, arguments)


def _call_on_points(step: Callable[..., Any], arguments: tuple[Any, ...], block: Block) -> Any:
    return step(block.points, *arguments)
