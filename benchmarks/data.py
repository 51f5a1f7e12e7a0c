"""Seeded tables for the benchmarks."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benchmarks import real_rows

Matrix = NDArray[np.float64]
SHAPES = ("blobs", "heavy_tails", "stretched", "duplicates", "lattice", "sorted", "outlier")
REAL = tuple(real_rows.TABLES)
GROUP_ROWS = 100


def points(rows: int, dimensions: int, shape: str = "blobs", seed: int = 0, part: int = 0) -> Matrix:
    """20 Gaussian blobs of uneven size with 5% uniform noise, shuffled; or a variation on them.

    Each `part` has other rows of the same blobs.
    """
    random = np.random.default_rng(seed)
    centers = random.uniform(10, 90, (20, dimensions))
    spreads = random.uniform(0.7, 3, (20, 1))
    shares = random.dirichlet(np.full(20, 3.0))
    random = np.random.default_rng((seed, part)) if part else random
    blob = random.choice(20, rows, p=shares)
    size = (rows, dimensions)
    offsets = random.standard_t(1.5, size) if shape == "heavy_tails" else random.standard_normal(size)
    if shape == "stretched":
        offsets *= np.exp(random.uniform(-3, 2, (20, dimensions)))[blob]
    values = centers[blob] + spreads[blob] * offsets
    is_noise = random.random(rows) < 0.05
    values[is_noise] = random.uniform(0, 100, (is_noise.sum(), dimensions))
    if shape == "duplicates":
        values = values[random.integers(0, max(1, rows // 20), rows)]
    elif shape == "lattice":
        values = np.rint(values * max(1, rows ** (1 / dimensions) / 100))
    elif shape == "sorted":
        values = values[np.lexsort(values.T[::-1])]
    elif shape == "outlier":
        values[rows // 2] = 1e12
    return values


def suits(shape: str, dimensions: int) -> bool:
    return shape in SHAPES or dimensions in real_rows.TABLES[shape].stands_for


def rows_of(shape: str, rows: int, dimensions: int, size: float = 1.0) -> Matrix:
    """Of a generated shape or a real table, which may have fewer rows and another width."""
    if shape in REAL:
        return real_rows.rows_of(shape, rows, dimensions, size)
    return points(int(rows * size), dimensions, shape)


def table(values: Matrix) -> pa.Table:
    """A column for each feature, or one of FLOAT vectors for wide rows."""
    if values.shape[1] > 100:
        flat = pa.array(values.astype(np.float32).ravel())
        return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(flat, values.shape[1])})
    return pa.table({f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(values.T)})


def in_groups(values: Matrix) -> pa.Table:
    part = np.random.default_rng(1).permutation(len(values)) // GROUP_ROWS
    return table(values).append_column("part", pa.array(part))


def matrix(source: pa.Table, dtype: str = "float64") -> Matrix:
    """The table's features, without the columns that dbclust added."""
    columns = [source[name] for name in source.column_names if not name.startswith("cluster")]
    if pa.types.is_fixed_size_list(columns[0].type):
        flat = np.concatenate([chunk.flatten().to_numpy() for chunk in columns[0].chunks], dtype=dtype)
        return flat.reshape(len(source), -1)
    stacked = np.empty((len(source), len(columns)), dtype)
    for index, column in enumerate(columns):
        stacked[:, index] = column.to_numpy()
    return stacked


def unit_vectors(places: Matrix) -> Matrix:
    """From latitude and longitude, for the peers that have no haversine."""
    latitude, longitude = np.radians(places).T
    across = np.cos(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])


def eps_for_neighbors(values: Matrix, neighbors: float) -> float:
    """The radius within which a row has so many neighbours on average, judged from 500 rows."""
    from sklearn.neighbors import NearestNeighbors

    sample = values[np.random.default_rng(0).integers(0, len(values), 500)]
    nearest = NearestNeighbors(n_neighbors=min(len(values), int(8 * neighbors))).fit(values)
    distances = np.sort(nearest.kneighbors(sample)[0], axis=None)
    radius = distances[min(int(neighbors * len(sample)), len(distances) - 1)]
    # Just past it, so that a peer's own rounding at a tie does not decide.
    return float(radius or distances[distances > 0].min(initial=1.0) / 2) * (1 + 1e-6)
