import duckdb
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from dbclust import runtime
from dbclust.algorithms.distances import metrics
from dbclust.algorithms.hierarchy import distance_rows, single
from dbclust.algorithms.hierarchy.clusters import agnes, linkage_edges
from dbclust.algorithms.primitives.merge_tree import merges_of
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.errors import TooLargeError
from tests.algorithms.density_definitions import awkward_points, in_groups, partition
from tests.helpers import METRICS, blobs, call, distance_matrix, make_table, run_on, same_partition

LINKAGES = ("single", "complete", "average", "ward")


def linkage_matrix(values, linkage, weights=None):
    points = Points.of(np.reshape(values, (len(values), -1)), weights)
    return np.column_stack(merges_of(linkage_edges(points, linkage), points.weights))


def between(values, weights, one, other, linkage):
    """The definition of the distance between two clusters."""
    if linkage == "ward":
        (w, mean), (v, other_mean) = (
            (weights[rows].sum(), np.average(values[rows], 0, weights[rows])) for rows in (one, other)
        )
        return np.sqrt(2 * w * v / (w + v)) * np.linalg.norm(mean - other_mean)
    distances = np.linalg.norm(values[one][:, None] - values[other], axis=2)
    if linkage == "average":
        return np.average(distances, weights=np.outer(weights[one], weights[other]))
    return distances.min() if linkage == "single" else distances.max()


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(
    ("rows", "dimensions"), [(2, 1), (3, 2), (128, 3), (700, 1), (1500, 2), (900, 8), (400, 40), (301, 100)]
)
def test_merges_and_heights_equal_scipys(linkage, rows, dimensions):
    values = blobs(rows, dimensions, seed=rows)
    np.testing.assert_allclose(linkage_matrix(values, linkage), hierarchy.linkage(values, linkage), rtol=1e-9)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_one_chain_through_every_point(linkage):
    values = np.log(np.arange(1.0, 800))[:, None] + np.random.default_rng(0).normal(0, 1e-9, (799, 1))
    np.testing.assert_allclose(linkage_matrix(values, linkage), hierarchy.linkage(values, linkage), rtol=1e-9)


@pytest.mark.parametrize("linkage", ["complete", "average"])
def test_a_row_for_every_pair_fits_the_matrix(linkage):
    """Tight pairs whose gaps keep shrinking: the chain merges them all before any two of them."""
    starts = np.sqrt(np.arange(1.0, 1500))
    values = np.sort(np.r_[starts, starts + np.random.default_rng(0).uniform(0, 1e-7, 1499)])[:, None]
    np.testing.assert_allclose(
        linkage_matrix(values, linkage)[:, 2], hierarchy.linkage(values, linkage)[:, 2], rtol=1e-9
    )


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("seed", range(4))
def test_with_ties_and_weights_every_merge_joins_a_nearest_pair(monkeypatch, linkage, seed):
    if seed < 2:
        monkeypatch.setattr("dbclust.algorithms.hierarchy.clusters.SMALL", 0)
    random = np.random.default_rng(seed)
    values = np.unique(random.integers(0, 5, (24, 2)), axis=0) * 0.1
    weights = random.choice([0.5, 1, 3], len(values)) if seed % 2 else np.ones(len(values))
    clusters = {leaf: [leaf] for leaf in range(len(values))}
    for node, (left, right, height, size) in enumerate(linkage_matrix(values, linkage, weights), len(values)):
        members = list(clusters.values())
        least = min(between(values, weights, a, b, linkage) for a in members for b in members if a < b)
        one, other = clusters.pop(left), clusters.pop(right)
        assert between(values, weights, one, other, linkage) == pytest.approx(least) == height
        clusters[node] = one + other
        assert size == weights[clusters[node]].sum()


@pytest.mark.parametrize("linkage", LINKAGES[:3])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_cut_by_k_and_by_height(con, linkage, metric):
    values = blobs(200, seed=3) * 20
    tree = hierarchy.linkage(squareform(distance_matrix(values, metric), checks=False), linkage)
    expected = hierarchy.fcluster(tree, 7, "maxclust")
    for level in ({"k": 7}, {"cut": tree[-7:-5, 2].mean()}):
        found = run_on(con, "agnes", values, linkage=linkage, metric=metric, **level)
        assert same_partition(found["cluster"], expected)


@pytest.mark.parametrize("seed", range(30))
def test_single_linkage_from_its_top_alone_is_that_of_the_whole_tree(monkeypatch, seed):
    points = awkward_points(seed, most=1500)
    heights = linkage_edges(points, "single").heights
    groups = in_groups([points, points])
    levels = [(1, None), (2, None), (7, None), *((None, cut) for cut in (0.0, *heights[-9::4]))]
    expected = [
        partition(agnes(rows, k, "single", cut).labels) for k, cut in levels for rows in (points, groups)
    ]
    monkeypatch.setattr(single, "_LEAST_ROWS", 1)
    found = [
        partition(agnes(rows, k, "single", cut).labels) for k, cut in levels for rows in (points, groups)
    ]
    assert found == expected


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_ward_on_the_sphere_starts_from_the_metrics_distance(con, metric):
    values = [[50, 10], [50.01, 10.01], [10, 40]]
    heights = run_on(con, "dendrogram", values, linkage="ward", metric=metric)["height"]
    assert heights[0] == pytest.approx(distance_matrix(values, metric)[0, 1], rel=1e-6)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_tied_heights_give_the_same_clusters_in_any_row_order(con, linkage):
    found = set()
    for order in ([0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]):
        result = run_on(con, "agnes", order, k=2, linkage=linkage)
        found.add(tuple(sorted(zip(result["x0"], result["cluster"], strict=True))))
    (only,) = found
    assert {label for _, label in only} == {0, 1}


@pytest.mark.parametrize("linkage", LINKAGES)
def test_small_cases(con, linkage):
    def labels(values, weights=None, **options):
        return run_on(con, "agnes", values, weights, linkage=linkage, **options)["cluster"]

    assert labels([1, 1, 1, 9, 9], k=3) == labels([1, 1, 1, 9, 9], cut=0) == [0, 0, 0, 1, 1]
    assert labels([7], k=2) == [0]
    assert labels([0, 2, 10], cut=2) == [0, 0, 1]
    assert labels(1.7e9 + np.array([0, 0.25, 10, 10.25, 20, 20.25]), cut=0.5) == [0, 0, 1, 1, 2, 2]
    assert labels([0, 1, 5, 6, 1e15], k=3) == [0, 0, 1, 1, 2]
    assert labels([0, 4, 1000], [1, 1, 0], k=2) == [0, 1, 1]
    assert labels([0, 1, 2, 3, 4], [1, 0, 0, 0, 1], cut=1) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_groups_are_cut_apart(con, linkage):
    random = np.random.default_rng(1)
    groups = random.permutation(np.repeat(np.arange(6), [1, 400, 2, 2500, 30, 90]))
    values = blobs(len(groups))
    make_table(con, values, g=groups)
    labels = np.array(call(con, "agnes", k=3, linkage=linkage, partition_by="g")["cluster"])
    assert labels[groups == 0].tolist() == [0]
    for group in range(1, 6):
        tree = hierarchy.linkage(values[groups == group], linkage)
        assert same_partition(labels[groups == group], hierarchy.fcluster(tree, 3, "maxclust"))


@pytest.mark.parametrize("linkage", ["single", "ward"])
def test_a_large_table_needs_no_matrix(con, linkage):
    con.execute("SET memory_limit = '400MB'")
    con.execute("""
        CREATE TABLE t AS
        SELECT i % 3 AS truth, truth * 10 + hash(i) % 1000 / 1000 AS x, hash(-i) % 1000 / 1000 AS y
        FROM range(150000) AS numbers(i)""")
    pairs = f"SELECT DISTINCT truth, cluster FROM agnes('t', 3, '{linkage}', columns := ['x', 'y'])"
    assert sorted(con.sql(pairs).fetchall()) == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("linkage", ["complete", "average"])
def test_a_matrix_that_cannot_fit_is_refused(con, linkage):
    con.execute("SET memory_limit = '2GB'")
    con.execute("CREATE TABLE t AS SELECT sqrt(i) AS x FROM range(1000000) AS numbers(i)")
    with pytest.raises(duckdb.Error, match=rf"{linkage} linkage of 1,000,000 .* TB.* budget is .*'ward'"):
        call(con, "agnes", k=2, linkage=linkage)
    assert con.sql("SELECT count(*) FROM t").fetchall() == [(1000000,)]


@pytest.mark.parametrize("linkage", [*LINKAGES, "diana"])
def test_threads_change_nothing(linkage):
    values = np.unique(np.rint(blobs(4000, 3) * 30), axis=0)
    trees = []
    for threads in (1, 3):
        with runtime.running(runtime.Job(threads=threads)):
            trees.append(linkage_matrix(values, linkage))
    np.testing.assert_array_equal(*trees)


@pytest.mark.parametrize("linkage", ["complete", "average", "diana"])
@pytest.mark.parametrize("metric", [metrics.EUCLIDEAN, metrics.MANHATTAN, metrics.CHEBYSHEV])
def test_measuring_wide_rows_ahead_changes_nothing(monkeypatch, linkage, metric):
    points = Points.of(blobs(203, 100), metric=metric)
    ahead = linkage_edges(points, linkage)
    monkeypatch.setattr(distance_rows, "_LARGEST_MATRIX", 0)
    np.testing.assert_array_equal(linkage_edges(points, linkage), ahead)


def test_the_memory_budget_never_settles_wards_ties():
    values = np.unique(np.random.default_rng(0).integers(0, 2, (600, 100)), axis=0)
    roomy = linkage_matrix(values, "ward")
    with runtime.running(runtime.Job(memory_budget=2_000_000)):
        np.testing.assert_array_equal(linkage_matrix(values, "ward"), roomy)
    with runtime.running(runtime.Job(memory_budget=500_000)), pytest.raises(TooLargeError, match="'single'"):
        linkage_matrix(values, "ward")


def test_ward_weighs_wide_rows_as_it_does_narrow_ones():
    values, weights = blobs(150), np.random.default_rng(0).choice([0.5, 1, 7], 150)
    wide = linkage_matrix(np.pad(values, ((0, 0), (0, 100))), "ward", weights)
    np.testing.assert_allclose(wide, linkage_matrix(values, "ward", weights))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("agnes", {}, "agnes: needs k or cut"),
        ("diana", {}, "diana: needs k or cut"),
        ("agnes", {"k": 2, "cut": 1}, "only one of k and cut"),
        ("diana", {"k": 2, "cut": 1}, "only one of k and cut"),
        ("agnes", {"k": 0}, "k must be a whole number from 1 up, or 'auto', not 0"),
        ("agnes", {"cut": -1}, "cut must be a finite number from 0 up"),
        ("agnes", {"k": 2, "linkage": "median"}, "'single', 'complete', 'average' or 'ward', not 'median'"),
        ("agnes", {"k": 2, "linkage": "ward", "metric": "manhattan"}, "built on means.*'average'"),
        ("dendrogram", {"linkage": "ward", "metric": "chebyshev"}, "built on means"),
        ("dendrogram", {"linkage": "median"}, "'ward' or 'diana', not 'median'"),
    ],
)
def test_bad_options(con, function, options, message):
    with pytest.raises(duckdb.Error, match=message):
        run_on(con, function, [0, 1, 2], **options)


@pytest.mark.parametrize(
    ("options", "linkage"),
    [
        ({"k": 4}, "ward"),
        ({"k": 4, "metric": "cosine"}, "ward"),
        ({"k": 4, "metric": "manhattan"}, "average"),
        ({"cut": 0.2}, "single"),
    ],
)
def test_the_default_linkage(con, options, linkage):
    values = blobs(200, spread=0.6)
    assert run_on(con, "agnes", values, **options) == run_on(con, "agnes", values, linkage=linkage, **options)
