"""Groups run together, and in batches. Each must still get what it gets alone."""

import numpy as np
import pyarrow as pa
import pytest

from dbclust.algorithms.birch.method import birch
from dbclust.algorithms.isodata.method import isodata
from dbclust.algorithms.kmeans.method import kmeans
from dbclust.algorithms.primitives.points import Points
from dbclust.execution import in_memory
from tests.helpers import same_partition


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (kmeans, {"k": 3}),
        (kmeans, {"k": 6}),
        (isodata, {"k": 4}),
        (isodata, {"k": 7, "min_size": 9, "max_merges": 3}),
        (isodata, {"k": 5, "max_std": 0.5, "min_distance": 2.0, "init": "random"}),
        (birch, {"k": 4}),
        (birch, {"k": 4, "min_size": 3}),
        (birch, {"k": 6, "threshold": 2.0}),
        (birch, {"threshold": 0.7, "min_size": 3}),
    ],
)
def test_a_group_gets_the_centres_it_gets_alone(method, options):
    random = np.random.default_rng(0)
    bounds = np.cumsum([0, 1, 2, 4, 7, 2100, *random.integers(3, 200, 20)])
    values = np.round(random.standard_t(3, (bounds[-1], 3)), 1)
    values[bounds[3] : bounds[4]] = values[bounds[3]]
    points = Points(values, random.choice([1.0, 1.0, 3.0], len(values)), 0, bounds)
    together = method(points, **options)
    for group in range(len(bounds) - 1):
        rows, alone = slice(*bounds[group : group + 2]), method(points.group(group), **options)
        assert same_partition(together.labels[rows], alone.labels)
        np.testing.assert_array_equal(together.columns["distance"][rows], alone.columns["distance"])


@pytest.mark.parametrize(
    "call",
    [
        "kmeans('t', 2, init := [[0, 0], [1, 1]], scale := 'standard'",
        "dbscan('t', 0.8, 3, time := 'step', max_gap := 900",
        "agnes('t', 3",
    ],
)
def test_batches_change_nothing(con, monkeypatch, call):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 2000))
    con.register("t", pa.table({"x": x, "y": y, "step": np.arange(2000), "g": random.integers(0, 50, 2000)}))
    query = f"FROM {call}, columns := ['x', 'y'], partition_by := 'g')"
    whole = con.sql(query).fetchall()
    monkeypatch.setattr(in_memory, "_BATCH_ROWS", 150)
    assert con.sql(query).fetchall() == whole
