import duckdb
import numpy as np
import pytest

import dbclust
from tests.helpers import blobs, call, call_sql, distance_matrix, make_table, shrink_memory

CALLS = {"dbscan": {"eps": 0.12}, "optics": {"cut": 0.12}, "hdbscan": {"min_cluster_size": 10}}


def make_rows(con):
    """Rounded, so that distances tie. The last group is all noise."""
    values = np.round(np.r_[blobs(500, spread=0.3), blobs(3)] * 16) / 16
    groups, weights = np.r_[np.arange(500) % 2, [2] * 3], np.r_[np.arange(500) % 7 > 0, [1] * 3].astype(int)
    make_table(con, values, g=groups, w=weights, ts=np.arange(503) % 50)
    return values, groups, weights


OPTIONS = {"columns": ["x0", "x1"], "partition_by": "g", "weight": "w"}


@pytest.mark.parametrize(
    ("method", "own"), [*CALLS.items(), ("dbscan", {"eps": 0.2, "min_pts": 3, "time": "ts", "max_gap": 5})]
)
def test_noise_joins_the_nearest_clustered_row(con, method, own):
    values, groups, weights = make_rows(con)
    plain = np.array(call(con, method, **own, **OPTIONS)["cluster"])
    found = call(con, method, noise="nearest", **own, **OPTIONS)
    expected, distances = plain.copy(), distance_matrix(values)
    for row in np.flatnonzero(plain[:500] == -1):
        members = np.flatnonzero((plain >= 0) & (groups == groups[row]) & (weights > 0))
        expected[row] = min((distances[row, other], *values[other], plain[other]) for other in members)[-1]
    assert (plain[:500] == -1).any() and found["cluster"] == expected.tolist()
    assert [role == "noise" for role in found["cluster_role"]] == (plain == -1).tolist()


@pytest.mark.parametrize("own", [{"eps": 0.12}, {"eps": 0.2, "min_pts": 3, "time": "ts", "max_gap": 5}])
def test_a_model_gives_its_own_rows_the_labels_of_the_fit(con, own):
    make_rows(con)
    options = {"noise": "nearest", **own, **OPTIONS}
    fitted = call(con, "dbscan", **options)
    con.execute(f"CREATE TABLE m AS FROM {call_sql('cluster_model', method='dbscan', **options)}")
    predicted = call(con, "cluster_predict", model="m")
    assert predicted["cluster"] == fitted["cluster"]
    assert [gap is None for gap in predicted["cluster_distance"]] == [
        r == "noise" for r in fitted["cluster_role"]
    ]


def test_label_adds_the_role_only_when_asked(con):
    make_table(con, blobs(200))
    assert dbclust.label(con, "t", "hdbscan", noise="nearest").columns == [
        "cluster",
        "cluster_strength",
        "cluster_role",
    ]
    dbclust.label(con, "t", "hdbscan")
    assert con.table("t").columns == ["x0", "x1", "cluster", "cluster_strength"]


@pytest.mark.parametrize("method", CALLS)
def test_past_memory_groups_that_fit_are_joined(con, monkeypatch, method):
    make_rows(con)
    expected = call(con, method, noise="nearest", **CALLS[method], **OPTIONS)
    shrink_memory(monkeypatch, 300, 50, 100)
    assert call(con, method, noise="nearest", **CALLS[method], **OPTIONS) == expected


def test_past_memory_one_large_group_is_refused(con, monkeypatch):
    make_table(con, blobs(500))
    shrink_memory(monkeypatch, 300, 50, 100)
    with pytest.raises(duckdb.Error, match=r"noise := 'nearest' on 500 rows.*leave noise out"):
        call(con, "dbscan", eps=0.2, noise="nearest")
