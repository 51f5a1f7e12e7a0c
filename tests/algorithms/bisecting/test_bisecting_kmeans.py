import numpy as np
import pytest

from dbclust.algorithms.bisecting import method as bisecting
from dbclust.algorithms.centers import sampling
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sums import merge_sums
from tests.algorithms.center_definitions import blobs, cut
from tests.helpers import run_on, same_partition


def error(values):
    return np.square(values - values.mean()).sum()


def greedy_splits(values, k):
    """In one dimension, the best split of a cluster is at one of the gaps between its values."""
    clusters = [np.sort(values)]
    while len(clusters) < k:
        _, place, gap = max(
            (error(cluster) - error(cluster[:gap]) - error(cluster[gap:]), place, gap)
            for place, cluster in enumerate(clusters)
            for gap in range(1, len(cluster))
        )
        clusters[place : place + 1] = np.split(clusters[place], [gap])
    return np.searchsorted([cluster[-1] for cluster in clusters], values)


@pytest.mark.parametrize("seed", range(8))
def test_each_split_is_the_one_that_gains_most(seed):
    random = np.random.default_rng(seed)
    # Gaps of unlike sizes leave 2-means little room for a local optimum.
    values = np.cumsum(2.0 ** random.permutation(9)).repeat(random.integers(3, 30, 9))
    values += random.normal(0, 0.01, len(values))
    for k in (2, 4, 7):
        found = bisecting.bisecting_kmeans(Points.of(values[:, None]), k)
        assert same_partition(found.labels, greedy_splits(values, k))


def test_a_split_that_gains_more_comes_before_the_cluster_with_more_error(con):
    ball = np.random.default_rng(0).normal(size=(200, 10))
    pair = np.full((40, 10), 100.0)
    pair[:20, 0] += 8
    labels = run_on(con, "bisecting_kmeans", np.vstack([ball, pair]), k=3)["cluster"]
    assert labels == [0] * 200 + [2] * 20 + [1] * 20


@pytest.mark.parametrize("rows", [500, 30_000])
def test_one_more_cluster_splits_one(rows):
    points = Points.of(blobs(rows, 3))
    coarse, fine = (bisecting.bisecting_kmeans(points, k).labels for k in (9, 10))
    assert len(set(zip(coarse, fine, strict=True))) == 10


def test_the_steps_over_blocks_give_the_same_tree_and_it_predicts_the_labels():
    points = Points.of(blobs(30_000, 2))
    sample = sampling.representatives(points, bisecting.sample_size(9), bisecting.GUIDE_CENTERS, 0)
    tree = earlier = bisecting.grow_tree(sample, 9, 300, 0)
    for _ in range(bisecting.REFINEMENTS):
        sums = merge_sums([bisecting.summarize(block, tree) for block in cut(points, 3)])
        tree, earlier = bisecting.refine(tree, earlier, sums, points.metric)
    assert tree.nodes.values.tolist() == bisecting.fit_bisecting(points, 9).nodes.values.tolist()
    assert (
        bisecting.label_rows(points, tree).labels.tolist()
        == bisecting.bisecting_kmeans(points, 9).labels.tolist()
    )


def test_a_refinement_that_empties_a_leaf_is_undone():
    points = Points.of([[0.0], [1.0], [10.0]])
    earlier = bisecting.fit_bisecting(points, 3)
    astray = earlier._replace(nodes=earlier.nodes._replace(values=earlier.nodes.values + 100))
    tree, _ = bisecting.refine(astray, earlier, bisecting.summarize(points, astray), points.metric)
    assert tree.nodes.values.tolist() == earlier.nodes.values.tolist()
