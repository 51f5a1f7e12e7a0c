"""Each step is written once, as passes. Rows in memory are one block."""

from functools import partial

import numpy as np

from dbclust.algorithms.primitives.blocks import ByBlock, on_points
from dbclust.algorithms.primitives.cluster_sizes import count_clusters
from dbclust.algorithms.primitives.model_protocol import ByGroup, FittedModel, ModelClusters, ModelProtocol
from dbclust.algorithms.primitives.moments import find_ranges
from dbclust.algorithms.primitives.points import Clustering
from dbclust.runtime.passes import over_one, through


def cube(values):
    return values**3


def _points(block):
    yield block.points


def _find_cut():
    low, high, _ = yield from find_ranges()
    return (low[0, 0] + high[0, 0]) / 2


def _sides(points, cut):
    offsets = points.values[:, 0] - cut
    return Clustering((offsets > 0).astype(np.int32), {"margin": np.abs(offsets)})


def run(points):
    return _sides(points, over_one(points, _find_cut()))


def label(group):
    return ByBlock(on_points(_sides, (yield from through(_points, _find_cut()))))


def _fit_in_passes(group=None):
    cut = yield from through(_points, _find_cut())
    counted = yield from count_clusters(on_points(_sides, cut))
    state = {"cut": ByGroup.one_each(np.array([cut])), "numbers": ByGroup.one_each(counted.numbers()[None])}
    return FittedModel(
        state, ModelClusters(np.array([0, 2]), counted.numbers(), counted.sizes, counted.members, True)
    )


def _predict(state, rows):
    found = _sides(rows, state["cut"].values[rows.groups])
    return Clustering(state["numbers"].values[rows.groups, found.labels], found.columns)


MODEL = ModelProtocol(
    lambda block: over_one(block, _fit_in_passes()),
    lambda state, *_: partial(_predict, state),
    _fit_in_passes,
)
