import duckdb
import numpy as np
import pytest

from dbclust.functions.registry import all_methods
from dbclust.functions.reports.choose_k import METHODS
from tests.helpers import blobs, call, call_sql, make_table, run_on

SCORES = ("clusters", "sse", "silhouette", "davies_bouldin", "calinski_harabasz")
OWN_OPTIONS = {
    "kmeans": {"init": "random", "max_iter": 1, "seed": 3},
    "kmedoids": {"metric": "manhattan"},
    "isodata": {"min_size": 5},
    "birch": {"threshold": 0.5},
    "agnes": {"linkage": "ward"},
    "density_peaks": {"kernel": "cutoff"},
    "ordered_clusters": {"order_by": "step", "min_size": 30},
}


def suggestion(trials):
    [k] = np.compress(trials["suggested"], trials["k"])
    return k


def test_every_method_that_takes_k_is_offered():
    takes_k = {name for name, method in all_methods().items() if "k" in [o.name for o in method.options]}
    assert set(METHODS) == takes_k - {"auto_cluster"}


@pytest.mark.parametrize("method", METHODS)
def test_each_row_scores_the_methods_own_result(con, method):
    steps = np.arange(300)
    features = make_table(con, blobs(300), step=steps, g=steps % 2, w=steps % 3)
    shared = {"columns": features, "partition_by": "g", "weight": "w", "scale": "standard"}
    own = OWN_OPTIONS.get(method, {})
    trials = call(con, "choose_k", method=method, k_min=3, k_max=6, **shared, **own)
    assert (trials["g"], trials["k"]) == ([0] * 4 + [1] * 4, [3, 4, 5, 6] * 2)
    assert sum(trials["suggested"][:4]) == sum(trials["suggested"][4:]) == 1
    assert (trials["features"][0], trials["scale"][0]) == (features, "standard")
    for k in (3, 6):
        labelled = f"FROM {call_sql(method, k=k, **shared, **own)}"
        scores = call(con, "cluster_scores", labelled, metric=own.get("metric"), **shared)
        for name in SCORES:
            assert trials[name][k - 3 :: 4] == pytest.approx(scores[name], rel=1e-12)
    shuffled = "FROM t ORDER BY g DESC, hash(x0)"
    assert call(con, "choose_k", shuffled, method=method, k_min=3, k_max=6, **shared, **own) == trials


@pytest.mark.parametrize(
    ("name", "k", "scale"),
    [("s1", 15, "none"), ("unbalance", 8, "none"), ("hepta", 7, "none"), ("wine", 3, "standard")],
)
def test_the_suggestion_is_the_published_count(con, shared_data, name, k, scale):
    source = str(shared_data / f"{name}.parquet")
    assert suggestion(call(con, "choose_k", source, k_max=k + 4, exclude="label", scale=scale)) == k


@pytest.mark.parametrize("method", ["kmeans", "ordered_clusters"])
def test_groups_on_a_line(con, method):
    values = np.random.default_rng(0).normal(np.repeat([0, 5, 11, 40], 150))
    own = {"order_by": "x0"} if method == "ordered_clusters" else {}
    assert suggestion(run_on(con, "choose_k", values, k_max=25, method=method, **own)) == 4


@pytest.mark.parametrize(
    ("levels", "noise"),
    [([0, 2, 0, 2, 0], 1), ([0, 100, 101], 0.2), ([0.1, 0.7, 0.1, 0.3], 0), ([3], 1), ([0, 3] * 4, 1)],
)
def test_the_runs_of_a_sequence_even_where_levels_return(con, levels, noise):
    values = np.random.default_rng(0).normal(np.repeat(levels, 80), noise)
    make_table(con, values, step=np.arange(len(values)))
    trials = call(con, "choose_k", k_min=1, k_max=8, method="ordered_clusters", order_by="step")
    assert suggestion(trials) == len(levels) and trials["k"] == list(range(1, 9))


def test_a_tiny_table_is_not_cut_to_single_rows(con):
    assert suggestion(run_on(con, "choose_k", [0, 1, 10, 13, 30, 31])) == 3


def test_few_distinct_rows(con):
    trials = run_on(con, "choose_k", [1, 1, 5, 5, 9, 9], k_min=1, k_max=5)
    assert (trials["clusters"], trials["sse"], suggestion(trials)) == ([1, 2, 3, 3, 3], [64, 16, 0, 0, 0], 3)
    assert suggestion(run_on(con, "choose_k", [1, 1])) == 2
    assert call(con, "choose_k", "FROM t LIMIT 0")["k"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k_min": 12}, "k_max must be from k_min, which is 12"),
        ({"k_max": 10**6}, "to 1001, not 1000000"),
        ({"method": "dbscan"}, "method must be 'kmeans', "),
        ({"linkage": "ward"}, "'kmeans' has no option linkage.*method := 'agnes'"),
        ({"method": "ordered_clusters"}, "order_by is required"),
        ({"metric": "manhattan"}, "kmeans: metric must be 'euclidean', 'cosine' or 'haversine'"),
        ({"method": "agnes", "linkage": "ward", "metric": "chebyshev"}, "built on means"),
        ({"init": [[0], [1]]}, "init must be 'k-means"),
    ],
)
def test_bad_calls(con, options, message):
    make_table(con, [0, 1])
    with pytest.raises(duckdb.Error, match=f"choose_k: .*{message}"):
        call(con, "choose_k", **options)
