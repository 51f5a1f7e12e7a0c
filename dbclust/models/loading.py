"""From a stored table back to a model, with every check that it is the one that was fitted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.bisecting.method import LEAF
from dbclust.algorithms.primitives.points import Floats
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, sizes_of
from dbclust.execution.answers import arrow_type
from dbclust.features.space import Space
from dbclust.functions.stored.cluster_model import STATE_TYPE
from dbclust.models.checksum import checksum
from dbclust.models.keys import Key, distinct_keys
from dbclust.models.rows import Rule
from dbclust.models.signature import FORMAT_VERSION, Signature, damaged, read_signature
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show


@dataclass(frozen=True)
class Model:
    """It pickles.

    options: the method's own, as fitted.
    widths, categories: by feature column, how many features it makes, and from which texts.
    times: the columns that held dates or times.
    groups: each key's place in `rule`.
    """

    signature: Signature
    method: str
    checksum: str
    options: Mapping[str, Any]
    widths: list[int]
    categories: list[list[str] | None]
    times: list[str]
    groups: Mapping[Key, int]
    rule: Rule


def load_model(table: Any) -> Model:
    """From an Arrow table or record batch, whose rows and columns may be in any order. Others are ignored."""
    signature = read_signature({field.name: field.type for field in table.schema})
    columns = {name: _whole(table[name]) for name in signature.columns}
    _check_identity(columns)
    try:
        columns["state"] = columns["state"].cast(arrow_type(STATE_TYPE))
        if checksum(signature, columns) != columns["checksum"][0].as_py():
            raise damaged("its rows do not match its checksum, so some were lost, repeated or edited")
        return _read(signature, columns)
    except (pa.ArrowException, ValueError, TypeError, KeyError, IndexError) as error:
        raise damaged("a column holds what it should not") from error


def _whole(column: Any) -> Any:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _check_identity(columns: Mapping[str, Any]) -> None:
    versions, checksums = (columns[name].unique().to_pylist() for name in ("format_version", "checksum"))
    if not versions:
        raise DataError(
            "the model has no rows: they were lost, or it was fitted on no usable row. Fit it again."
        )
    for version in versions:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DataError(
                f"the model is in format {version}, and this release reads up to format {FORMAT_VERSION}. "
                "Upgrade dbclust, or fit the model again."
            )
    if len(checksums) > 1:
        raise DataError(
            f"the model holds the rows of {len(checksums):,} different models. Give those of one, in a query "
            f"with WHERE checksum = {show(min(filter(None, checksums), default=''))} for instance."
        )


def _read(signature: Signature, columns: Mapping[str, Any]) -> Model:
    has_state = columns["state"].flatten()[0].is_valid()
    states = columns["state"].filter(has_state)
    keys, places = distinct_keys(
        [columns[name].filter(has_state) for name in signature.key_columns], len(states)
    )
    settings, method = json.loads(states.field("settings")[0].as_py()), columns["method"][0].as_py()
    rule = _read_rule(signature, method, states, sum(settings["widths"]))
    groups = {keys[place]: group for group, place in enumerate(places.tolist())}
    described = {name: settings[name] for name in ("options", "widths", "categories", "times")}
    return Model(signature, method, columns["checksum"][0].as_py(), groups=groups, rule=rule, **described)


def _read_rule(signature: Signature, method: str, states: Any, features: int) -> Rule:
    def values(field: str, dtype: Any = np.float64) -> Any:
        return np.array(states.field(field).flatten().to_numpy(), dtype)

    def lengths(field: str) -> Any:
        return states.field(field).value_lengths().fill_null(0).to_numpy()

    def by_group(field: str, otherwise: float) -> Floats:
        matrix = np.full((len(states), features), otherwise)
        matrix[lengths(field) > 0] = values(field).reshape(-1, features)
        return matrix

    space = Space(signature.metric)
    if signature.scale != "none":
        divisors = by_group("divisors", 1.0)
        space = Space(signature.metric, by_group("offsets", 0.0), np.where(divisors > 0, divisors, np.inf))
    width = (3 if signature.metric == "haversine" else features) + len(signature.time)
    bounds = bounds_of(lengths("clusters"))
    points = Centers(values("points").reshape(bounds[-1], width), bounds)
    children = values("children", np.int64).reshape(bounds[-1]) if method == "bisecting_kmeans" else None
    if not np.isfinite(points.values).all() or (children is not None and not _is_tree(children, bounds)):
        raise damaged("its state is not that of a fit")
    eps = states.field("eps").fill_null(0.0).to_numpy() if method == "dbscan" else None
    return Rule(space, points, values("clusters", np.int32), children, eps)


def _is_tree(children: Any, bounds: Any) -> bool:
    """Kernels check no index, and anyone can compute a checksum."""
    points_down = (children > places_in_group(bounds)) & (children + 1 < per_row(sizes_of(bounds), bounds))
    return bool(((children == LEAF) | points_down).all())
