"""Labelling a fit's own rows with it, before it is stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import FittedModel, NewRows
from dbclust.algorithms.primitives.points import Clustering
from dbclust.algorithms.scores.members import owners
from dbclust.functions.calls import Call
from dbclust.models.loading import protocol_of
from dbclust.models.rows import stored_options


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
        return predict(NewRows(values, owners(bounds), block.auxiliaries))

    def held_out(self, block: Block) -> Clustering:
        held_out = protocol_of(self.method).held_out
        return held_out(self.fitted, block, self.options) if held_out else self.predict(block)
