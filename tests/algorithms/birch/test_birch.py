import duckdb
import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.birch import cf_growth
from dbclust.algorithms.birch import method as birch
from dbclust.algorithms.birch.cf_tree import NONE
from dbclust.algorithms.centers import sampling
from dbclust.algorithms.kmeans.method import kmeans
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.errors import TooLargeError
from tests.algorithms.center_definitions import blobs, cut, features_of, nearest, squared_error
from tests.helpers import run_on


def pooled(features):
    mean = np.average(features.means, axis=0, weights=features.weights)
    between = features.weights @ np.square(features.means - mean).sum(axis=1)
    return [features.weights.sum(), *mean, features.deviations.sum() + between]


def leaf_depths(tree, node, depth=0):
    """Checks on the way that every node is within its size and sums up its children."""
    slots = node * tree.room + np.arange(tree.sizes[node])
    if tree.children[slots[0]] == NONE:
        assert len(slots) <= tree.leaf_size
        return {depth}
    assert len(slots) <= tree.branching
    depths = set()
    for slot, child in zip(slots, tree.children[slots], strict=True):
        below = tree.slots.take(child * tree.room + np.arange(tree.sizes[child]))
        np.testing.assert_allclose(pooled(tree.slots.take([slot])), pooled(below), rtol=1e-9, atol=1e-9)
        depths |= leaf_depths(tree, child, depth + 1)
    return depths


@pytest.mark.parametrize(("branching", "leaf_size"), [(2, 2), (3, 9), (8, 4), (32, 32)])
@pytest.mark.parametrize(("rows", "threshold"), [(700, 0.3), (50_000, 0.6), (12_000, None)])
def test_the_tree_is_balanced_and_sums_up_the_rows(rows, threshold, branching, leaf_size):
    values, weights = blobs(rows, 2), np.random.default_rng(0).integers(0, 9, rows) / 2
    tree = cf_growth.build_tree(Points.of(values, weights), None, threshold, branching, leaf_size)
    entries, mean = tree.entries(), np.average(values, axis=0, weights=weights)
    (depth,) = leaf_depths(tree, np.flatnonzero(tree.parents == NONE)[0])
    assert 0 < depth < 30
    np.testing.assert_allclose(
        pooled(entries), [weights.sum(), *mean, weights @ np.square(values - mean).sum(axis=1)]
    )
    if threshold is None:
        assert 500 < len(entries.weights) <= 2048
    else:
        assert np.sqrt(entries.deviations / entries.weights).max() <= threshold * (1 + 1e-12)


def test_waves_over_blocks_build_the_same_tree():
    points = Points.of(blobs(60_000, 3))
    blocks = [(block, sampling.random_keys(block, cf_growth.SEED)) for block in cut(points, 5)]
    samples = [sampling.smallest_keys(block, keys, cf_growth.FIRST_WAVE) for block, keys in blocks]
    growth = cf_growth.first_wave(sampling.merge_samples(samples, cf_growth.FIRST_WAVE), 6, None, 32, 32)
    while growth.reached < 1:
        growth = cf_growth.advance(
            growth, cf_growth.merge_summaries([cf_growth.summarize(*block, growth) for block in blocks])
        )
    for merged, whole in zip(
        growth.tree.entries(), cf_growth.build_tree(points, 6, None, 32, 32).entries(), strict=True
    ):
        assert merged.tolist() == whole.tolist()


def test_sums_of_squares_do_not_cancel(con):
    found = run_on(con, "birch", 1.7e9 + np.array([0, 0.25, 10, 10.25, 20, 20.25]), threshold=0.5)
    assert (found["cluster"], found["cluster_distance"]) == ([0, 0, 1, 1, 2, 2], [0.125] * 6)


def test_the_threshold_bounds_the_radius_and_not_the_distance(con):
    assert run_on(con, "birch", [0, 2], threshold=1)["cluster"] == [0, 0]
    assert run_on(con, "birch", [0, 2], threshold=0.99)["cluster"] == [0, 1]
    for metres, labels in ((560, [0, 0]), (550, [0, 1])):
        assert (
            run_on(con, "birch", [[0, 0], [0.01, 0]], threshold=metres, metric="haversine")["cluster"]
            == labels
        )


@pytest.mark.parametrize("k", [None, 5])
def test_every_row_goes_to_its_nearest_centre(k):
    values = np.round(blobs(5000, 2) * 10)
    fit = birch.fit_birch(Points.of(values), k, 0.5)
    assert fit.labels.tolist() == nearest(values, fit.centers.values).tolist()
    assert len(fit.weights) == k if k else len(fit.weights) > 1024


def test_small_entries_shape_no_centre(con):
    values = [0, 0.1, 0.2, 10, 10.1, 10.2, 100]
    assert run_on(con, "birch", values, k=2, threshold=1)["cluster"] == [0] * 6 + [1]
    found = run_on(con, "birch", values, k=2, threshold=1, min_size=2)
    assert found["cluster"] == [1] * 3 + [0] * 4
    assert found["cluster_distance"][-1] == pytest.approx(89.9)
    assert set(run_on(con, "birch", values, threshold=1, min_size=50)["cluster"]) == {0}


def test_a_threshold_too_large_for_k_still_gives_k_clusters(con):
    assert run_on(con, "birch", [0, 1, 10, 11, 20, 21], k=3, threshold=100)["cluster"] == [0, 0, 1, 1, 2, 2]


def test_scattered_outliers_do_not_fuse_the_clusters():
    values = blobs(60_000, 16, count=12) * 3
    values[:6000] = np.random.default_rng(1).uniform(0, 90, (6000, 16))
    points = Points.of(values)
    assert squared_error(birch.birch(points, 12)) < 1.02 * squared_error(kmeans(points, 12))


def test_the_grid_of_the_paper(shared_data):
    assert (
        squared_error(birch.birch(Points.of(features_of(shared_data / "birch1.parquet")), 100))
        < 1.02 * 9.2773e13
    )


def test_a_tree_over_the_memory_budget_is_refused():
    with (
        runtime.running(runtime.Job(memory_budget=500_000)),
        pytest.raises(TooLargeError, match="raise threshold"),
    ):
        birch.birch(Points.of(blobs(20_000, 2)), threshold=0.0)


def test_a_node_needs_room_for_two(con):
    with pytest.raises(duckdb.Error, match="branching must be a whole number from 2"):
        run_on(con, "birch", [0, 1], branching=1)
