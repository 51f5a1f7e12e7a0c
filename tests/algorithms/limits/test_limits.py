from collections import Counter
from unittest import mock

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

from dbclust.algorithms.limits import cover, sizes
from dbclust.algorithms.limits.method import fit_with_limits
from dbclust.algorithms.limits.request import Limits
from dbclust.algorithms.primitives.points import Points
from dbclust.execution.out_of_core import sizes as block_sizes
from dbclust.runtime.errors import DataError


def fit(values, k=None, weights=None, **limits):
    options = {"init": "k-means++", "n_init": 1, "max_iter": 300, "tol": 1e-3, "seed": 0}
    centers, labels = fit_with_limits(Points.of(values, weights), Limits(**limits), k, **options)
    return labels, np.bincount(labels, weights), np.linalg.norm(values - centers.values[labels], axis=1)


def uneven(count, width=2, seed=0):
    random = np.random.default_rng(seed)
    blobs = random.choice(4, count, p=[0.7, 0.2, 0.07, 0.03])
    return random.uniform(-8, 8, (4, width))[blobs] + random.normal(size=(count, width))


def greedy_cover(values, radius):
    near, count = cdist(values, values) <= radius, 0
    while near.size:
        near, count = near[:, ~near[near.sum(axis=1).argmax()]], count + 1
    return count


@pytest.mark.parametrize("width", [1, 2, 20])
def test_limits_on_counts_hold_exactly(width):
    values = uneven(503, width)
    assert set(fit(values, 7, balanced=True)[1]) == {71, 72}
    _, found, _ = fit(values, 7, min_size=60, max_size=80)
    assert (len(found), found.min() >= 60, found.max() <= 80) == (7, True, True)
    _, found, _ = fit(values, max_size=50)
    assert (len(found), found.max()) == (11, 50)


@pytest.mark.parametrize("seed", range(40))
def test_small_tables_of_repeated_rows_are_refused_only_by_arithmetic(seed):
    random = np.random.default_rng(seed)
    count, k, low = random.integers(1, 25), int(random.integers(1, 7)), int(random.integers(0, 4))
    values, high = (
        random.integers(0, seed % 4 + 1, (count, 2)).astype(float),
        low + int(random.integers(1, 9)),
    )
    limits = {"min_size": low or None, "max_size": high, "balanced": seed % 3 == 0}
    if not k * low <= count <= k * high:
        with pytest.raises(DataError, match=f"there are {count} rows, but"):
            fit(values, k, **limits)
        return
    _, found, _ = fit(values, k, **limits)
    assert len(found) <= k and low <= found.min() and found.max() <= high
    assert not limits["balanced"] or (np.ptp(found) <= 1 and len(found) == min(k, count))


def test_too_few_distinct_rows_fill_k_clusters_only_if_a_limit_asks():
    values = np.zeros((7, 2))
    assert len(fit(values, 5, max_size=4)[1]) == 2
    assert len(fit(values, 5, min_size=1)[1]) == len(fit(values, 5, balanced=True)[1]) == 5


def test_many_clusters_are_fitted_in_parts(monkeypatch):
    monkeypatch.setattr(sizes, "_MOST_AT_ONCE", 4)
    monkeypatch.setattr(sizes, "_MOST_IN_A_PART", 4)
    values = uneven(400).round(1)
    assert Counter(fit(values, 13, balanced=True)[1]) == {31: 10, 30: 3}
    _, found, _ = fit(values, 13, min_size=20, max_size=40)
    assert (len(found), found.min() >= 20, found.max() <= 40) == (13, True, True)


def test_equal_rows_part_only_where_they_must_and_alike_in_any_order():
    triples = uneven(100).repeat(3, axis=0)
    labels, found, _ = fit(triples, 5, max_size=64)
    assert found.max() == 63
    assert not np.ptp(labels.reshape(-1, 3), axis=1).any()

    def placed(values):
        labels, found, _ = fit(values, 7, balanced=True)
        assert set(found) == {42, 43}
        return Counter(zip(map(tuple, values), labels, strict=True))

    assert placed(triples) == placed(np.random.default_rng(0).permutation(triples))


def test_weights_are_balanced_as_far_as_whole_rows_allow():
    values, random = uneven(600), np.random.default_rng(1)
    assert np.ptp(fit(values, 6, random.integers(0, 6, 600).astype(float), balanced=True)[1]) <= 1
    weights = random.lognormal(8, 1.2, 600).round()
    _, found, _ = fit(values, 6, weights, balanced=True)
    assert np.ptp(found) <= found.mean() / 1000
    weights[0] = weights.sum()
    labels, found, _ = fit(values, 6, weights, balanced=True)
    assert np.count_nonzero(labels == labels[0]) == 1
    assert np.ptp(np.sort(found)[:-1]) <= found.min() / 1000
    assert list(fit(np.arange(5.0)[:, None], 2, np.array([3.0, 3, 2, 2, 2]), balanced=True)[1]) == [6, 6]


def test_limits_on_weights_hold_or_the_nearest_sizes_are_told():
    values, weights = uneven(300), np.random.default_rng(2).lognormal(5, 1, 300).round()
    _, found, _ = fit(values, None, weights, max_size=weights.sum() / 7.9)
    assert len(found) == 8 and found.max() <= weights.sum() / 7.9
    line, weights = np.arange(3.0)[:, None], np.array([5.0, 4, 4])
    with pytest.raises(DataError, match=r"The nearest has the sizes 8, 5\. Try max_size := 8"):
        fit(line, 2, weights, max_size=7)
    assert sorted(fit(line, None, weights, max_size=7)[1]) == [4, 4, 5]
    with pytest.raises(DataError, match="a row weighs 5, which is over max_size"):
        fit(line, None, weights, max_size=4)


@pytest.mark.parametrize(("width", "radius"), [(1, 0.3), (2, 0.8), (5, 2.0)])
def test_a_radius_holds_with_fewer_centres_than_a_greedy_cover(width, radius):
    values = uneven(400, width)
    _, found, distances = fit(values, max_radius=radius)
    assert distances.max() <= radius and len(found) < greedy_cover(values, radius)
    _, more, distances = fit(values, len(found) + 3, max_radius=radius)
    assert distances.max() <= radius and len(more) == len(found) + 3
    with pytest.raises(DataError, match=f"The fewest that it found are {len(found)}"):
        fit(values, 2, max_radius=radius)


def test_a_radius_holds_for_rows_that_were_rounded_to_a_grid(monkeypatch):
    monkeypatch.setattr(cover, "_MOST_UNROUNDED", 100)
    _, found, distances = fit(np.random.default_rng(0).random((6000, 2)), max_radius=0.3)
    assert distances.max() <= 0.3 and len(found) <= 9


def test_a_radius_and_a_size_hold_together():
    values = uneven(300)
    _, found, distances = fit(values, max_size=25, max_radius=1.5)
    assert found.max() <= 25 and distances.max() <= 1.5
    _, more, distances = fit(values, len(found) + 2, max_size=25, max_radius=1.5)
    assert len(more) == len(found) + 2 and more.max() <= 25 and distances.max() <= 1.5
    with pytest.raises(DataError, match="found no way"):
        fit(values, min_size=100, max_radius=1.5)


@pytest.fixture
def places(con):
    values = uneven(900) + np.array([60, 180])
    columns = {"id": np.arange(900), "lat": values[:, 0], "lon": (values[:, 1] + 180) % 360 - 180}
    con.register("places", pa.table(columns | {"part": np.arange(900) % 3, "tenth": np.full(900, 0.1)}))
    return lambda query: con.execute(
        query.replace("...", "columns := ['lat', 'lon'], metric := 'haversine'")
    ).fetchall()


def test_sql_takes_groups_weights_and_units(places):
    call = "kmeans('places', max_size := 5, weight := 'tenth', partition_by := 'part', ...)"
    assert places(f"SELECT count(*) FROM {call} GROUP BY part, cluster") == [(50,)] * 18
    [(farthest,)] = places("SELECT max(cluster_distance) FROM kmeans('places', max_radius := '90 km', ...)")
    assert 80_000 < farthest <= 90_000


def test_a_limit_that_does_not_bind_changes_nothing(places):
    plain = places("SELECT cluster FROM kmeans('places', 4, ...)")
    assert places("SELECT cluster FROM kmeans('places', 4, min_size := 2, ...)") == plain


def test_a_model_keeps_the_sizes_of_its_fit_and_predicts_the_nearest_centre(places):
    places("CREATE TABLE even AS FROM cluster_model('places', 'kmeans', k := 4, balanced := true, ...)")
    assert places("SELECT size FROM even") == [(225,)] * 4
    assert (
        places("SELECT size FROM cluster_model('FROM places LIMIT 800', 'kmeans', init := 'even')")
        == [(200,)] * 4
    )
    fitted = places("SELECT cluster FROM kmeans('places', 4, balanced := true, ...)")
    assert np.mean(np.equal(places("SELECT cluster FROM kmeans('places', init := 'even')"), fitted)) > 0.9
    places("CREATE TABLE depots AS FROM cluster_model('places', 'kmeans', max_radius := 90000, ...)")
    assert places("SELECT cluster FROM cluster_predict('places', 'depots')") == places(
        "SELECT cluster FROM kmeans('places', max_radius := 90000, ...)"
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            "4, max_size := 200",
            "900 rows, but 4 clusters of at most 200 hold only 800. Raise max_size to 225 or k to 5",
        ),
        ("4, min_size := 300", "4 clusters of at least 300 need 1,200. Lower min_size to 225 or k to 3"),
        ("4, min_size := 9, max_size := 8", "min_size is 9, which is over max_size"),
        ("balanced := true", "k is required"),
        ("'auto', balanced := true", "does not go with balanced"),
    ],
)
def test_refusals_show_the_arithmetic(places, options, words):
    with pytest.raises(duckdb.Error, match=words):
        places(f"FROM kmeans('places', {options}, ...)")


def test_a_group_past_memory_is_refused_and_smaller_ones_are_served(places):
    small = block_sizes.Sizes(most_rows=400, batch_rows=400, block_rows=300)
    with mock.patch.object(block_sizes, "for_width", return_value=small):
        call = "kmeans('places', 3, balanced := true, partition_by := 'part', ...)"
        assert places(f"SELECT count(*) FROM {call} GROUP BY part, cluster") == [(100,)] * 9
        with pytest.raises(duckdb.Error, match="need a whole group in memory"):
            places("FROM kmeans('places', 3, balanced := true, ...)")
