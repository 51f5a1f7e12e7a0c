import duckdb
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from dbclust import runtime
from dbclust.algorithms.hdbscan.method import hdbscan
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.errors import TooLargeError
from tests.algorithms.density_definitions import (
    awkward_points,
    check_groups_are_apart,
    check_weightless_rows_have_no_pull,
    core_distances,
    partition,
    true_matrix,
)
from tests.helpers import blobs, call, make_table, run_on


def by_definition(points, min_cluster_size, min_pts, leaves=False, min_radius=0, distances=None):
    """Labels and strengths, by removing the highest edges of the complete graph on all copies."""
    copies = np.repeat(np.arange(len(points.values)), points.weights.astype(int))
    distances = (true_matrix(points) if distances is None else distances)[np.ix_(copies, copies)]
    core = core_distances(distances, np.ones(len(copies)), min_pts)
    reach = np.maximum(distances, np.maximum.outer(core, core))
    for via in range(len(reach)):  # now the height at which each pair parts
        reach = np.minimum(reach, np.maximum.outer(reach[via], reach[via]))

    def best_within(members, birth, is_root):
        """The total stability, and the (members, strengths) of the clusters that give it."""
        exits, left, parts = np.empty(len(copies)), members, [members]
        while len(parts) == 1:
            left = parts[0]
            heights = reach[np.ix_(left, left)]
            exits[left] = heights.max()
            count, part = connected_components(heights < heights.max())
            parts = [left[part == p] for p in range(count) if (part == p).sum() >= min_cluster_size]
        exits = exits[members]
        below = [best_within(part, exits.min(), False) for part in parts]
        total = sum(stability for stability, _ in below)
        with np.errstate(all="ignore"):
            own = np.sum(1 / exits - 1 / birth)
            strengths = np.minimum(1, exits[exits > 0].min(initial=np.inf) / exits)
        is_best = not parts if leaves else own >= total
        if not is_root and (is_best or exits.min() < min_radius):
            return max(own, total), [(members, strengths)]
        return total, [cluster for _, clusters in below for cluster in clusters]

    labels, strength = np.full(len(points.values), -1), np.zeros(len(points.values))
    for label, (members, strengths) in enumerate(best_within(np.arange(len(copies)), np.inf, True)[1]):
        labels[copies[members]], strength[copies[members]] = label, strengths
    return labels, strength


@pytest.mark.parametrize("seed", range(60))
def test_it_equals_the_definition(seed):
    points = awkward_points(seed, most=100)
    min_cluster_size, min_pts = 2 + seed % 6, (1, 3, 5, 9, 4, 2, 70)[seed // 3 % 7]
    found = hdbscan(points, min_cluster_size, min_pts)
    labels, strength = by_definition(points, min_cluster_size, min_pts)
    assert partition(found.labels) == partition(labels)
    assert found.columns["strength"] == pytest.approx(strength)


@pytest.mark.parametrize("seed", range(30))
def test_leaves_and_min_radius_equal_the_definition(seed):
    points, leaves = awkward_points(seed, most=100), seed % 2 == 0
    min_radius = np.quantile(true_matrix(points), (0, 0.05, 0.15, 0.3)[seed // 2 % 4])
    found = hdbscan(points, 3, 2, selection="leaf" if leaves else "eom", min_radius=min_radius)
    assert partition(found.labels) == partition(by_definition(points, 3, 2, leaves, min_radius)[0])


def test_a_single_cluster_leaves_out_its_outliers(con):
    values = np.r_[np.random.default_rng(0).normal(size=(1000, 2)), [[30, 0], [0, -50]]]
    assert max(run_on(con, "hdbscan", values, min_cluster_size=5)["cluster"]) > 0
    labels = run_on(con, "hdbscan", values, min_cluster_size=5, allow_single_cluster=True)["cluster"]
    assert set(labels) == {0, -1} and labels[-2:] == [-1, -1] and labels.count(0) > 930
    wide = run_on(con, "hdbscan", values, min_cluster_size=5, allow_single_cluster=True, min_radius=40)
    assert wide["cluster"] == [0] * 1001 + [-1]
    assert set(run_on(con, "hdbscan", values, allow_single_cluster=False)["cluster"]) == {-1}
    apart = run_on(con, "hdbscan", blobs(900, spread=0.02), min_cluster_size=5, allow_single_cluster=True)
    assert max(apart["cluster"]) == 3


def test_new_options_follow_the_released_ones(con):
    make_table(con, blobs(100))
    by_place = con.sql("FROM hdbscan('t', 10, 5, ['x0'])").to_arrow_table().to_pydict()
    assert by_place == call(con, "hdbscan", min_cluster_size=10, min_pts=5, columns=["x0"])


def test_it_equals_scikit_learn_where_no_heights_tie(con):
    values = blobs(1500, count=6)
    theirs = HDBSCAN(min_cluster_size=20, min_samples=2, copy=True).fit(values)
    ours = run_on(con, "hdbscan", values, min_cluster_size=20, min_pts=2)
    assert partition(ours["cluster"]) == partition(theirs.labels_)
    assert ours["cluster_strength"] == pytest.approx(theirs.probabilities_)


@pytest.mark.parametrize("name", ["hepta", "atom", "lsun", "unbalance"])
def test_it_finds_the_published_groups(con, shared_data, name):
    found = call(con, "hdbscan", str(shared_data / f"{name}.parquet"), exclude="label", min_cluster_size=15)
    assert adjusted_rand_score(found["label"], found["cluster"]) > 0.94


@pytest.mark.parametrize(
    "options", [{}, {"min_cluster_size": 5}, {"min_cluster_size": 5, "allow_single_cluster": True}]
)
def test_groups_are_apart(options):
    check_groups_are_apart(hdbscan, **options)


def test_weightless_rows_have_no_pull():
    check_weightless_rows_have_no_pull(hdbscan)


def test_a_weightless_row_joins_a_cluster_only_if_near(con):
    found = run_on(con, "hdbscan", [0, 1, 2, 10, 11, 12, 0.5, 14, 50], [1] * 6 + [0] * 3, min_cluster_size=3)
    assert found["cluster"] == [0, 0, 0, 1, 1, 1, 0, 1, -1]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([7, 7, 7], [0, 0, 0]),
        ([7, 7], [-1, -1]),
        ([7, 7, 7, 9, 9, 9], [0, 0, 0, 1, 1, 1]),
        ([0, 1, 2, 3], [-1] * 4),
        ([1.7e9 + x for x in (0, 0.25, 0.5, 10, 10.25, 10.5, 99)], [0, 0, 0, 1, 1, 1, -1]),
        ([0, 1, 2, np.nan, 10, 11, 12, np.inf], [0, 0, 0, None, 1, 1, 1, None]),
    ],
)
def test_small_cases(con, values, labels):
    assert run_on(con, "hdbscan", values, min_cluster_size=3)["cluster"] == labels


def test_a_large_table_keeps_its_labels_in_any_order(con):
    values = blobs(150_000, count=5, spread=0.02).round(4)
    forward, backward = (
        run_on(con, "hdbscan", rows, min_cluster_size=500, min_pts=5) for rows in (values, values[::-1])
    )
    assert set(forward["cluster"]) - {-1} == set(range(5))
    assert forward == {name: column[::-1] for name, column in backward.items()}


def test_a_cluster_of_one_is_refused(con):
    with pytest.raises(duckdb.Error, match="min_cluster_size must be a whole number from 2 up, not 1"):
        run_on(con, "hdbscan", [0, 1], min_cluster_size=1)


def test_work_past_the_budget_is_refused():
    with runtime.running(runtime.Job(memory_budget=10_000)), pytest.raises(TooLargeError, match="use dbscan"):
        hdbscan(Points.of(blobs(1000)))
