"""`gaussian_mixture` through SQL: categories, gaps, groups and all probabilities, on every path."""

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.algorithms.mixture import method
from tests.helpers import blobs, call, call_sql, make_table, shrink_memory
from tests.models.helpers import fit, make_rows, predict

ADDED = ["cluster", "cluster_probability", "cluster_probabilities"]
FEATURES = {"columns": ["x0", "x1", "colour"], "weight": "w"}
SETTINGS = [
    {"k": 4},
    {"k_max": 5, "missing": "impute", "scale": "auto"},
    {"k": 3, "partition_by": "g", "covariance": "full"},
    {"k_max": 5, "partition_by": "g", "missing": "impute", "scale": "standard"},
]


@pytest.fixture(scope="module")
def con():
    with dbclust.connect() as con:
        make_rows(con)
        yield con


def answers(result):
    return list(zip(*(result[name] for name in ADDED), strict=True))


def mixture(con, source="t", **options):
    return call(con, "gaussian_mixture", source, **{"probabilities": True, **options})


@pytest.mark.parametrize("options", SETTINGS)
def test_probabilities_go_by_cluster_number(con, options):
    result = mixture(con, **FEATURES, **options)
    groups = result["g"] if "partition_by" in options else [0] * len(result["g"])
    counts = {}
    for group, label in zip(groups, result["cluster"], strict=True):
        counts[group] = max(counts.get(group, 0), (label or 0) + 1)
    for group, (label, chance, chances) in zip(groups, answers(result), strict=True):
        if label in (None, -1):
            assert chance is None and chances is None
        else:
            assert len(chances) == counts[group] and sum(chances) == pytest.approx(1)
            assert chances[label] == chance == max(chances)
    assert (None in result["cluster"]) == ("missing" not in options)
    plain = mixture(con, **FEATURES, **options, probabilities=False)
    assert plain.keys() == result.keys() - {"cluster_probabilities"} and plain["cluster"] == result["cluster"]


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("sample", [100, pytest.param(8192, marks=pytest.mark.slow)])
def test_blocks_models_and_row_order_give_the_same_answers(con, monkeypatch, options, sample):
    monkeypatch.setattr(method, "sample_size", lambda k: sample)
    options = FEATURES | options
    expected = answers(mixture(con, **options))
    assert answers(mixture(con, "FROM t ORDER BY id DESC", **options)) == expected[::-1]
    fit(con, "gaussian_mixture", **options)
    assert answers(predict(con, probabilities=True)) == expected
    shrink_memory(monkeypatch)
    assert answers(mixture(con, **options)) == expected
    fit(con, "gaussian_mixture", **options)
    assert answers(predict(con, probabilities=True)) == expected


def test_a_large_table_in_any_order_and_threads(con):
    values = blobs(130_000, 3, spread=0.4)
    values[::7, 1] = np.nan
    make_table(con, values, "large", id=np.arange(len(values)))
    options = {"columns": ["x0", "x1", "x2"], "missing": "impute", "k": 4}
    sums = []
    for threads, source in ((1, "large"), (3, "FROM large ORDER BY hash(id)")):
        con.execute(f"SET threads = {threads}")
        labelled = call_sql("gaussian_mixture", source, **options)
        sums += con.sql(
            f"SELECT count(cluster), sum(hash(id, cluster, cluster_probability)) FROM {labelled}"
        ).fetchall()
    con.execute("RESET threads")
    assert sums[0] == sums[1] and sums[0][0] == len(values)


def test_each_group_gets_its_own_count(con):
    random = np.random.default_rng(0)
    groups = np.arange(4).repeat(200)
    make_table(
        con, random.normal(size=(800, 2)) + 12 * random.integers(0, groups + 1)[:, None], "parts", g=groups
    )
    labelled = call_sql("gaussian_mixture", "parts", partition_by="g")
    assert con.sql(f"SELECT max(cluster) FROM {labelled} GROUP BY g ORDER BY g").fetchall() == [
        (0,),
        (1,),
        (2,),
        (3,),
    ]


def test_an_unseen_category_is_a_gap_and_a_blank_row_gets_the_shares(con):
    fit(con, "gaussian_mixture", k=3, missing="impute", **FEATURES)
    new = "FROM (VALUES (1.0, 1.0, 'mauve'), (1.0, 1.0, NULL), (NULL, NULL, NULL)) AS new(x0, x1, colour)"
    unseen, missing, blank = answers(predict(con, new, probabilities=True))
    sizes_ = np.array(con.sql("SELECT list(size ORDER BY cluster) FROM m").fetchall()[0][0])
    assert unseen == missing and blank[2] == pytest.approx(sizes_ / sizes_.sum(), abs=0.03)


def test_centres_are_in_the_users_units(con):
    rows = "SELECT 1000 * (i % 2) + i % 7 AS x, ['a', 'b'][i % 2 + 1] AS kind FROM range(701) AS r(i)"
    fit(con, "gaussian_mixture", rows, k=2, columns=["x", "kind"], scale="standard")
    centres = con.sql("SELECT center.x.round(), center.kind, size FROM m ORDER BY cluster").fetchall()
    assert centres == [(3, "a", 351), (1003, "b", 350)]


def test_only_a_mixture_predicts_probabilities(con):
    fit(con, "kmeans", k=3, columns=["x0", "x1"])
    with pytest.raises(duckdb.Error, match=r"gives no probabilities.*fit gaussian_mixture"):
        predict(con, probabilities=True)


def test_no_rows_and_no_usable_rows(con):
    assert mixture(con, "FROM t LIMIT 0", **FEATURES)["cluster_probabilities"] == []
    assert set(answers(mixture(con, "FROM t WHERE isnan(x0)", **FEATURES))) == {(None, None, None)}


def test_label_writes_the_list_and_a_later_run_takes_it_away(con):
    con.execute(
        "CREATE OR REPLACE TABLE own AS SELECT id, x0, x1 FROM t; ALTER TABLE own ADD PRIMARY KEY (id)"
    )
    options = {"k": 3, "columns": ["x0", "x1"]}
    expected = answers(mixture(con, "own", **options))
    fit(con, "gaussian_mixture", "own", **options)
    for function, arguments in (("gaussian_mixture", options), ("cluster_predict", {"model": "m"})):
        assert dbclust.label(con, "own", function, **arguments, probabilities=True).columns == ADDED
        assert answers(con.table("own").order("id").to_arrow_table().to_pydict()) == expected
    assert mixture(con, "FROM own ORDER BY id", k=3)["cluster"] == [label for label, *_ in expected]
    dbclust.label(con, "own", "cluster_predict", model="m")
    assert con.table("own").columns == ["id", "x0", "x1", *ADDED[:2]]


def test_choose_k_scores_the_mixtures_own_labels(con):
    options = {"columns": ["x0", "x1", "colour"], "missing": "impute"}
    tried = call(con, "choose_k", method="gaussian_mixture", k_min=6, k_max=6, **options)
    scored = call(con, "cluster_scores", f"FROM {call_sql('gaussian_mixture', k=6, **options)}", **options)
    assert tried["sse"] == pytest.approx(scored["sse"])
