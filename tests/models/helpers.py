"""A table with every kind of column, and the calls that the tests of models make on it."""

import numpy as np

from tests.helpers import blobs, call, call_sql, make_table

CENTER_METHODS = ("kmeans", "bisecting_kmeans", "kmedoids", "isodata", "birch")
METHODS = (*CENTER_METHODS, "dbscan")


def own_options(method, metric="euclidean"):
    eps = {"haversine": 20_000, "cosine": 0.001, "gower": 0.03}.get(metric, 0.2)
    return {"eps": eps, "min_pts": 4} if method == "dbscan" else {"k": 5}


def make_rows(con, count=600, name="t", seed=0):
    """Rounded, so that rows repeat and distances tie; with missing values, a tiny group and one without weight."""
    random = np.random.default_rng(seed)
    values = blobs(count, seed=seed).round(1)
    values[::97, 0], values[5] = np.nan, 0
    groups = random.choice(["north", "south", "it's", None], count)
    groups[1:3], groups[3:5] = "tiny", "weightless"
    weights = np.where(groups == "weightless", 0, random.choice([0, 0.5, 1, 3], count))
    weights[1] = 1
    colours = random.choice(["red", "green", "blue", None], count, p=[0.5, 0.3, 0.18, 0.02])
    make_table(con, values, name, id=np.arange(count), g=groups, w=weights, colour=colours)


def fit(con, method, source="t", name="m", **options):
    sql = call_sql("cluster_model", source, method=method, **options)
    con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM {sql}").fetchall()


def predict(con, source="t", model="m", **options):
    return call(con, "cluster_predict", source, model=model, **options)


def assert_predicts_the_fit(con, method, source="t", **options):
    fit(con, method, source, **options)
    fitted, predicted = call(con, method, source, **options), predict(con, source)
    assert len(set(fitted["cluster"]) - {None, -1}) > 1
    assert predicted["cluster"] == fitted["cluster"]
    if "cluster_distance" in fitted:
        assert predicted["cluster_distance"] == fitted["cluster_distance"]
