"""Trying a method with each k, for `choose_k` and for `k := 'auto'`, which takes its suggestion."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.passes import draw_sample
from dbclust.algorithms.centers.sampling import EVENLY
from dbclust.algorithms.primitives.blocks import Group
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import per_row
from dbclust.algorithms.scores.best_k import (
    SizeProfile,
    cluster_sizes,
    separation,
    sharpness,
    without_peelings,
)
from dbclust.algorithms.scores.internal import Scores, score
from dbclust.algorithms.scores.members import copy_weights, totals
from dbclust.choosing.k_sweeps import is_sequence, labels_for_each
from dbclust.execution.in_memory import cluster
from dbclust.features.dataset import Dataset, FeatureSpace, only
from dbclust.functions.calls import Call
from dbclust.functions.methods import kmeans
from dbclust.functions.reports.choose_k import DEFAULT_KS
from dbclust.runtime.passes import Passes

_SAMPLE_ROWS = 20_000  # of a group past memory


class KSweep(NamedTuple):
    """Arrays of (groups, ks). `labels` are those of the watched rows, as (ks, rows)."""

    scores: Scores
    smallest_shares: Floats
    merits: Floats
    labels: Labels

    @property
    def best(self) -> Ints:
        """Each group's place among the ks."""
        return np.asarray(self.merits.argmax(axis=1))


def sweep(
    call: Call,
    dataset: Dataset,
    points: Points,
    ks: Sequence[int],
    sample_size: int | None = None,
    seed: int = 0,
    watched: Ints | None = None,
) -> KSweep:
    """`call` is the method's, and `ks` rise. The labels that it gives `dataset` are scored on `points`."""
    is_in_order, width = is_sequence(call, dataset), points.values.shape[1]
    row_counts = totals(points.weights, points.bounds) / copy_weights(points)
    # Runs far apart in a sequence may be alike, which the silhouette would hold against them. The error decides
    # instead, and it is needed at every step, up to one beyond each end.
    tried = range(max(1, ks[0] - 1), ks[-1] + 2) if is_in_order else ks
    found, counted, kept = [], [], []
    with runtime.stage("trying each k", len(tried)) as advance:
        for labels in labels_for_each(call, dataset, tried):
            found.append(score(points, labels.astype(float), sample_size, seed, len(tried)))
            counted.append(cluster_sizes(points, labels, row_counts))
            kept.append(labels[:0] if watched is None else labels[watched])
            advance(1)
    scores = Scores._make(map(np.column_stack, zip(*found, strict=True)))
    sizes = SizeProfile._make(map(np.column_stack, zip(*counted, strict=True)))
    if is_in_order:
        merits = sharpness(scores.sse, row_counts, width)
    else:
        merits = without_peelings(separation(scores, row_counts, width), scores.clusters, sizes.substantial)
    asked = np.searchsorted(tried, ks)
    scores = Scores._make(column[:, asked] for column in scores)
    return KSweep(scores, sizes.smallest_share[:, asked], merits[:, asked], np.array(kept)[asked])


def _suggested_ks(call: Call, dataset: Dataset, codes: Ints) -> Ints:
    """In a refit, the groups that the model knows keep theirs."""
    ks: Ints = call["known_ks"](codes) if "known_ks" in call.options else np.zeros(len(codes), np.int64)
    if not ks.all():
        if (
            "known_ks" in call.options and call.function.name == kmeans.FUNCTION.name
        ):  # no centres to start from
            call = replace(call, function=kmeans.FUNCTION).with_options(init="k-means++")
        rest = only(dataset, per_row(ks == 0, dataset.points.bounds)) if ks.any() else dataset
        found = sweep(call, rest, rest.points, DEFAULT_KS, seed=call.options.get("seed") or 0)
        ks[ks == 0] = np.array(DEFAULT_KS)[found.best]
    return ks


def by_suggested_k(call: Call, dataset: Dataset) -> Iterator[tuple[Call, Dataset]]:
    """The call with each k that is suggested, and the groups that it is suggested for."""
    ks = _suggested_ks(call, dataset, dataset.group_codes())
    for k in np.unique(ks).tolist():
        yield call.with_options(k=k), only(dataset, per_row(ks == k, dataset.points.bounds))


def cluster_with_suggested_k(call: Call, dataset: Dataset) -> Clustering:
    count = len(dataset.points.values)
    labels = np.empty(count, np.int32)
    columns: dict[str, Any] = {}
    codes = None if dataset.groups is None else per_row(dataset.group_codes(), dataset.points.bounds)
    for own, part in by_suggested_k(call, replace(dataset, positions=None, groups=codes)):
        found = cluster(own, part)
        labels[part.positions] = found.labels
        for name, column in found.columns.items():
            columns.setdefault(name, np.empty(count, column.dtype))[part.positions] = column
    return Clustering(labels, columns, numbered=True)


def with_sampled_k(call: Call, group: Group, space: FeatureSpace) -> Passes[Call]:
    """Passes over a large group's `Block`s."""
    points = yield from draw_sample(group, _SAMPLE_ROWS, EVENLY, call.options.get("seed") or 0)
    sample = Dataset(points, points.values, {}, None, len(points.values), space.encoding, space.pipeline)
    return call.with_options(k=int(_suggested_ks(call, sample, space.codes)[0]))
