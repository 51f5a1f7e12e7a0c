"""ISODATA on a group over the memory budget."""

from typing import Any

from dbclust.algorithms.centers import lloyd
from dbclust.algorithms.centers.passes import by_nearest_center, draw_sample, run_lloyd
from dbclust.algorithms.isodata.method import explore, large_enough, sample_size
from dbclust.algorithms.kmeans.method import TOL
from dbclust.algorithms.primitives.blocks import ByBlock, Group
from dbclust.algorithms.primitives.segments import Centers
from dbclust.runtime.passes import Passes


def label(group: Group, **options: Any) -> Passes[ByBlock]:
    return by_nearest_center(fit_isodata(group, **options))


def fit_isodata(
    group: Group, k: int, min_size: float, max_iter: int, seed: int, **limits: Any
) -> Passes[Centers]:
    sample = yield from draw_sample(group, sample_size(k), k, seed, grows=True)
    centers = explore(sample, k, min_size, max_iter=max_iter, seed=seed, **limits)
    while True:
        moved, weights = yield from run_lloyd(group, lloyd.State(centers.values, max_iter), TOL)
        centers = large_enough(Centers.of(moved), weights, min_size, sample, k)
        if len(centers.values) == len(moved):
            return centers
