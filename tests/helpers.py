"""What many tests share: making tables, calling functions, and the metrics written plainly."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa

from dbclust.execution.out_of_core import sizes
from dbclust.runtime.messages import show

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "haversine")


def make_table(con, values, name="t", **other_columns):
    """A table of features x0, x1, ... from a list or matrix. Returns the features' names."""
    values = np.asarray(values, float)
    features = {f"x{i}": column.copy() for i, column in enumerate(values.reshape(len(values), -1).T)}
    con.register("made_rows", pa.table(features | other_columns))
    con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM made_rows").fetchall()
    con.unregister("made_rows")
    return list(features)


def call_sql(function, source="t", **options):
    named = "".join(f', "{name}" := {show(value)}' for name, value in options.items())
    return f"{function}({show(source)}{named})"


def call(con, function, source="t", **options):
    """The result's columns as lists."""
    return con.sql(f"FROM {call_sql(function, source, **options)}").to_arrow_table().to_pydict()


def run_on(con, function, values, weights=None, **options):
    """Cluster a list or matrix through SQL. The result's columns come as lists."""
    weighted = {} if weights is None else {"weight": "w"}
    features = make_table(con, values, **({} if weights is None else {"w": np.asarray(weights, float)}))
    return call(con, function, columns=features, **weighted, **options)


def shrink_memory(monkeypatch, most_rows=100, batch_rows=20, block_rows=100):
    """A table of more than `most_rows` then goes in blocks."""
    monkeypatch.setattr(sizes, "for_width", lambda width: sizes.Sizes(most_rows, batch_rows, block_rows))


def blobs(rows, dimensions=2, count=4, seed=0, spread=0.15):
    """Gaussian blobs of uneven size, with centres within about ±2."""
    random = np.random.default_rng(seed)
    centers = random.uniform(-2, 2, (count, dimensions))
    blob = random.choice(count, rows, p=random.dirichlet(np.full(count, 5.0)))
    return centers[blob] + spread * random.standard_normal((rows, dimensions))


def same_partition(labels, others):
    pairs = set(zip(labels, others, strict=True))
    return len(pairs) == len(set(labels)) == len(set(others))


def distance_matrix(values, metric="euclidean"):
    """All distances by the textbook formulas. Haversine takes (latitude, longitude) in degrees."""
    values = np.asarray(values, float).reshape(len(values), -1)
    if metric == "cosine":
        units = values / np.linalg.norm(values, axis=1, keepdims=True)
        return np.maximum(1 - units @ units.T, 0) * (1 - np.eye(len(values)))
    if metric == "haversine":
        latitude, longitude = np.radians(values).T
        rise, turn = (np.sin((angle[:, None] - angle) / 2) ** 2 for angle in (latitude, longitude))
        half_chord = np.sqrt(rise + np.outer(np.cos(latitude), np.cos(latitude)) * turn)
        return 2 * 6_371_008.8 * np.arcsin(np.minimum(half_chord, 1))
    total = np.zeros((len(values), len(values)))
    for column in values.T:
        gap = np.abs(column[:, None] - column)
        total = (
            np.maximum(total, gap)
            if metric == "chebyshev"
            else total + (gap if metric == "manhattan" else gap**2)
        )
    return np.sqrt(total) if metric == "euclidean" else total


def python(code, **environment):
    """Run it in a new process."""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done
