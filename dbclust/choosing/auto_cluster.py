"""`auto_cluster`: the best candidate on a group's sample, and then its labels for all of the group's rows.

A method that takes any number of rows is run on them all. For the others, where the sample is not the whole group,
a row takes the label of the nearest sampled row.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dbclust.algorithms.centers.nearest_point import nearest_point_search
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group
from dbclust.algorithms.primitives.model_protocol import NewRows
from dbclust.algorithms.primitives.points import NOISE, Clustering, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.choosing.preparations import NamedCall, RawTable
from dbclust.choosing.samples import TrialSample, sample_in_passes, sample_of
from dbclust.choosing.trials import Trial, sample_size, weigh
from dbclust.execution import in_memory
from dbclust.execution.out_of_core import driver, groups
from dbclust.features.encoding import Encoding
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.functions.calls import Call
from dbclust.functions.methods._candidates import METHOD_NAMES
from dbclust.runtime.passes import Passes, through


def runs_on_all_rows(trial: Trial, sample: TrialSample) -> bool:
    """Whether the labels are those of the named method's own call. Not so where that would number them otherwise
    than by their final sizes, as it does when noise joins the clusters afterwards."""
    if (np.diff(np.bincount(trial.labels + 1, sample.points.weights)[1:]) > 0).any() and not trial.k:
        return False
    return sample.is_whole or trial.candidate.takes_all_rows or bool(trial.candidate.method.blocks)


def auto_cluster(points: Points, call: Call, encoding: Encoding) -> Clustering:
    """One group, with rows in any order."""
    table = RawTable(call, encoding)
    sample = sample_of(points, sample_size(table), call["seed"])
    best = weigh(table, sample)[0]
    run = best.run()
    if runs_on_all_rows(best, sample):
        dataset = run.dataset(points)
        labels = _in_place(in_memory.cluster(run.call, dataset).labels, dataset.positions, len(points.values))
        return _answer(best.candidate.method.name, labels, numbered=True)
    block = Block(points, points.values, {}, np.arange(len(points.values)))
    return _by_nearest(best, sample)(block)


def in_passes(group: Group, call: Call, encoding: Encoding) -> Passes[ByBlock]:
    table = RawTable(call, encoding)
    sample = yield from sample_in_passes(group, sample_size(table), call["seed"])
    best = weigh(table, sample)[0]
    run = best.run()
    if not best.candidate.method.blocks:
        return ByBlock(_by_nearest(best, sample))
    steps = partial(driver.label_group, run.call)
    fitted = groups.run_transformed(
        run.call, run.encoding, groups.WHOLE_TABLE, group.count, group.spare_share, steps
    )
    pipeline, result, _ = yield from through(run.recoded, fitted)
    assert pipeline is not None
    return ByBlock(partial(_label_block, run, pipeline, result.label, True), numbered=True)


def _by_nearest(best: Trial, sample: TrialSample) -> Callable[[Block], Clustering]:
    run = best.run()
    dataset = run.dataset(sample.points)
    return partial(_label_block, run, dataset.pipeline, _NearestSampled(dataset.points, best.labels), False)


class _NearestSampled:
    """The search is built where it is used, so that only the rows travel."""

    def __init__(self, points: Points, labels: Labels) -> None:
        self._points, self._labels = points, labels

    def __call__(self, block: Block) -> Clustering:
        stored, values = Centers(self._points.values, self._points.bounds), block.points.values
        search = nearest_point_search(stored, self._labels, self._points.metric)
        return search(NewRows(values, np.zeros(len(values), np.int64), {}))


def _label_block(
    run: NamedCall, pipeline: Pipeline, label: Callable[[Block], Clustering], numbered: bool, block: Block
) -> Clustering:
    count = len(block.raw)
    labels = np.full(count, NOISE, np.int32)
    for recoded in run.recoded(block._replace(rows=np.arange(count))):
        for own in groups.embedded(pipeline, recoded):
            labels[own.rows] = label(own).labels
    return _answer(run.call.function.name, labels, numbered)


def _in_place(labels: Labels, positions: Ints | None, count: int) -> Labels:
    """A row that scaling leaves with no direction is noise."""
    if positions is None:
        return labels
    placed = np.full(count, NOISE, np.int32)
    placed[positions] = labels
    return placed


def _answer(method: str, labels: Labels, numbered: bool) -> Clustering:
    return Clustering(labels, {"method": np.full(len(labels), METHOD_NAMES.index(method), np.int8)}, numbered)
