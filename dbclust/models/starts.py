"""`init := 'model'`: the model's centres, or the model itself, on their way to the fit.

They travel inside the request, so that every step of any engine has them.
"""

import base64
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.model_protocol import KeptCenters
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, sizes_of
from dbclust.execution.in_memory import InUserUnits
from dbclust.execution.request import Request
from dbclust.features.dataset import FeatureSpace
from dbclust.features.encoding import Encoding, Form
from dbclust.features.schema import SourceColumn
from dbclust.models.loading import Model, load_model
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show


@dataclass(frozen=True)
class Starts(InUserUnits):
    """A model's centres in the user's units.

    features: by column, in lower case, its width or its categories.
    bounds: the model's group g has the centres `bounds[g]:bounds[g + 1]`, whose clusters are `numbers`.
    first_free: by group of the model, the number above all that it has ever used. ks: its own k, if that is to stay.
    codes: in rising order, the source's groups; `groups` has which each is in the model, or -1.
        Both are empty unless the model `is_grouped`: its one group then starts all of the source's.
    model: in place of centres, for a method that cannot start from them.
    """

    features: Mapping[str, int | list[str | None]]
    is_grouped: bool
    centers: Floats
    numbers: Labels
    bounds: Ints
    first_free: Ints
    ks: Ints
    codes: Ints
    groups: Ints
    model: Model | None = None

    def groups_of(self, codes: Ints) -> Ints:
        """The model's group for each of the source's, or -1."""
        if self.is_grouped:
            return self.groups[np.searchsorted(self.codes, codes)]
        return np.full(len(codes), len(self.bounds) - 2)

    def first_free_of(self, codes: Ints) -> Ints:
        return np.append(self.first_free, 0)[self.groups_of(codes)]

    def known_ks(self, codes: Ints) -> Ints:
        return np.append(self.ks, 0)[self.groups_of(codes)]

    def embedded(self, space: FeatureSpace) -> KeptCenters:
        groups, pipeline = self.groups_of(space.codes), space.pipeline
        bounds = bounds_of(np.append(sizes_of(self.bounds), 0)[groups])
        picked = per_row(self.bounds[groups], bounds) + places_in_group(bounds)
        values = np.empty((0, pipeline.metric.projected_width or space.encoding.width))
        if len(picked):
            values = pipeline.embed(self._as_encoded(space.encoding)[picked], pipeline.groups_of(bounds))
            if (has_direction := pipeline.measurable(values)) is not None:
                values[~has_direction] = np.eye(1, values.shape[1])
        return KeptCenters(
            Centers(np.nan_to_num(values), bounds), self.numbers[picked], self.first_free_of(space.codes)
        )

    def _as_encoded(self, encoding: Encoding) -> Floats:
        """The centres in the features of the new rows, whose categories may differ."""
        firsts = bounds_of([own if isinstance(own, int) else len(own) for own in self.features.values()])
        first_of, picked = dict(zip(self.features, firsts.tolist(), strict=False)), []
        for column in encoding.spans:
            first, own, width = (
                first_of[column.name.lower()],
                self.features[column.name.lower()],
                encoding.width_of(column),
            )
            if not isinstance(own, int):
                places = {category: first + place for place, category in enumerate(own)}
                is_one_hot = encoding.forms[column] is Form.ONE_HOT
                picked += (
                    [places.get(text, -1) for text in encoding.categories[column]]
                    if is_one_hot
                    else [-1] * width
                )
            elif own == width:
                picked += range(first, first + own)
            else:
                raise other_length(column, width, own)
        return np.pad(self.centers, ((0, 0), (0, 1))).take(picked, axis=1)


def other_length(column: SourceColumn, length: int, fitted_on: int) -> DataError:
    return DataError(
        f"{show(column.name)} has {length} elements, but the model in init was fitted on {fitted_on}. "
        "Fit without init."
    )


def request_with(request: Request, starts: Starts, inherited: Mapping[str, Any], table: Any) -> str:
    """`inherited` stand for the options that the call leaves out. `table` is the model, if that must go along."""
    arrays, model = io.BytesIO(), io.BytesIO()
    np.savez(arrays, *(value for value in vars(starts).values() if isinstance(value, np.ndarray)))
    if table is not None:
        with pa.ipc.new_stream(model, table.schema) as stream:
            stream.write(table)
    fields = json.loads(request.text)
    packed = (base64.b64encode(each.getvalue()).decode() for each in (arrays, model))
    fields["settings"] |= {"starts": [starts.features, starts.is_grouped, *packed], "inherited": inherited}
    return json.dumps(fields)


def unpacked_starts(features: Any, is_grouped: bool, arrays: str, table: str) -> Starts:
    starts = Starts(features, is_grouped, *np.load(io.BytesIO(base64.b64decode(arrays))).values())
    if not table:
        return starts
    return replace(starts, model=load_model(pa.ipc.open_stream(base64.b64decode(table)).read_all()))
