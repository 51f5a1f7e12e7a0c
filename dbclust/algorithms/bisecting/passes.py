"""Bisecting k-means on a group over the memory budget."""

from typing import Any

from dbclust.algorithms.bisecting import method
from dbclust.algorithms.centers.passes import draw_sample
from dbclust.algorithms.primitives.blocks import ByBlock, Group, on_points
from dbclust.algorithms.primitives.sums import merge_sums
from dbclust.runtime.passes import Pass, Passes


def label(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(method.label_rows, (yield from fit_bisecting(group, **options))))


def fit_bisecting(group: Group, k: int, max_iter: int, seed: int) -> Passes[method.SplitTree]:
    sample = yield from draw_sample(group, method.sample_size(k), method.GUIDE_CENTERS, seed)
    tree = earlier = method.grow_tree(sample, k, max_iter, seed)
    for _ in range(method.REFINEMENTS):
        sums = yield Pass(on_points(method.summarize, tree), merge_sums, "moving centres")
        tree, earlier = method.refine(tree, earlier, sums, group.metric)
    sums = yield Pass(on_points(method.summarize, tree), merge_sums, "assigning")
    return method.keep_filled(tree, earlier, sums.weights)
