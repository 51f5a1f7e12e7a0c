"""A named method's fit of some groups, with its baseline: in memory, or by passes."""

from dbclust.algorithms.primitives.blocks import Group
from dbclust.algorithms.primitives.model_protocol import FittedModel
from dbclust.execution.in_memory import cluster, method_options, own_options
from dbclust.features.dataset import Dataset, FeatureSpace
from dbclust.features.resolution import check_resolution
from dbclust.functions.calls import Call
from dbclust.models.baseline import with_baseline
from dbclust.models.loading import protocol_of
from dbclust.models.placing import Placer
from dbclust.runtime.passes import Passes, over_one


def fit_in_memory(call: Call, dataset: Dataset) -> FittedModel:
    protocol, options = protocol_of(call.function.name), method_options(call, dataset)
    if protocol.takes_labels:
        options["labels"] = cluster(call, dataset).labels
    else:
        check_resolution(call, dataset)
    block = dataset.as_block()
    return over_one(block, with_baseline(Placer.of(call, protocol.fit(block, **options))))


def fit_in_passes(call: Call, group: Group, space: FeatureSpace) -> Passes[FittedModel]:
    fit = protocol_of(call.function.name).fit_in_passes
    assert fit is not None
    fitted = yield from fit(group, **own_options(call, space))
    return (yield from with_baseline(Placer.of(call, fitted)))
