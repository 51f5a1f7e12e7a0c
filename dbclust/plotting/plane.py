"""Where each row goes in a scatter: its two features, a map, or a projection of more."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.points import Floats
from dbclust.errors import ArgumentError
from dbclust.features.coordinates import is_geographic, named_pair
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.planning.inputs import alias
from dbclust.plotting.results import Rows

_ROWS_FOR_AXES = 10_000
_MOST_MARKS = 8


class Feature(NamedTuple):
    """marks: for text, whose values are ranks, some of those ranks and what they stand for."""

    name: str
    values: Floats
    is_date: bool = False
    marks: tuple[Floats, list[str]] | None = None


class Plane(NamedTuple):
    """y: None with only one feature. aspect: the height of a unit of y over the width of one of x, if fixed."""

    x: Feature
    y: Feature | None
    aspect: float | None = None
    is_map: bool = False


def read_column(rows: Rows, column: SourceColumn) -> list[Feature]:
    """A list has a feature for each element, and a point its x and y."""
    name = alias(column)
    if column.kind in CATEGORIES:
        ranks = rows.numbers(column)
        distinct, firsts = np.unique(ranks, return_index=True)
        marked = firsts[np.isfinite(distinct)][:: 1 + len(distinct) // _MOST_MARKS]
        return [Feature(column.name, ranks, marks=(ranks[marked], rows.texts(column, marked)))]
    if column.kind not in SEQUENCES:
        return [Feature(column.name, rows.numbers(column), column.type.startswith(("DATE", "TIMESTAMP")))]
    if column.kind == "point":
        values = [rows.evaluate(f"vertex_extract({name}, '{axis}')") for axis in "xy"]
        return [
            Feature(f"{column.name} {axis}", v.to_numpy(zero_copy_only=False))
            for axis, v in zip("xy", values, strict=True)
        ]
    lists = rows.evaluate(f"{name}::DOUBLE[]")
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    is_whole = lengths == (width := lengths.max())
    matrix = np.full((rows.count, width), np.nan)
    matrix[is_whole] = (
        lists.filter(is_whole).flatten().to_numpy(zero_copy_only=False).reshape(is_whole.sum(), width)
    )
    return [Feature(f"{column.name}[{place + 1}]", values) for place, values in enumerate(matrix.T)]


def read_features(rows: Rows) -> list[Feature]:
    features = [feature for column in rows.selection.features for feature in read_column(rows, column)]
    if not features:
        raise ArgumentError("no column is numeric. Name what to draw, as in columns := ['x', 'y'].")
    return features


def find_plane(rows: Rows) -> Plane:
    if (coordinates := _coordinates(rows)) is not None:
        return _map(*coordinates)
    features = read_features(rows)
    if len(features) == 1:
        return Plane(features[0], None)
    if len(features) == 2:
        return Plane(features[0], features[1])
    # Without the call to go by, columns are taken to have units of their own, and a list's elements not.
    is_plain = all(column.kind not in SEQUENCES for column in rows.selection.features)
    return _project(
        features, (rows.call["scale"] or ("standard" if is_plain else "none")) != "none", rows.call.metric
    )


def _coordinates(rows: Rows) -> tuple[Feature, Feature] | None:
    """Longitude and latitude, if the rows are places."""
    columns, on_globe = rows.selection.features, rows.call.metric == "haversine"
    if len(columns) == 1 and columns[0].kind == "point":
        x, y = read_column(rows, columns[0])
        on_globe |= is_geographic(columns[0])
        return (x._replace(name="longitude"), y._replace(name="latitude")) if on_globe else None
    if on_globe:
        latitude, longitude = read_features(rows)[:2]
        return longitude, latitude
    if (pair := named_pair(columns)) and (len(columns) == 2 or rows.selection.by_default):
        return read_column(rows, pair[1])[0], read_column(rows, pair[0])[0]
    return None


def _map(longitude: Feature, latitude: Feature) -> Plane:
    known = np.isfinite(longitude.values) & (np.abs(latitude.values) <= 90)
    if not known.any():
        return Plane(longitude, latitude)
    if np.ptp(longitude.values[known] % 360) < 0.5 * np.ptp(longitude.values[known]):  # across the date line
        longitude = longitude._replace(values=np.where(known, longitude.values, np.nan) % 360)
    middle = (latitude.values[known].min() + latitude.values[known].max()) / 2
    return Plane(longitude, latitude, 1 / max(0.2, math.cos(math.radians(middle))), is_map=True)


def _project(features: list[Feature], standardise: bool, metric: str) -> Plane:
    """Onto the first two principal components."""
    matrix = np.array([feature.values for feature in features])
    is_whole = np.isfinite(matrix).all(axis=0)
    if metric == "cosine":
        is_whole &= matrix.any(axis=0)
    places, shares = np.full((2, len(is_whole)), np.nan), np.zeros(2)
    if is_whole.any():
        matrix = matrix.compress(is_whole, axis=1)
        if standardise:
            matrix -= matrix.mean(axis=1, keepdims=True)
            deviations = matrix.std(axis=1, keepdims=True)
            matrix /= np.where(deviations > 0, deviations, 1)
        if metric == "cosine":
            matrix /= np.linalg.norm(matrix, axis=0).clip(np.finfo(float).tiny)
        matrix -= matrix.mean(axis=1, keepdims=True)
        sample = matrix[:, :: 1 + matrix.shape[1] // _ROWS_FOR_AXES]
        sample = sample / (np.abs(sample).max() or 1)
        variances, directions = np.linalg.eigh(sample @ sample.T)
        leading = directions.T[:-3:-1]
        leading *= np.sign(leading[[0, 1], np.abs(leading).argmax(axis=1)])[:, None]
        places[:, is_whole], shares = leading @ matrix, variances[:-3:-1].clip(0) / (variances.sum() or 1)
    x, y = (
        Feature(f"component {axis + 1} of {len(features)} ({shares[axis]:.0%} of the variance)", places[axis])
        for axis in (0, 1)
    )
    return Plane(x, y)
