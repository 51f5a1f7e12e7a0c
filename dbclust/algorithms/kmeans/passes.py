"""k-means on a group over the memory budget."""

from typing import Any

from dbclust.algorithms.centers import lloyd
from dbclust.algorithms.centers.passes import by_nearest_center, draw_sample, run_lloyd
from dbclust.algorithms.kmeans.method import first_centers, sample_size, tolerance
from dbclust.algorithms.primitives.blocks import ByBlock, Group
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.segments import Centers
from dbclust.runtime.passes import Passes


def label(group: Group, **options: Any) -> Passes[ByBlock]:
    return by_nearest_center(fit_kmeans(group, **options))


def fit_kmeans(
    group: Group, k: int, init: str | Floats, n_init: int, max_iter: int, tol: float | None, seed: int
) -> Passes[Centers]:
    tol = tolerance(tol, group.width)
    if isinstance(init, str):
        sample = yield from draw_sample(group, sample_size(k, group.width), k, seed)
        start = first_centers(sample, k, init, n_init, max_iter, tol, seed).values
    else:
        start = init[0]
    centers, _ = yield from run_lloyd(group, lloyd.State(start, max_iter), tol)
    return Centers.of(centers)
