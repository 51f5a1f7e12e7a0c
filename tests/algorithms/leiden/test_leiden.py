import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import dbclust
from dbclust.algorithms.distances.metrics import EUCLIDEAN, MANHATTAN
from dbclust.algorithms.leiden.method import leiden, neighbor_graph
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import join_groups
from tests.algorithms.leiden.test_communities import assert_connected, matrix_of


def scatter(count, seed=0, metric=EUCLIDEAN):
    rng = np.random.default_rng(seed)
    return Points.of(rng.normal(size=(count, 3)), rng.integers(1, 4, count), metric)


@pytest.mark.parametrize(("metric", "name"), [(EUCLIDEAN, "euclidean"), (MANHATTAN, "cityblock")])
@pytest.mark.parametrize("count", [2, 5, 150])
def test_the_graph_is_as_defined(count, metric, name):
    points = scatter(count, metric=metric)
    ranks = cdist(points.values, points.values, name).argsort().argsort()
    links = np.where((ranks > 0) & (ranks <= 7), points.weights[:, None] / np.maximum(ranks, 1), 0)
    assert np.allclose(matrix_of(neighbor_graph(points, 7)).toarray(), links + links.T)


@pytest.mark.parametrize("k", [None, 1, 3, 60, 300])
def test_clusters_are_connected_and_exactly_k(k):
    points = scatter(300)
    labels = leiden(points, k).labels
    assert_connected(neighbor_graph(points, 15), labels)
    assert k in (None, labels.max() + 1)


def test_a_higher_resolution_gives_more_clusters():
    low, usual, high = (leiden(scatter(500), resolution=value).labels.max() for value in (0.2, 1.0, 5.0))
    assert low < usual < high


def test_the_nearest_components_are_joined_to_make_k():
    values = np.repeat([0.0, 100, 1_000, 1_100], 20) + np.linspace(0, 1, 80)
    assert adjusted_rand_score(leiden(Points.of(values[:, None]), 2).labels, values > 500) == 1


def test_rings_with_one_mean_still_make_k():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring = np.column_stack((np.cos(angles), np.sin(angles)))
    assert len(set(leiden(Points.of(np.vstack([ring, 2 * ring, 3 * ring])), 2).labels)) == 2


@pytest.mark.parametrize("k", [None, 3])
def test_each_group_is_clustered_as_if_alone(k):
    groups = [scatter(count, count) for count in (1, 200, 2, 40)]
    alone = np.concatenate([leiden(group, k).labels for group in groups])
    assert np.array_equal(leiden(join_groups(groups), k).labels, alone)


@pytest.mark.parametrize(
    "call",
    [
        "leiden('t', 12, metric := 'cosine', columns := ['v'])",
        "dbscan('t', 0.3, metric := 'cosine', columns := ['v'], search := 'approximate')",
        "hdbscan('t', 50, metric := 'cosine', columns := ['v'], search := 'approximate')",
    ],
)
def test_embeddings_get_the_same_labels_in_any_order_with_any_threads(call):
    rng = np.random.default_rng(0)
    topic = rng.integers(12, size=6_000)
    vectors = (rng.normal(size=(12, 32))[topic] + rng.normal(0, 0.4, (len(topic), 32))).astype(np.float32)
    rows = pa.table(
        {"id": np.arange(len(topic)), "v": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 32)}
    )
    found = []
    for threads, order in ((1, "id"), (4, "hash(id)")):
        with dbclust.connect(config={"threads": threads}) as connection:
            connection.register("given", rows)
            connection.execute(f"CREATE TABLE t AS FROM given ORDER BY {order}")
            found.append(connection.sql(f"SELECT cluster FROM {call} ORDER BY id").fetchnumpy()["cluster"])
    assert np.array_equal(*found)
    assert adjusted_rand_score(found[0], topic) > 0.99
