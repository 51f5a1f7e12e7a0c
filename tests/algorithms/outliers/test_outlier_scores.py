import duckdb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.neighbors import LocalOutlierFactor

import dbclust
from dbclust.algorithms.outliers.method import outlier_scores
from dbclust.cli import main
from tests.algorithms.density_definitions import awkward_points, reduced_matrix, true_matrix
from tests.helpers import blobs, call, distance_matrix, make_table, run_on, shrink_memory


def by_definition(points, k, method):
    """Over all copies, one row at a time."""
    distances, weights, count = true_matrix(points), points.weights.astype(int), len(points.values)
    neighborhoods = []
    for point, reduced in enumerate(reduced_matrix(points)):
        others = [other for other in np.argsort(reduced, kind="stable") if other != point and weights[other]][
            :k
        ]
        neighborhoods.append([point] * max(weights[point] - 1, 0) + list(np.repeat(others, weights[others])))
    if method == "distance":
        return [distances[point, near[:k][-1]] if near else 0 for point, near in enumerate(neighborhoods)]
    if np.count_nonzero(weights) == 1:
        return [1] * count
    radii = np.array([distances[point, near[-1]] for point, near in enumerate(neighborhoods)])
    density = np.array(
        [
            1 / np.maximum(radii[near], distances[point, near]).mean()
            for point, near in enumerate(neighborhoods)
        ]
    )
    return [density[near].mean() / density[point] for point, near in enumerate(neighborhoods)]


@pytest.mark.parametrize("method", ["lof", "distance"])
@pytest.mark.parametrize("seed", range(40))
def test_it_equals_the_definition(seed, method):
    points, k = awkward_points(seed, most=120), (1, 3, 20, 500)[seed // 4 % 4]
    points.weights[1::3] *= seed % 3 > 0
    found = outlier_scores(points, k, method).columns["outlier_score"]
    assert found == pytest.approx(by_definition(points, k, method))


def test_it_equals_scikit_learn_in_any_order_on_a_large_table(con):
    values = blobs(130_000)
    found = run_on(con, "outlier_scores", values, neighbors=5)
    assert list(found) == ["x0", "x1", "outlier_score"]
    expected = -LocalOutlierFactor(n_neighbors=5).fit(values).negative_outlier_factor_
    assert np.allclose(found["outlier_score"], expected, rtol=1e-5)
    assert (
        run_on(con, "outlier_scores", values[::-1], neighbors=5)["outlier_score"]
        == found["outlier_score"][::-1]
    )


def test_many_equal_rows_make_no_score_wild(con):
    values = np.r_[blobs(300), blobs(300)[:3].repeat(500, axis=0), [[9, 9]]]
    scores = np.array(run_on(con, "outlier_scores", values)["outlier_score"])
    assert scores.argmax() == len(values) - 1 and scores[:-1].max() < 5
    assert run_on(con, "outlier_scores", np.ones((30, 2)))["outlier_score"] == [1] * 30


@pytest.mark.parametrize("in_blocks", [False, True])
def test_groups_are_apart_and_gaps_are_null(con, monkeypatch, in_blocks):
    values, groups = (
        np.r_[blobs(80), 9 * blobs(60), [[0, 0]], [[np.nan, 0]]],
        np.repeat([0, 1, 2, 0], [80, 60, 1, 1]),
    )
    make_table(con, values, g=groups)
    alone = [
        call(con, "outlier_scores", f"FROM t WHERE g = {g}", exclude="g")["outlier_score"] for g in range(3)
    ]
    if in_blocks:
        shrink_memory(monkeypatch)
    found = call(con, "outlier_scores", partition_by="g")["outlier_score"]
    assert found == [*alone[0][:-1], *alone[1], 1, None]


def test_a_score_is_no_feature_and_no_column_is_lost(con):
    make_table(con, blobs(200))
    con.execute("CREATE TABLE once AS FROM outlier_scores('t')")
    twice = call(con, "outlier_scores", "once")
    assert twice["outlier_score"] == twice["previous_outlier_score"]
    assert call(con, "outlier_scores", output="odd")["odd"] == twice["outlier_score"]
    assert (
        call(con, "kmeans", "FROM outlier_scores('t')", k=3)["cluster"] == call(con, "kmeans", k=3)["cluster"]
    )
    assert call(con, "outlier_scores", "FROM t LIMIT 0") == {"x0": [], "x1": [], "outlier_score": []}


NEW = np.array([[0.1, 0.2], [5, 5], [50, -50]])


def test_against_centres_it_is_the_distance_to_the_nearest(con):
    make_table(con, blobs(300))
    make_table(con, NEW, "new")
    con.execute("CREATE TABLE m AS FROM cluster_model('t', 'kmeans', k := 4, scale := 'standard')")
    scores = call(con, "outlier_scores", "new", model="m")
    assert list(scores) == ["x0", "x1", "outlier_score"]
    assert scores["outlier_score"] == call(con, "cluster_predict", "new", model="m")["cluster_distance"]
    assert dbclust.label(con, "new", "outlier_scores", model="m") == (3, ["outlier_score"])
    assert con.table("new").to_arrow_table().to_pydict() == scores
    with pytest.raises(duckdb.Error, match="Leave out scale, neighbors; or leave out model"):
        call(con, "outlier_scores", "new", model="m", scale="none", neighbors=5)


@pytest.mark.parametrize("timed", ["", ", time := 'ts', max_gap := 100"])
def test_against_dbscan_it_ranks_the_noise_too(con, timed):
    values = blobs(300)
    make_table(con, values, **({"ts": np.arange(300)} if timed else {}))
    make_table(con, NEW, "new", ts=[0, 0, 0])
    is_core = np.array(con.sql(f"SELECT cluster_role = 'core' FROM dbscan('t', 0.2{timed})").fetchall())[:, 0]
    found = call(con, "outlier_scores", "new", model=f"FROM cluster_model('t', 'dbscan', eps := 0.2{timed})")
    assert found["outlier_score"] == pytest.approx(
        distance_matrix(np.r_[NEW, values[is_core]])[:3, 3:].min(axis=1)
    )


def test_against_a_mixture_it_is_the_negative_log_density(con):
    values = np.random.default_rng(0).normal(size=2000)
    make_table(con, values)
    make_table(con, [0, 3], "new")
    found = call(con, "outlier_scores", "new", model="FROM cluster_model('t', 'gaussian_mixture', k := 1)")
    expected = np.log(2 * np.pi * values.var()) / 2 + (np.array([0, 3]) - values.mean()) ** 2 / (
        2 * values.var()
    )
    assert found["outlier_score"] == pytest.approx(expected, rel=0.01)


def test_python_the_command_line_and_plot(con, tmp_path):
    frame = pd.DataFrame(np.r_[blobs(200), [[9, 9]]], columns=["x", "y"])
    result = dbclust.cluster(frame, "outlier_scores", method="distance")
    scores = result.df()["outlier_score"]
    assert scores.argmax() == 200
    frame.to_csv(tmp_path / "in.csv", index=False)
    arguments = [
        "outlier_scores",
        str(tmp_path / "in.csv"),
        "--method",
        "distance",
        "-o",
        str(tmp_path / "out.csv"),
    ]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert pd.read_csv(tmp_path / "out.csv")["outlier_score"].to_numpy() == pytest.approx(scores.to_numpy())
    for rows in (result, result.df()):
        axes, bar = dbclust.plot(rows).axes
        assert (axes.get_xlabel(), axes.get_ylabel(), bar.get_ylabel()) == ("x", "y", "outlier_score")
        assert axes.collections[-1].get_offsets()[-1].tolist() == [9, 9]
