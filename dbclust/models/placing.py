"""Labelling a fit's own rows with it, before it is stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import FittedModel, NewRows
from dbclust.algorithms.primitives.points import Clustering
from dbclust.algorithms.scores.members import owners
from dbclust.functions.calls import Call
from dbclust.models.loading import protocol_of
from dbclust.models.rows import stored_options

_CHUNK = 1 << 16


class Placer(NamedTuple):
    """It pickles, which a predictor need not. `options` are those that the model will store."""

    method: str
    fitted: FittedModel
    options: Mapping[str, Any]

    @classmethod
    def of(cls, call: Call, fitted: FittedModel) -> "Placer":
        return cls(call.function.name, fitted, stored_options(call))

    def predict(self, block: Block) -> Clustering:
        values, _, metric, bounds = block.points
        predict = protocol_of(self.method).predictor(self.fitted.state, metric, values.shape[1], self.options)
        groups = owners(bounds)

        def place(start: int, stop: int) -> Clustering:
            auxiliaries = {option: own[start:stop] for option, own in block.auxiliaries.items()}
            return predict(NewRows(values[start:stop], groups[start:stop], auxiliaries))

        parts = runtime.run_chunks(place, len(values), chunk=_CHUNK, name="measuring")
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return Clustering(np.concatenate([part.labels for part in parts]), columns)

    def held_out(self, block: Block) -> Clustering:
        held_out = protocol_of(self.method).held_out
        return held_out(self.fitted, block, self.options) if held_out else self.predict(block)
