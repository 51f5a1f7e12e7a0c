"""cluster_drift."""

from pathlib import Path

import duckdb
import numpy as np
import pytest

import dbclust
from tests.helpers import call, make_table
from tests.models.helpers import fit, make_rows

XY = ["x0", "x1"]
METHODS = {
    "kmeans": {"k": 3},
    "gaussian_mixture": {"k": 3},
    "dbscan": {"eps": 0.3},
    "hdbscan": {"min_cluster_size": 30},
    "agnes": {"k": 3},
}


def draw(count, seed, shares=(0.5, 0.3, 0.2), shift=0.0):
    """Three round clusters, of which the second may have moved aside."""
    random = np.random.default_rng(seed)
    centers = np.array([[0, 0], [12, shift], [24, 0]])
    return centers[random.choice(3, count, p=shares)] + random.normal(size=(count, 2))


def drift(con, source="t", model="m", **options):
    return call(con, "cluster_drift", source, model=model, **options)


def reasons(con, source="t"):
    found = drift(con, source)
    rows = zip(found["cluster"], found["drifted"], found["reason"], strict=True)
    return {cluster: reason for cluster, drifted, reason in rows if drifted}


@pytest.mark.parametrize("method", METHODS)
def test_it_is_quiet_on_the_same_source_and_fires_on_another(con, method):
    make_table(con, draw(2000, 0))
    fit(con, method, **METHODS[method])
    assert reasons(con) == {}
    for seed, count in enumerate((1, 5, 30, 300, 30_000), 1):
        make_table(con, draw(count, seed))
        assert reasons(con) == {}
    make_table(con, draw(1000, 9, shares=(0.3, 0.3, 0.4)))
    assert reasons(con) == {0: "share", 2: "share", None: "share"}
    make_table(con, draw(1000, 9, shift=2.5))
    assert reasons(con).keys() >= {1, None} and ("distance" in reasons(con)[1] or method == "dbscan")


def test_the_figures_are_those_of_the_predictions(con):
    make_rows(con, 3000)
    make_rows(con, 9000, "new", seed=1)
    fit(con, "kmeans", k=3, columns=XY, partition_by="g", weight="w", scale="standard")
    figures = """
        SELECT g, cluster, sum(w) AS size, size / sum(size) OVER (PARTITION BY g, grouping(cluster)) AS share,
               weighted_avg(cluster_distance, w) AS distance
        FROM cluster_predict('{}', 'm') WHERE cluster IS NOT NULL AND g IN ('north', 'south')
        GROUP BY g, ROLLUP (cluster)
    """
    expected = con.sql(f"""
        SELECT n.size, o.share, n.share, o.distance, n.distance,
               if(n.cluster IS NULL, sum((n.share - o.share) * ln(n.share / o.share)) OVER (PARTITION BY g),
                  (n.share - o.share) * ln(n.share / o.share))
        FROM ({figures.format("t")}) o JOIN ({figures.format("new")}) n USING (g)
        WHERE o.cluster IS NOT DISTINCT FROM n.cluster ORDER BY g, n.cluster
    """).fetchall()
    found = con.sql("""
        SELECT size, share_before, share_now, distance_before, distance_now, psi FROM cluster_drift('new', 'm')
        WHERE g IN ('north', 'south')
    """).fetchall()
    assert len(found) == 8 and np.allclose(found, expected)


def test_a_stored_rows_distance_before_is_to_its_nearest_other(con):
    fit(con, "agnes", "FROM unnest([0, 0, 1, 4, 50, 53]) v(x)", k=2)
    assert drift(con, "SELECT 2 AS x")["distance_before"] == pytest.approx([1, 3, 10 / 6])


def test_many_small_clusters_are_quiet_one_by_one_and_speak_together(con):
    random = np.random.default_rng(0)
    centers = np.array([(x, y) for x in range(20) for y in range(15)]) * 30

    def rows(count, spread=1.0, among=300):
        return centers[random.integers(among, size=count)] + spread * random.normal(size=(count, 2))

    make_table(con, rows(2400))
    for method, options in (("kmeans", {"k": 300}), ("dbscan", {"eps": 2.5}), ("agnes", {"cut": 9})):
        make_table(con, rows(2400))
        fit(con, method, **options)
        for count in (200, 20_000):
            make_table(con, rows(count))
            assert reasons(con) == {}
        make_table(con, rows(600, spread=2))
        assert None in reasons(con)
        make_table(con, rows(2400, among=150))
        assert "share" in reasons(con)[None]


def test_what_the_model_cannot_label(con):
    make_rows(con)
    fit(con, "kmeans", k=2, columns=[*XY, "colour"], partition_by="g")
    whole = "SELECT g, drifted, reason, skipped_rows FROM cluster_drift('{}', 'm') WHERE cluster IS NULL"
    unseen = "SELECT ''west'' AS g, 0 AS x0, 0 AS x1, ''red'' AS colour"
    assert con.sql(whole.format(unseen)).fetchall() == [
        ("west", True, "the model has not seen this group", 1)
    ]
    blank = "SELECT ''north'' AS g, NULL::INT AS x0, 0 AS x1, ''red'' AS colour FROM range(3)"
    assert con.sql(whole.format(blank)).fetchall() == [("north", None, "no row can be labelled", 3)]
    assert drift(con, "FROM t LIMIT 0")["psi"] == []
    renamed = "SELECT * REPLACE (replace(colour, 'blue', 'navy') AS colour) FROM t WHERE g = 'north'"
    assert reasons(con, renamed)[-1] == "share"


def test_weights_are_needed_and_checked(con):
    make_rows(con)
    fit(con, "kmeans", k=2, columns=XY, weight="w")
    assert drift(con, "SELECT x0, x1, w AS v FROM t", weight="v") == drift(con)
    with pytest.raises(duckdb.Error, match="cluster_drift: the model needs 'w' for the weights"):
        drift(con, "SELECT x0, x1 FROM t")
    with pytest.raises(duckdb.Error, match="cannot be negative"):
        drift(con, "SELECT x0, x1, -1 AS w FROM t")


def test_a_model_in_format_1_compares_shares_and_says_so(con):
    folder = Path(__file__).parent / "model_formats" / "1"
    found = drift(con, str(folder / "rows.csv"), str(folder / "kmeans.parquet"))
    assert set(found["distance_before"]) == {None} and True not in found["drifted"]
    assert "shares only: refit the model to compare distances too" in found["reason"]
    one = f"SELECT t.* FROM '{folder}/rows.csv' t, range(9) WHERE kmeans = 2"
    assert "share" in drift(con, one, str(folder / "kmeans.parquet"))["reason"]


def test_the_plot_marks_what_drifted(con):
    from matplotlib.colors import to_rgba

    from dbclust.plotting.style import ACCENT

    make_table(con, draw(2000, 0))
    fit(con, "kmeans", k=3)
    make_table(con, draw(1000, 1, shift=2.5))
    shares, distances = dbclust.plot(con.sql("FROM cluster_drift('t', 'm')")).axes
    assert [bar.get_width() for bar in shares.patches[3:]] == drift(con)["share_now"][:3]
    assert [bar.get_facecolor() == to_rgba(ACCENT) for bar in distances.patches[4:]] == [
        False,
        True,
        False,
        True,
    ]
