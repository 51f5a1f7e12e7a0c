import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from dbclust.algorithms.dbscan import k_distances
from tests.helpers import METRICS, blobs, call, distance_matrix, make_table, run_on


def suggestion(curve):
    [distance] = np.compress(curve["suggested"], curve["distance"])
    return float(distance)


@pytest.mark.parametrize("metric", METRICS)
def test_the_curve_by_its_definition(con, metric):
    values = (20 * blobs(300)).round()
    curve = run_on(con, "choose_eps", values, metric=metric, min_pts=4)
    expected = np.sort(np.sort(distance_matrix(values, metric), axis=1)[:, 3])
    assert curve["distance"] == pytest.approx(expected, rel=1e-9, abs=1e-12)
    assert curve["rank"] == list(range(1, 301)) and not any(curve["sampled"])
    core = run_on(con, "dbscan", values, metric=metric, min_pts=4, eps=suggestion(curve))["cluster_role"]
    assert np.compress(curve["suggested"], curve["core_share"]) == pytest.approx(
        core.count("core") / 300, abs=0.01
    )


def test_weights_act_as_copies_in_any_order(con):
    values, weights = blobs(400), np.arange(400) % 4
    weighted = run_on(con, "choose_eps", values, weights, min_pts=8)
    copied = run_on(con, "choose_eps", values.repeat(weights, axis=0), min_pts=8)
    assert run_on(con, "choose_eps", values[::-1], weights[::-1], min_pts=8) == weighted
    assert suggestion(weighted) == suggestion(copied) and len(weighted["rank"]) == 300
    steps = [set(zip(curve["distance"], curve["core_share"], strict=True)) for curve in (weighted, copied)]
    assert steps[0] == steps[1]


def test_each_group_has_its_own_curve(con):
    values = np.r_[blobs(200), 64 * blobs(200), blobs(3), np.ones((6, 2))]
    make_table(con, values, g=np.repeat(["a", "b", "few", "same"], [200, 200, 3, 6]))
    found = dict(
        con.sql("SELECT g, distance FROM choose_eps('t', partition_by := 'g') WHERE suggested").fetchall()
    )
    alone = suggestion(call(con, "choose_eps", "FROM t WHERE g = 'a'"))
    assert found == {"a": alone, "b": 64 * alone, "same": 0}
    assert call(con, "choose_eps", "FROM t WHERE g = 'few'")["distance"] == [None] * 3
    assert call(con, "choose_eps", "FROM t LIMIT 0")["rank"] == []


def test_an_outlier_or_many_equal_rows_do_not_move_the_knee(con):
    values, truth = make_moons(1000, noise=0.06, random_state=0)
    eps = suggestion(run_on(con, "choose_eps", values))
    assert adjusted_rand_score(truth, run_on(con, "dbscan", values, eps=eps)["cluster"]) > 0.97
    for extra in ([[1e12, 1e12]], np.full((5000, 2), 9)):
        assert suggestion(run_on(con, "choose_eps", np.r_[values, extra])) == pytest.approx(eps, rel=0.05)


def test_a_sampled_curve_says_so_and_holds_exact_distances(con, monkeypatch):
    values = np.r_[blobs(3000, 6), blobs(100, 6)]
    features = make_table(con, values, g=np.repeat([0, 1], [3000, 100]))
    whole = call(con, "choose_eps", "FROM t WHERE g = 0", columns=features)
    monkeypatch.setattr(k_distances, "_MOST_WORK", 1e6)
    curve = call(con, "choose_eps", "FROM t WHERE g = 0", columns=features)
    assert curve["sampled"] == [True] * 500 and set(curve["distance"]) < set(whole["distance"])
    assert suggestion(curve) == pytest.approx(suggestion(whole), rel=0.15)
    grouped = call(con, "choose_eps", "FROM t ORDER BY g, x1", partition_by="g")
    assert grouped["distance"][:500] == curve["distance"] and grouped["sampled"][500:] == [False] * 100


@pytest.mark.parametrize("lightest", [1e-6, 0.1, 1])
def test_a_sample_of_weighted_rows_holds_exact_distances(con, monkeypatch, lightest):
    values = blobs(2000, 6)
    weights = np.where(values[:, 0] < np.median(values[:, 0]), lightest, 3)
    whole = run_on(con, "choose_eps", values, weights)
    monkeypatch.setattr(k_distances, "_MOST_WORK", 1e6)
    curve = run_on(con, "choose_eps", values, weights)
    assert all(curve["sampled"]) and set(curve["distance"]) < set(whole["distance"])


@pytest.mark.parametrize("name", ["spiral", "s1", "unbalance", "lsun", "hepta", "atom", "chameleon_t4_8k"])
def test_the_suggestion_finds_the_published_groups(con, shared_data, name):
    source = f"SELECT * EXCLUDE (id) FROM '{shared_data / name}.parquet'"
    options = {"exclude": "label", "scale": "none"}
    found = call(con, "dbscan", source, eps=suggestion(call(con, "choose_eps", source, **options)), **options)
    assert adjusted_rand_score(found["label"], found["cluster"]) > 0.8


@pytest.mark.parametrize(
    "options", [{}, {"min_pts": 1}, {"metric": "haversine"}, {"time": "ts", "max_gap": 50}]
)
def test_auto_is_the_suggestion_for_each_group(con, options):
    values = np.r_[blobs(300), 20 * blobs(300, seed=1)]
    features = make_table(con, values, g=np.repeat([0, 1], 300), ts=np.arange(600), w=np.arange(600) % 3)
    options = {"columns": features, "weight": "w", **options}
    found = call(con, "dbscan", eps="auto", partition_by="g", **options)["cluster"]
    spatial = {name: value for name, value in options.items() if name not in ("time", "max_gap")}
    expected = []
    for source in ("FROM t WHERE g = 0", "FROM t WHERE g = 1"):
        eps = suggestion(call(con, "choose_eps", source, **spatial))
        expected += call(con, "dbscan", source, eps=eps, **options)["cluster"]
    assert found == expected and max(found) > 0


@pytest.mark.parametrize("copies", [5, 6000])
def test_auto_where_there_is_no_knee(con, copies):
    assert run_on(con, "dbscan", [0, 1, 2], eps="auto")["cluster"] == [-1] * 3
    assert run_on(con, "dbscan", [7], eps="auto", min_pts=1)["cluster"] == [0]
    assert run_on(con, "dbscan", [0, 1e-9] * copies, eps="auto")["cluster"] == [0, 1] * copies


def test_rows_past_the_knee_are_noise_only_if_they_are_an_even_background(con):
    random = np.random.default_rng(0)
    tight = blobs(2200, spread=0.005)
    speeds = np.exp(random.normal(-4, 1, 60)).repeat(30)
    track = np.cumsum(speeds[:, None] * random.normal(1, 0.2, (1800, 2)), axis=0)
    noise_shares = [
        np.mean(np.array(run_on(con, "dbscan", np.r_[tight, rest], eps="auto")["cluster"]) == -1)
        for rest in (track, random.uniform(-3, 3, (1800, 2)))
    ]
    assert noise_shares[0] <= 0.1 and noise_shares[1] > 0.4


def test_the_suggestion_spans_the_step_of_rounded_values(con):
    make_table(con, np.r_[np.arange(10).repeat(6), blobs(50, 1)[:, 0]], g=np.repeat([0, 1], [60, 50]))
    curve = call(con, "choose_eps", partition_by="g")
    assert curve["distance"][:61] == [0] * 60 + [1.5] and curve["core_share"][60] == 1
    alone = suggestion(call(con, "choose_eps", "FROM t WHERE g = 1", columns="x0"))
    assert np.compress(curve["suggested"], curve["distance"]).tolist() == [1.5, alone]
