"""`auto_cluster` as a model: for each group, that of the method, columns and preparation that it chose."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.cluster_sizes import count_clusters
from dbclust.algorithms.primitives.model_protocol import FittedModel
from dbclust.algorithms.primitives.points import NOISE, Ints, Points
from dbclust.choosing.auto_cluster import runs_on_all_rows
from dbclust.choosing.preparations import NamedCall, RawTable
from dbclust.choosing.samples import TrialSample, sample_in_passes, sample_of
from dbclust.choosing.trials import Trial, sample_size, weigh
from dbclust.execution.out_of_core import groups
from dbclust.features.choice import Selection
from dbclust.features.dataset import FeatureSpace
from dbclust.features.encoding import Encoding
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.features.transforms.steps import Impute
from dbclust.functions.calls import Call
from dbclust.models import method_fits
from dbclust.models.baseline import with_baseline
from dbclust.models.loading import protocol_of
from dbclust.models.placing import Placer
from dbclust.models.renumbering import with_kept_numbers
from dbclust.models.rows import model_rows
from dbclust.runtime.passes import Passes, over_one, through


def fit_in_memory(call: Call, selection: Selection, encoding: Encoding, points: Points, code: Ints) -> Any:
    """The `model_rows` of one group."""
    table = RawTable(call, encoding)
    sample = sample_of(points, sample_size(table), call["seed"])
    best = weigh(table, sample)[0]
    if runs_on_all_rows(best, sample):
        own, dataset = best.run().call, best.run().dataset(points)
        pipeline, fitted = dataset.pipeline, method_fits.fit_in_memory(own, dataset)
    else:
        block = Block(points, points.values, {}, np.arange(len(points.values)))
        own, pipeline, fitted = over_one(block, _of_the_sample(best, sample))
    return _rows(best.run(), own, selection, sample, pipeline, fitted, code)


def fit_in_passes(call: Call, selection: Selection, group: Group, space: FeatureSpace) -> Passes[Any]:
    table = RawTable(call, space.encoding)
    sample = yield from sample_in_passes(group, sample_size(table), call["seed"])
    best = weigh(table, sample)[0]
    run = best.run()
    if protocol_of(run.call.function.name).fit_in_passes is None:
        own, pipeline, fitted = yield from _of_the_sample(best, sample)
        return _rows(run, own, selection, sample, pipeline, fitted, space.codes)
    steps = partial(method_fits.fit_in_passes, run.call)
    passes = groups.run_transformed(
        run.call, run.encoding, groups.WHOLE_TABLE, group.count, group.spare_share, steps
    )
    found = yield from through(run.recoded, passes)
    assert found.pipeline is not None
    return _rows(run, run.call, selection, sample, found.pipeline, found.result, space.codes)


def _of_the_sample(best: Trial, sample: TrialSample) -> Passes[tuple[Call, Pipeline, FittedModel]]:
    """The sample's labelled rows. A pass over all rows gives the clusters their sizes, and so their numbers."""
    run = best.run()
    call, dataset, deciding = run.call, run.dataset(sample.points), run.preparation.table.call
    if not protocol_of(call.function.name).takes_labels:
        call = replace(call, function=deciding.function, options={**deciding.options, **call.options})
    fit, block = partial(protocol_of(call.function.name).fit, noise="nearest"), dataset.as_block()
    placer = Placer.of(call, fit(block, labels=best.labels))
    counted = yield from through(partial(_embedded, run, dataset.pipeline), count_clusters(placer.predict))
    numbers = np.full(best.labels.max() + 2, NOISE, np.int32)
    numbers[counted.labels] = counted.numbers()
    state, clusters, _ = fit(block, labels=numbers[best.labels])
    sizes = np.zeros(len(numbers))
    sizes[counted.numbers()] = counted.sizes
    fitted = FittedModel(state, clusters._replace(sizes=sizes[clusters.numbers]))
    return call, dataset.pipeline, over_one(block, with_baseline(Placer.of(call, fitted)))


def _embedded(run: NamedCall, pipeline: Pipeline, block: Block) -> Iterator[Block]:
    for recoded in run.recoded(block):
        yield from groups.embedded(pipeline, recoded)


def _rows(
    run: NamedCall,
    call: Call,
    selection: Selection,
    sample: TrialSample,
    pipeline: Pipeline,
    fitted: FittedModel,
    code: Ints,
) -> Any:
    table, values = run.preparation.table, sample.points.values
    block = Block(sample.points, values, {}, np.arange(len(values)))
    if (starts := table.call.options.get("refit")) is not None:
        # The old model may have chosen other columns, so it reads the sample as the table has it.
        own = next(_embedded(run, pipeline, block))
        matching = with_kept_numbers(starts, table.encoding, code, Placer.of(call, fitted))
        fitted = over_one(own._replace(raw=values[own.rows]), matching)
    if table.call.imputes and pipeline.step(Impute) is None:
        # These rows had no gap, but later ones may.
        impute = Impute(np.median(next(run.recoded(block)).raw, axis=0, keepdims=True))
        call, pipeline = (
            call.with_options(missing="impute"),
            replace(pipeline, steps=(impute, *pipeline.steps)),
        )
    space = FeatureSpace(run.encoding._replace(decisions=table.decisions), pipeline, code)
    return model_rows(call, selection, space, fitted, chosen_by=table.call)
