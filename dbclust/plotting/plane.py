"""Where each row goes in a scatter: its two features, a map, or a projection of more."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbclust.algorithms.primitives.points import Floats
from dbclust.features.coordinates import is_geographic, named_pair
from dbclust.features.rows import SourceRows
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn, alias
from dbclust.plotting.projection import project
from dbclust.plotting.results import Rows
from dbclust.runtime.errors import ArgumentError

_MOST_MARKS = 8


class Feature(NamedTuple):
    """marks: for text, whose values are ranks, some of those ranks and what they stand for.
    meaning: for a projection, the features behind it.
    """

    name: str
    values: Floats
    is_date: bool = False
    marks: tuple[Floats, list[str]] | None = None
    meaning: str = ""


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
        return as_map(*coordinates)
    columns = rows.selection.features
    if (
        len(columns) == 1
        and columns[0].kind == "vector"
        and (matrix := _elements(rows, columns[0])).shape[1] > 2
    ):
        return _projected(rows, {columns[0]: matrix})
    if len(columns) <= 2 and len(features := read_features(rows)) <= 2:
        return Plane(features[0], features[1] if features[1:] else None)
    return _projected(rows, {column: _values(rows, column) for column in columns})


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


def as_map(longitude: Feature, latitude: Feature) -> Plane:
    known = np.isfinite(longitude.values) & (np.abs(latitude.values) <= 90)
    if not known.any():
        return Plane(longitude, latitude)
    if np.ptp(longitude.values[known] % 360) < 0.5 * np.ptp(longitude.values[known]):  # across the date line
        longitude = longitude._replace(values=np.where(known, longitude.values, np.nan) % 360)
    middle = (latitude.values[known].min() + latitude.values[known].max()) / 2
    return Plane(longitude, latitude, 1 / max(0.2, math.cos(math.radians(middle))), is_map=True)


def _values(rows: Rows, column: SourceColumn) -> Any:
    """As in `SourceRows.parts`."""
    if column.kind in CATEGORIES:
        return rows.evaluate(f"{alias(column)}::VARCHAR")
    return np.column_stack([feature.values for feature in read_column(rows, column)])


def _projected(rows: Rows, values: Mapping[SourceColumn, Any]) -> Plane:
    """A column with no value at all is left out."""
    is_empty = {
        c: v.null_count == len(v) if c.kind in CATEGORIES else np.isnan(v).all() for c, v in values.items()
    }
    kept = tuple(column for column in values if not is_empty[column])
    selection = replace(
        rows.selection, features=kept if kept[1:] else tuple(values), auxiliaries={}, partition=()
    )
    parts = [
        np.hstack([values[c] for c in part]) if part[1:] else values[part[0]] for part in selection.parts
    ]
    x, y = (
        Feature(name, places, meaning=meaning)
        for name, meaning, places in project(rows.call, selection, SourceRows(rows.count, parts))
    )
    return Plane(x, y)
