"""Where each row goes in a scatter: its two features, a map, or a projection of more."""

import math
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbclust.algorithms.distances.table import Metric
from dbclust.algorithms.primitives.points import Floats
from dbclust.features.coordinates import is_geographic, named_pair
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn, alias
from dbclust.plotting.results import Rows
from dbclust.runtime.errors import ArgumentError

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
    matrix = _elements(rows, column)
    return [Feature(f"{column.name}[{place + 1}]", values) for place, values in enumerate(matrix.T)]


def _elements(rows: Rows, column: SourceColumn) -> Floats:
    """(rows, elements) of a column of lists. A list shorter than the longest is missing."""
    lists = rows.table[alias(column)]
    if not pa.types.is_floating(lists.type.value_type):
        lists = pa.chunked_array([rows.evaluate(f"{alias(column)}::DOUBLE[]")])
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    is_whole = lengths == (width := lengths.max())
    whole = pc.list_flatten(lists if is_whole.all() else lists.filter(is_whole)).to_numpy()
    if is_whole.all():
        return cast(Floats, whole.reshape(rows.count, width).astype(np.float64, copy=False))
    matrix = np.full((rows.count, width), np.nan)
    matrix[is_whole] = whole.reshape(-1, width)
    return matrix


def read_features(rows: Rows) -> list[Feature]:
    features = [feature for column in rows.selection.features for feature in read_column(rows, column)]
    if not features:
        raise ArgumentError("no column is numeric. Name what to draw, as in columns := ['x', 'y'].")
    return features


def find_plane(rows: Rows) -> Plane:
    if (coordinates := _coordinates(rows)) is not None:
        return _map(*coordinates)
    columns = rows.selection.features
    # Without the call to go by, columns are taken to have units of their own, and a list's elements not.
    is_plain = all(column.kind not in SEQUENCES for column in columns)
    standardise = (rows.call["scale"] or ("standard" if is_plain else "none")) != "none"
    if (
        len(columns) == 1
        and columns[0].kind == "vector"
        and (matrix := _elements(rows, columns[0])).shape[1] > 2
    ):
        return _project(matrix, standardise, rows.call.metric)
    features = read_features(rows)
    if len(features) == 1:
        return Plane(features[0], None)
    if len(features) == 2:
        return Plane(features[0], features[1])
    return _project(np.array([feature.values for feature in features]).T, standardise, rows.call.metric)


def _coordinates(rows: Rows) -> tuple[Feature, Feature] | None:
    """Longitude and latitude, if the rows are places."""
    columns, on_globe = rows.selection.features, rows.call.metric.on_globe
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


def _project(matrix: Floats, standardise: bool, metric: Metric) -> Plane:
    """(rows, features) onto the first two principal components."""
    is_whole = np.isfinite(matrix).all(axis=1)
    if metric.needs_direction:
        is_whole &= matrix.any(axis=1)
    places, shares = np.full((2, len(matrix)), np.nan), np.zeros(2)
    if is_whole.any():
        matrix = np.require(matrix if is_whole.all() else matrix[is_whole], requirements="W")
        if standardise:
            matrix -= matrix.mean(axis=0)
            deviations = matrix.std(axis=0)
            matrix /= np.where(deviations > 0, deviations, 1)
        if metric.needs_direction:
            matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(np.finfo(float).tiny)
        matrix -= matrix.mean(axis=0)
        sample = matrix[:: 1 + len(matrix) // _ROWS_FOR_AXES]
        sample = sample / (max(sample.max(), -sample.min()) or 1)
        variances, directions = np.linalg.eigh(sample.T @ sample)
        leading = directions.T[:-3:-1]
        leading = leading * np.sign(leading[[0, 1], np.abs(leading).argmax(axis=1)])[:, None]
        places[:, is_whole], shares = leading @ matrix.T, variances[:-3:-1].clip(0) / (variances.sum() or 1)
    x, y = (
        Feature(
            f"component {axis + 1} of {matrix.shape[1]} ({shares[axis]:.0%} of the variance)", places[axis]
        )
        for axis in (0, 1)
    )
    return Plane(x, y)
