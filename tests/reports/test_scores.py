"""cluster_scores and cluster_summary."""

import duckdb
import numpy as np
import pytest
from sklearn import metrics

from tests.helpers import METRICS, blobs, call, distance_matrix, make_table
from tests.reports.explained import rows_of

INTERNAL = ("sse", "silhouette", "davies_bouldin", "calinski_harabasz")
EXTERNAL = ("ari", "nmi", "ari_with_noise", "nmi_with_noise")


def scores(con, values, labels, options=None, **columns):
    features = make_table(con, values, cluster=labels, **columns)
    [row] = rows_of(con, "cluster_scores", columns=features, **(options or {}))
    return row


def sectors(values, count=4):
    return (np.arctan2(values[:, 0], values[:, -1] + 0.1) * count / 6.3 + count / 2).astype(np.int32)


def squared_error(values, labels):
    return sum(((values[labels == c] - values[labels == c].mean(0)) ** 2).sum() for c in set(labels))


@pytest.mark.parametrize("seed", range(6))
def test_scores_equal_scikit_learns(con, seed):
    random = np.random.default_rng(seed)
    values = blobs(300, (1, 2, 7)[seed % 3], seed=seed).round(1 if seed > 2 else 9)
    labels, truth = 10 * sectors(values), random.integers(0, 2, 300) + 2 * (values[:, 0] > 0)
    labels[:40], labels[40], labels[41:44] = -1, 77, 78
    found, kept = scores(con, values, labels, {"truth": "kind"}, kind=truth), labels >= 0
    assert {name: found[name] for name in (*INTERNAL, *EXTERNAL, "noise_share", "clusters")} == pytest.approx(
        {
            "sse": squared_error(values[kept], labels[kept]),
            "silhouette": metrics.silhouette_score(
                distance_matrix(values[kept]), labels[kept], metric="precomputed"
            ),
            "davies_bouldin": metrics.davies_bouldin_score(values[kept], labels[kept]),
            "calinski_harabasz": metrics.calinski_harabasz_score(values[kept], labels[kept]),
            "ari": metrics.adjusted_rand_score(truth[kept], labels[kept]),
            "nmi": metrics.normalized_mutual_info_score(truth[kept], labels[kept]),
            "ari_with_noise": metrics.adjusted_rand_score(truth, labels),
            "nmi_with_noise": metrics.normalized_mutual_info_score(truth, labels),
            "noise_share": 40 / 300,
            "clusters": len(set(labels[kept])),
        },
        rel=1e-7,
    )
    assert (found["sampled"], found["sample_size"]) == (False, None)


@pytest.mark.parametrize("metric", METRICS)
def test_the_silhouette_uses_the_metric(con, metric):
    values = 30 * blobs(200)
    labels = sectors(values)
    expected = metrics.silhouette_score(distance_matrix(values, metric), labels, metric="precomputed")
    assert scores(con, values, labels, {"metric": metric})["silhouette"] == pytest.approx(expected)


@pytest.mark.parametrize("label_type", ["INTEGER", "BIGINT", "DECIMAL(9, 1)", "VARCHAR"])
def test_noise_is_no_cluster(con, label_type):
    make_table(con, [0, 1, 10, 11, -50, 60], cluster=[0, 0, 1, 1, -1, -1])
    [row] = rows_of(con, "cluster_scores", f"SELECT x0, cluster::{label_type} AS cluster FROM t")
    assert (round(row["silhouette"], 3), row["sse"], row["noise_share"]) == (0.9, 1, 1 / 3)
    assert (row["features"], row["scale"], row["metric"], row["ari"]) == (["x0"], "none", "euclidean", None)


def test_undefined_scores_are_null(con):
    one = scores(con, [0, 2, 9], [0, 0, -1], {"truth": "kind"}, kind=["a", "a", "b"])
    assert [one[name] for name in (*INTERNAL, *EXTERNAL)] == [2, None, None, None, 1, 1, 1, 1]
    none = scores(con, [0, 2], [-1, -1], {"truth": "kind"}, kind=["a", "b"])
    assert [none[name] for name in (*INTERNAL, "ari", "noise_share")] == [None] * 5 + [1]
    tight = scores(con, [1, 1, 5, 5], [0, 0, 1, 1])
    assert [tight[name] for name in INTERNAL] == [0, 1, 0, None]
    for function in ("cluster_scores", "cluster_summary"):
        assert not rows_of(con, function, "FROM t LIMIT 0")
        assert not rows_of(con, function, "SELECT x0, NULL::INTEGER AS cluster FROM t")


def test_missing_values_take_no_part_and_an_unknown_class_only_spares_the_agreement(con):
    kinds = ["a", "a", "b", None, "a", "b"]
    found = scores(con, [0, 1, 10, 11, np.nan, 5], [0, 0, 1, 1, 1, None], {"truth": "kind"}, kind=kinds)
    assert (found["sse"], found["ari"], found["noise_share"]) == (1, 1, 0)


def test_a_large_offset_changes_nothing(con):
    values = (blobs(200) * 64).round() / 64
    near, far = (scores(con, values + offset, sectors(values)) for offset in (0, 1.7e9))
    assert [far[name] for name in INTERNAL] == pytest.approx([near[name] for name in INTERNAL], rel=1e-6)


@pytest.mark.parametrize(
    ("function", "own"),
    [("cluster_summary", {}), ("cluster_scores", {"truth": "kind"}), ("cluster_scores", {"sample_size": 90})],
)
def test_groups_weights_and_row_order(con, function, own):
    random = np.random.default_rng(1)
    values = blobs(3000, 3).round(1)
    groups = random.integers(0, 3, 3000)
    labels = np.where((groups == 1) | (random.random(3000) < 0.1), -1, sectors(values))
    weights, kinds = random.integers(0, 4, 3000), random.integers(0, 3, 3000)
    features = make_table(con, values, cluster=labels, w=weights, g=groups, kind=kinds)
    options = {"columns": features, "scale": "standard", **own}

    def by_group(source, **more):
        rows = rows_of(con, function, source, partition_by="g", **options, **more)
        return sorted(rows, key=lambda row: row["g"])

    weighted = by_group("t", weight="w")
    assert by_group("FROM t ORDER BY hash(x1, kind)", weight="w") == weighted
    assert by_group("FROM t, range(3) AS copies(copy) WHERE copy < w") == weighted
    assert by_group("FROM t WHERE g = 2", weight="w") == [row for row in weighted if row["g"] == 2]


def test_weights_that_are_shares_score_as_plain_rows(con):
    values = blobs(256)
    labels, columns = sectors(values), {"w": np.full(256, 1 / 256), "kind": values[:, 0] > 0}
    plain = scores(con, values, labels, {"truth": "kind"}, **columns)
    shared = scores(con, values, labels, {"truth": "kind", "weight": "w"}, **columns)
    for name in (*INTERNAL[1:], *EXTERNAL):
        assert shared[name] == pytest.approx(plain[name])


def test_a_sampled_score_says_so_and_sees_small_clusters_and_heavy_rows(con):
    random = np.random.default_rng(0)
    values = np.r_[random.normal(0, 1, (3000, 2)), random.normal(50, 1, (3000, 2)), [[5, 0], [5.1, 0]]]
    labels, weights = np.repeat([0, 1, 2], [3000, 3000, 2]), np.r_[4000, np.ones(6001)]
    exact = scores(con, values, labels, {"weight": "w"}, w=weights)
    sampled = scores(con, values, labels, {"weight": "w", "sample_size": 500}, w=weights)
    assert (exact["sampled"], sampled["sampled"], sampled["sample_size"]) == (False, True, 500)
    assert sampled["silhouette"] == pytest.approx(exact["silhouette"], abs=0.02)
    assert sampled["sse"] == exact["sse"]


def test_a_large_table_of_many_clusters(con):
    con.execute(
        "CREATE TABLE t AS SELECT i // 2 * 10.0 + i % 2 AS x, i // 2 AS cluster FROM range(250000) r(i)"
    )
    [row] = rows_of(con, "cluster_scores", truth="cluster")
    assert (row["clusters"], row["sse"], row["ari"], row["sampled"]) == (125_000, 62_500, 1, True)
    assert (row["silhouette"], row["davies_bouldin"]) == pytest.approx((1 - 1 / 9.5, 0.1), rel=1e-3)


def test_a_summary_by_its_definition(con):
    values = blobs(400, 5) * [1, 10, 100, 1, 0]
    labels = sectors(values[:, :4], 3) - 1
    features = make_table(con, values, cluster=labels)
    rows = rows_of(con, "cluster_summary", scale="standard")
    assert [row["cluster"] for row in rows] == sorted(set(labels)) and rows[0]["cluster"] == -1
    deviations = np.where(values.std(0) > 0, values.std(0), 1)
    for row in rows:
        own, rest = values[labels == row["cluster"]], values[labels != row["cluster"]]
        assert (row["size"], row["share"]) == (len(own), len(own) / 400)
        assert (row["features"], row["scale"]) == (features, "standard")
        assert row["low"] == list(zip(features, own.min(0), strict=True))
        assert row["high"] == list(zip(features, own.max(0), strict=True))
        if row["cluster"] == -1:
            assert row["center"] is row["radius"] is row["distinctive"] is None
            continue
        distances = np.linalg.norm((own - own.mean(0)) / deviations, axis=1)
        assert dict(row["center"]) == pytest.approx(dict(zip(features, own.mean(0), strict=True)))
        assert (row["radius"], row["mean_distance"]) == pytest.approx((distances.max(), distances.mean()))
        contrasts = zip(features, (own.mean(0) - rest.mean(0)) / deviations, strict=True)
        leading = sorted(contrasts, key=lambda pair: -abs(pair[1]))[:3]
        assert dict(row["distinctive"]) == pytest.approx({f: c for f, c in leading if abs(c) >= 0.25})
        assert row["distinctive"][0][0] == leading[0][0]


def test_a_centre_on_the_date_line(con):
    source = "FROM (VALUES (179.0, 0.0, 0), (-179.0, 0.0, 0)) AS t(lon, lat, cluster)"
    [row] = rows_of(con, "cluster_summary", source, metric="haversine")
    center = dict(row["center"])
    assert (center["lat"], abs(center["lon"]), row["radius"]) == pytest.approx((0, 180, 111_195.08))
    [row] = rows_of(con, "cluster_scores", source, metric="haversine")
    assert row["sse"] == pytest.approx(2 * 111_195.08**2, rel=1e-3)


def test_output_names_the_labels_of_a_nested_call(con):
    make_table(con, [0, 1, 2, 10, 11], colour=["red", "red", "red", "it's", "it's"])
    source = "FROM kmeans('t', 2, output := 'My \"segment\"')"
    found = call(con, "cluster_summary", source, output='my "segment"')
    assert (found['My "segment"'], found["size"], found["features"]) == ([0, 1], [3, 2], [["x0"]] * 2)
    found = call(con, "cluster_summary", output="colour")
    assert (found["colour"], found["center"]) == (["it's", "red"], [[("x0", 10.5)], [("x0", 1)]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no column 'cluster'. Give it labelled rows.*output := "),
        ({"output": "segmnt"}, "Did you mean 'segment'"),
        ({"output": "segment", "truth": "kind"}, "truth names 'kind'"),
        ({"output": "segment", "sample_size": 1}, "sample_size must be a whole number from 2"),
    ],
)
def test_bad_calls(con, options, message):
    make_table(con, [0, 1], segment=[0, 1])
    with pytest.raises(duckdb.Error, match=f"cluster_scores: .*{message}"):
        call(con, "cluster_scores", **options)


@pytest.mark.parametrize("function", ["cluster_summary", "cluster_scores"])
def test_labelled_is_a_second_name_for_the_source(con, function):
    con.execute("CREATE TABLE t AS SELECT i::DOUBLE AS x, i // 3 AS cluster FROM range(6) AS r(i)")
    expected = con.sql(f"FROM {function}('t')").fetchall()
    for name in ("labelled", "source"):
        assert con.sql(f"FROM {function}({name} := 't')").fetchall() == expected
    with pytest.raises(duckdb.Error, match="labelled is a second name for source"):
        con.sql(f"FROM {function}('t', labelled := 't')")
