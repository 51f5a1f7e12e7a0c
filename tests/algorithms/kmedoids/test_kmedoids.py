import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

from dbclust.algorithms.kmedoids import refinement as steps
from dbclust.algorithms.kmedoids.method import MEDOID, kmedoids, label_rows
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.algorithms.primitives.sums import merge_sums
from tests.algorithms.center_definitions import SHAPES, blobs, cut, features_of
from tests.helpers import METRICS, distance_matrix, run_on


def assert_no_swap_gains(distances, medoids, weights):
    total, candidates = distances[medoids].min(axis=0) @ weights, distances[weights > 0]
    for place in range(len(medoids)):
        others = distances[np.delete(medoids, place)].min(axis=0, initial=np.inf)
        assert (np.minimum(candidates, others) @ weights).min() >= total * (1 - 1e-9)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("rows", "k"), [(30, 1), (150, 4), (200, 19), (2900, 5)])
def test_no_swap_lowers_the_total(con, metric, rows, k):
    values, weights = blobs(rows, 2, seed=k), np.random.default_rng(0).integers(0, 12, rows) / 4
    found = run_on(con, "kmedoids", values, weights, k=k, metric=metric)
    medoids = np.flatnonzero(np.array(found["cluster_role"]) == "medoid")
    assert sorted(np.array(found["cluster"])[medoids]) == list(range(k))
    assert weights[medoids].all()
    distances = distance_matrix(values, metric)
    np.testing.assert_allclose(
        found["cluster_distance"], distances[medoids].min(axis=0), rtol=1e-6, atol=1e-12
    )
    assert_no_swap_gains(distances, medoids, weights)


@pytest.mark.parametrize("shape", ["offset", "tiny", "two scales", "outlier"])
def test_matrix_products_hide_no_swap_among_many_features(shape):
    values = SHAPES[shape](blobs(1700, 50))
    medoids = np.flatnonzero(kmedoids(Points.of(values), 9).columns["role"] == MEDOID)
    assert_no_swap_gains(cdist(values, values), medoids, np.ones(len(values)))


def test_the_total_is_within_half_a_percent_of_pam(shared_data):
    for pam in pq.read_table(shared_data / "expected" / "pam.parquet").to_pylist():
        found = kmedoids(Points.of(features_of(shared_data / f"{pam['name']}.parquet")), pam["k"])
        assert found.columns["distance"].sum() < 1.005 * pam["total_deviation"], pam["name"]


def test_medoids_never_coincide(con):
    found = run_on(con, "kmedoids", [1, 1, 1, 5, 9], k=3)
    assert (found["cluster"], found["cluster_role"]) == ([0, 0, 0, 1, 2], ["medoid"] * 5)


def test_a_large_table_finds_a_medoid_outside_its_sample():
    values = np.vstack([np.random.default_rng(0).normal(size=(60_000, 12)), np.zeros((1, 12))])
    assert np.flatnonzero(kmedoids(Points.of(values), 1).columns["role"] == MEDOID).tolist() == [60_000]


def test_refinement_over_blocks_equals_one_block_and_gains():
    points = Points.of(blobs(5000, 4))
    medoids = start = points.values[:6].copy()
    blocks = cut(points, 4)
    for _ in range(steps.ROUNDS):
        aims = steps.targets(
            medoids, merge_sums([steps.pulls(block, medoids) for block in blocks]), points.metric
        )
        nominees = steps.merge_nominees([steps.nominate(block, medoids, aims) for block in blocks])
        medoids = steps.elect(
            nominees, merge_sums([steps.costs(block, medoids, nominees) for block in blocks])
        )
    assert medoids.tolist() == steps.refine(points, start).tolist()
    before, after = (
        label_rows(points, Centers.of(each)).columns["distance"].sum() for each in (start, medoids)
    )
    assert after < 0.9 * before
