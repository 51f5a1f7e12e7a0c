"""The column `state` in format 2: for each group, its settings as JSON and its named arrays end to end.

docs/model-format.md describes the format, which every later release must open.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.distances.table import Metric
from dbclust.algorithms.primitives.model_protocol import ByGroup, State
from dbclust.algorithms.primitives.points import Ints
from dbclust.algorithms.primitives.segments import bounds_of, per_row, sizes_of
from dbclust.execution.answers import arrow_type
from dbclust.features.encoding import Encoding
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.features.transforms.steps import TRANSFORMS
from dbclust.functions.stored.cluster_model import STATE_TYPE

_NUMBER_TYPES = ("float64", "int64", "int32", "int8", "bool")
_TRANSFORM_NAMES = {kind: name for name, kind in TRANSFORMS.items()}


class Settings(NamedTuple):
    """All that is not an array. Groups with equal settings are read together.

    options: those of the call, less the columns that `signature` names.
    widths, categories, forms: for each feature column, as in an `Encoding`; None for a number.
    times: the columns that held dates or times.
    transforms: in order. arrays: each one's name, type, and shape after its first axis.
    """

    options: Mapping[str, Any]
    metric: str
    widths: list[int]
    categories: list[list[str | None] | None]
    forms: list[str | None]
    times: list[str]
    transforms: list[str]
    arrays: list[tuple[str, str, list[int]]]

    @classmethod
    def of(
        cls, options: Mapping[str, Any], metric: Metric, encoding: Encoding, times: list[str]
    ) -> "Settings":
        """As for a group without weight, which has no arrays."""
        columns = list(encoding.spans)
        categories = [list(encoding.categories[c]) if c in encoding.forms else None for c in columns]
        forms = [encoding.forms[c].value if c in encoding.forms else None for c in columns]
        return cls(
            options, metric.name, list(map(encoding.width_of, columns)), categories, forms, times, [], []
        )


def pack_states(settings: Settings, pipeline: Pipeline, state: State, groups: int) -> Any:
    """An Arrow array with one `state` for each group."""
    transforms = [_TRANSFORM_NAMES[type(step)] for step in pipeline.steps]
    arrays = {
        f"{name}.{field}": ByGroup.one_each(values)
        for name, step in zip(transforms, pipeline.steps, strict=True)
        for field, values in zip(step._fields, step, strict=True)
    } | dict(state)
    described = [(name, own.values.dtype.name, list(own.values.shape[1:])) for name, own in arrays.items()]
    text = json.dumps(
        settings._replace(transforms=transforms, arrays=described)._asdict(), ensure_ascii=False
    )

    lengths = np.zeros((groups, len(arrays)), np.int64)
    for place, (values, bounds) in enumerate(arrays.values()):
        lengths[:, place] = sizes_of(bounds) * math.prod(values.shape[1:])
    ends, group_bounds = lengths.cumsum(axis=1), bounds_of(lengths.sum(axis=1))
    numbers = np.empty(group_bounds[-1])
    for place, (values, _) in enumerate(arrays.values()):
        numbers[_places(group_bounds[:-1] + ends[:, place], lengths[:, place])] = values.ravel()
    fields = {
        "settings": pa.array([text]).take(np.zeros(groups, np.int64)),
        "offsets": as_lists(ends.ravel().astype(np.float64), np.arange(groups + 1) * len(arrays)),
        "points": as_lists(numbers, group_bounds),
    }
    type_ = arrow_type(STATE_TYPE)
    whole = [fields[f.name].cast(f.type) if f.name in fields else pa.nulls(groups, f.type) for f in type_]
    return pa.StructArray.from_arrays(whole, fields=list(type_))


def unpack_states(settings: Settings, pipeline: Pipeline, states: Any) -> tuple[Pipeline, State]:
    """The way back, for states with those settings. `pipeline` has no steps yet."""
    ends = flat_numbers(states.field("offsets")).reshape(len(states), len(settings.arrays)).astype(np.int64)
    lengths = np.diff(ends, axis=1, prepend=0)
    numbers, group_bounds = flat_numbers(states.field("points")), list_bounds(states.field("points"))
    if (lengths < 0).any() or (lengths.sum(axis=1) != sizes_of(group_bounds)).any():
        raise ValueError("the offsets do not cover the numbers")
    arrays = {}
    for place, (name, type_, shape) in enumerate(settings.arrays):
        if type_ not in _NUMBER_TYPES or (lengths[:, place] % max(1, math.prod(shape))).any():
            raise ValueError("an array is not whole")
        values = numbers[_places(group_bounds[:-1] + ends[:, place], lengths[:, place])].astype(type_)
        bounds = bounds_of(lengths[:, place] // max(1, math.prod(shape)))
        arrays[name] = ByGroup(values.reshape(bounds[-1], *shape), bounds)
    for name in settings.transforms:
        step = TRANSFORMS[name](*(arrays.pop(f"{name}.{field}").values for field in TRANSFORMS[name]._fields))
        shapes = [(len(states), *shape) for shape in step.shapes(sum(settings.widths))]
        if [array.shape for array in step] != shapes:
            raise ValueError("a transform does not fit the features")
        pipeline = pipeline.then(step)
    return pipeline, arrays


def _places(ends: Ints, lengths: Ints) -> Ints | slice:
    """Those of an array's numbers among all the groups' numbers."""
    if len(ends) == 1:
        return slice(ends[0] - lengths[0], ends[0])
    bounds = bounds_of(lengths)
    places: Ints = per_row(ends - bounds[1:], bounds) + np.arange(bounds[-1])
    return places


def as_lists(values: Any, bounds: Any) -> Any:
    return pa.LargeListArray.from_arrays(pa.array(bounds, pa.int64()), values)


def flat_numbers(lists: Any) -> Any:
    return lists.flatten().to_numpy(zero_copy_only=False)


def list_bounds(lists: Any) -> Ints:
    return bounds_of(lists.value_lengths().fill_null(0).to_numpy())
