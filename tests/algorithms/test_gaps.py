"""The cuts of a neighbour graph, against their definitions."""

import numpy as np
import pytest

from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.scores.gaps import neighbor_graph
from tests.helpers import distance_matrix

NO_FEATURES = np.empty(0, np.int64)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_count_the_links_to_the_ten_nearest(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(200, dtype=np.int32) % 3
    # So long and thin that the axis along which a cluster is halved is the first.
    values = np.c_[random.choice([-1, 1], 200) * random.uniform(0.2, 9, 200), random.normal(0, 1e-3, 200)]
    weights = random.integers(1, 4, 200).astype(float)
    cuts = neighbor_graph(Points.of(values, weights), NO_FEATURES, 0).cuts(labels)

    weights /= weights.mean()
    links = np.zeros((200, 200))
    np.put_along_axis(links, distance_matrix(values).argsort(axis=1)[:, 1:11], 0.1, axis=1)
    links *= np.sqrt(np.outer(weights, weights))
    links += links.T
    for label in range(3):
        inside = labels == label
        right = values[:, 0] > np.average(values[inside, 0], weights=weights[inside])
        assert cuts.sizes[label] == pytest.approx(weights[inside].sum())
        assert cuts.border[label] == pytest.approx(links[inside][:, ~inside].sum())
        assert cuts.middle[label] == pytest.approx(links[inside & right][:, inside & ~right].sum())


def test_the_steps_of_a_rounded_feature_are_no_gaps():
    random = np.random.default_rng(0)
    points = Points.of(np.c_[random.integers(0, 2, 600), random.uniform(size=600)])
    labels = points.values[:, 0].astype(np.int32)
    assert neighbor_graph(points, NO_FEATURES, 0).cuts(labels).are_clear()
    assert not neighbor_graph(points, np.arange(2), 0).cuts(labels).are_clear()
