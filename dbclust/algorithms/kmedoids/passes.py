"""k-medoids on a group over the memory budget."""

from typing import Any

from dbclust.algorithms.centers.passes import draw_sample
from dbclust.algorithms.kmedoids import method, refinement
from dbclust.algorithms.primitives.blocks import ByBlock, Group, on_points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.algorithms.primitives.sums import merge_sums
from dbclust.runtime.passes import Pass, Passes


def label(group: Group, **options: Any) -> Passes[ByBlock]:
    return ByBlock(on_points(method.label_rows, (yield from fit_kmedoids(group, **options))))


def fit_kmedoids(group: Group, k: int, max_iter: int, seed: int) -> Passes[Centers]:
    sample = yield from draw_sample(group, method.sample_size(k), k, seed)
    chosen = method.sample_medoids(sample, k, max_iter, seed).values
    steps, name = refinement, "refining medoids"
    for _ in range(steps.ROUNDS if len(sample.values) == method.sample_size(k) else 0):
        pulls = yield Pass(on_points(steps.pulls, chosen), merge_sums, name)
        aims = steps.targets(chosen, pulls, group.metric)
        nominees = yield Pass(on_points(steps.nominate, chosen, aims), steps.merge_nominees, name)
        chosen = steps.elect(
            nominees, (yield Pass(on_points(steps.costs, chosen, nominees), merge_sums, name))
        )
    return Centers.of(chosen)
