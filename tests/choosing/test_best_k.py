"""`k := 'auto'` is `choose_k`'s suggestion, and that suggestion is not misled."""

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.functions.reports.choose_k import METHODS
from tests.helpers import call, make_table, shrink_memory

COUNTS = {"a": 2, "b": 5, "c": 3}


def in_a_circle(count, rows, seed=0):
    angles = 2 * np.pi * (np.arange(rows) * count // rows) / count
    return 10 * np.c_[np.cos(angles), np.sin(angles)] + np.random.default_rng(seed).normal(0, 0.5, (rows, 2))


def store_groups(con, rows=150):
    values = np.vstack([in_a_circle(count, rows) for count in COUNTS.values()])
    make_table(con, values, g=np.repeat(list(COUNTS), rows), step_id=np.arange(len(values)))


def counts(con, source):
    return dict(con.sql(f"SELECT g, count(DISTINCT cluster) FROM {source} GROUP BY g").fetchall())


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if not method.chooses_k])
def test_auto_is_the_suggestion_for_each_group(con, method):
    store_groups(con)
    options = {"partition_by": "g", "scale": "standard"} | (
        {"order_by": "step_id"} if "ordered" in method else {}
    )
    report = call(con, "choose_k", method=method, **options)
    ks = [k for k, is_suggested in zip(report["k"], report["suggested"], strict=True) if is_suggested]
    assert len(set(ks)) > 1
    found = call(con, method, k="auto", **options)
    for group, k in enumerate(ks):
        rows, expected = slice(150 * group, 150 * (group + 1)), call(con, method, k=k, **options)
        assert all(found[name][rows] == expected[name][rows] for name in expected)


@pytest.mark.parametrize("most_rows", [None, 100, 200])
def test_labels_models_and_label_take_it_in_memory_and_past_it(con, monkeypatch, most_rows):
    store_groups(con)
    if most_rows:
        shrink_memory(monkeypatch, most_rows, 50, 100)
    assert counts(con, "kmeans('t', 'auto', partition_by := 'g')") == COUNTS
    con.execute("CREATE TABLE m AS FROM cluster_model('t', 'kmeans', k := 'auto', partition_by := 'g')")
    assert counts(con, "m") == counts(con, "cluster_predict('t', 'm')") == COUNTS
    dbclust.label(con, "t", "kmeans", k="auto", partition_by="g")
    assert counts(con, "t") == COUNTS


def test_given_centres_leave_no_k_to_choose(con):
    make_table(con, in_a_circle(2, 20))
    with pytest.raises(duckdb.Error, match="the centres in init settle k"):
        call(con, "kmeans", k="auto", init=[[0, 0], [1, 1]])


def test_a_list_of_values_is_tried_with_the_smallest_share(con):
    make_table(con, in_a_circle(4, 200))
    found = call(con, "choose_k", k=[8, 2, 4, 4])
    assert (found["k"], found["suggested"], found["clear"]) == ([2, 4, 8], [False, True, False], [True] * 3)
    for k, share in zip(found["k"], found["smallest_share"], strict=True):
        assert share == pytest.approx(np.bincount(call(con, "kmeans", k=k)["cluster"]).min() / 200)
    with pytest.raises(duckdb.Error, match="k_min and k_max have no use"):
        call(con, "choose_k", k=[2, 3], k_max=5)


def test_peeling_off_strays_is_not_rewarded(con):
    make_table(con, np.vstack([in_a_circle(3, 600), [[3e3, 0], [0, -9e2]]]))
    found = call(con, "choose_k", method="agnes", linkage="single")
    assert found["k"][found["suggested"].index(True)] == 5
    make_table(con, np.vstack([np.random.default_rng(1).standard_normal((600, 2)), [[500, 0]]]))
    found = call(con, "choose_k")
    assert found["k"][found["suggested"].index(True)] > 2 and not any(found["clear"])
