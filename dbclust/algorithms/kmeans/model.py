"""k-means as a stored model, fitted afresh or from an earlier model's centres."""

from typing import Any

from dbclust.algorithms.centers import model
from dbclust.algorithms.kmeans import method, passes, refit
from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.model_protocol import (
    FittedModel,
    KeptCenters,
    ModelProtocol,
)
from dbclust.runtime.passes import Passes


def _fit(block: Block, **options: Any) -> FittedModel:
    if isinstance(options["init"], KeptCenters):
        return model.model_of(refit.fit(block, **options)[0])
    return model.fit_centers(method.fit_kmeans, block, **options)


def _fit_in_passes(group: Group, **options: Any) -> Passes[FittedModel]:
    if isinstance(options["init"], KeptCenters):
        return model.model_of((yield from refit.fit_in_passes(group, **options)))
    return (yield from model.fit_centers_in_passes(passes.fit_kmeans, group, **options))


MODEL = ModelProtocol(_fit, model.predictor, _fit_in_passes, model.centers)
