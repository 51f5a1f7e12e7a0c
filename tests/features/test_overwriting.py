"""Wide rows are prepared where they lie: the same labels as from a copy, in less memory."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.features import rows
from dbclust.features.overwriting import distinct_in_place, ranks_of

WIDTH = 96


def make_vectors(con, values, missing=None):
    flat = pa.array(values.astype(np.float32).ravel())
    mask = None if missing is None else pa.array(missing)
    table = pa.table(
        {"part": np.arange(len(values)) % 3, "v": pa.FixedSizeListArray.from_arrays(flat, WIDTH, mask=mask)}
    )
    con.from_arrow(table).to_table("vectors")


def test_distinct_rows_in_place_are_those_of_a_copy_and_are_put_back():
    random = np.random.default_rng(0)
    values = random.integers(0, 2, (20_000, 5)).astype(float).repeat(7, axis=1)
    points = Points(
        values.copy(), random.integers(0, 3, len(values)) / 2, 0, np.array([0, 1, 2, 900, len(values)])
    )
    expected = distinct_points(points)
    with distinct_in_place(points) as found:
        np.testing.assert_equal(found, expected)
    assert (points.values == values).all()


def test_ranks_order_and_tie_as_the_rows_do():
    values = np.random.default_rng(0).integers(-1, 2, (500, 4)).astype(float)
    expected = np.unique(values, axis=0, return_inverse=True)[1] + 1
    assert ranks_of(values, np.array([0, 500]))[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize(
    "function",
    ["dbscan('vectors', 0.01, 2", "kmeans('vectors', 5", "hdbscan('vectors', 4, noise := 'nearest'"],
)
@pytest.mark.parametrize(
    "options",
    [
        "metric := 'cosine'",
        "scale := 'standard'",
        "metric := 'cosine', scale := 'minmax', partition_by := 'part'",
        "weight := 'part'",
    ],
)
def test_labels_are_those_from_a_copy(con, monkeypatch, function, options):
    """Clusters of one size abound, and their rows' lengths differ, so their numbers follow the user's units."""
    random = np.random.default_rng(0)
    values = (random.normal(size=(150, WIDTH)) * random.uniform(1, 9, (150, 1))).repeat(6, axis=0)
    values[::50] = 0
    make_vectors(con, values, missing=random.random(len(values)) < 0.02)
    query = f"SELECT COLUMNS('cluster') FROM {function}, columns := ['v'], {options})"
    in_place = con.sql(query).fetchall()
    monkeypatch.setattr(rows, "_LEAST_WIDTH_TO_OVERWRITE", WIDTH + 1)
    assert in_place == con.sql(query).fetchall()


def test_cosine_k_means_holds_the_rows_once(con):
    values = np.random.default_rng(0).normal(size=(150_000, WIDTH))
    make_vectors(con, values, missing=np.arange(len(values)) == 7)
    query = "SELECT count(cluster) FROM kmeans('{}', 2, max_iter := 1, columns := ['v'], metric := 'cosine')"
    con.sql(query.format("FROM vectors LIMIT 17000")).fetchall()  # compiling takes memory too
    tracemalloc.start()
    try:
        assert con.sql(query.format("vectors")).fetchall() == [(len(values) - 1,)]
        assert values.nbytes < tracemalloc.get_traced_memory()[1] < 1.8 * values.nbytes
    finally:
        tracemalloc.stop()
