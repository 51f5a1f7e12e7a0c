"""What all five centre-based methods promise, also on tables large enough to be sampled."""

import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.primitives.points import Points
from dbclust.functions.declarations import load
from dbclust.functions.registry import all_methods
from tests.algorithms.center_definitions import blobs
from tests.helpers import call, make_table, run_on

METHODS = ("kmeans", "bisecting_kmeans", "kmedoids", "isodata", "birch")

pytestmark = pytest.mark.parametrize("method", METHODS)


def run(method, values, k, weights=None, threads=2):
    with runtime.running(runtime.Job(threads=threads)):
        found = load(all_methods()[method].run)(Points.of(values, weights), k=k)
    return np.column_stack([found.labels, found.columns["distance"]])


@pytest.mark.parametrize("distinct", [900, 24_000])
def test_shuffled_copies_on_one_thread_equal_weights_on_three(method, distinct):
    random = np.random.default_rng(0)
    values, weights = blobs(distinct, 2), random.integers(0, 5, distinct) * (1 if distinct > 1000 else 10)
    rows = random.permutation(np.arange(distinct).repeat(weights))
    assert np.array_equal(
        run(method, values[rows], 7, threads=1), run(method, values, 7, weights, threads=3)[rows]
    )


def test_a_far_outlier_and_an_offset_cost_no_precision(method):
    pairs = 1.7e9 + np.array([0, 0.25, 10, 10.25, 20, 20.25])
    found = run(method, np.append(pairs.repeat(5), 1e30)[:, None], 4)
    if method != "isodata":
        assert len(set(found[:, 0])) == 4
        assert set(found[:, 1]) == ({0, 0.25} if method == "kmedoids" else {0, 0.125})
    assert found[-1, 1] == 0


def test_a_far_row_of_a_large_table_is_found(method):
    found = run(method, np.vstack([blobs(20_000, 2), [[1e6, 0]]]), 7)
    assert found[-1, 1] == 0
    assert found[:-1, 1].mean() < 1.4


def test_k_over_the_distinct_rows_makes_each_a_cluster(con, method):
    for k in (3, 2_000_000_000):
        found = run_on(con, method, [1, 1, 1, 9, 9], k=k)
        assert (found["cluster"], found["cluster_distance"]) == ([0, 0, 0, 1, 1], [0] * 5)


def test_a_small_group_does_not_end_the_query(con, method):
    make_table(con, [0, 1, 9, 5], g=list("AAAB"))
    assert call(con, method, k=2, partition_by="g")["cluster"] == [0, 0, 1, 0]


def test_a_row_of_no_weight_is_no_centre(con, method):
    found = run_on(con, method, [0, 4, 1000], [1, 1, 0], k=2)
    assert (found["cluster"], found["cluster_distance"]) == ([0, 1, 1], [0, 0, 996])


def test_groups_of_all_sizes_come_out_as_they_do_alone(con, method):
    sizes = [40, 2, 17_000, 300, 5, 3000]
    values = blobs(sum(sizes), 2)
    make_table(con, values, g=np.arange(len(sizes)).repeat(sizes))
    together = call(con, method, k=4, partition_by="g")
    alone = [call(con, method, f"FROM t WHERE g = {group}", k=4, exclude="g") for group in range(len(sizes))]
    for column in ("cluster", "cluster_distance"):
        assert together[column] == [value for part in alone for value in part[column]]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_small_lattices_get_k_clusters(con, method, metric):
    random = np.random.default_rng(1)
    groups = random.integers(0, 60, 600)
    values = random.choice([-1, 1], (600, 3))
    make_table(con, values, g=groups)
    for k in (1, 2, 5, 7):
        labels = np.array(call(con, method, k=k, partition_by="g", metric=metric)["cluster"])
        for group in np.unique(groups):
            distinct, count = (
                len(np.unique(values[groups == group], axis=0)),
                len(set(labels[groups == group])),
            )
            assert (
                k / 2 <= count <= 2 * k
                if method == "isodata" and distinct >= k
                else count == min(k, distinct)
            )


@pytest.mark.parametrize(("unit", "weight"), [(2.0**425, 2.0**47), (2.0**-425, 1), (1, 2.0**-300)])
def test_extreme_magnitudes_change_no_label(con, method, unit, weight):
    values, weights = blobs(5000, 2), np.full(5000, 3.0)
    usual = run_on(con, method, values, weights, k=6)["cluster"]
    assert run_on(con, method, values * unit, weights * weight, k=6)["cluster"] == usual


def test_rows_whose_mean_has_no_direction_get_a_centre_on_the_sphere(con, method):
    found = run_on(con, method, [[0, 1], [0, -1]], k=1, metric="cosine")
    assert sum(found["cluster_distance"]) == pytest.approx(2 if len(set(found["cluster"])) == 1 else 0)
