"""Running the candidates on a group's sample, and ranking their answers by the evidence of its neighbour graph."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import NOISE, Labels, Points
from dbclust.algorithms.scores.gaps import Cuts, neighbor_graph
from dbclust.choosing.k_sweeps import labels_for_each
from dbclust.choosing.preparations import NamedCall, Preparation, RawTable, preparations, rounded_features
from dbclust.choosing.samples import TrialSample
from dbclust.execution.in_memory import cluster
from dbclust.functions.methods import mst_clusters
from dbclust.functions.methods._candidates import CANDIDATES, Candidate, Situation

_FIRST_TOP, _LAST_TOP = 9, 60  # of the counts that are swept
_FEWEST_ROWS_A_CLUSTER = 3
_CHANCE_BITS = 0.1  # what the best of a sweep over k scores by luck, as by cutting off a tail
_CHANCE_BITS_IN_ALL = 30  # and what any partition does, shared among the rows
_CHANCE_DEPTH = 0.5  # of a gap in a cluster that few links cross
_DEPTH_ON_A_LINE = 1.0  # more is needed there, since any chance gap goes right across


def sample_size(table: RawTable) -> int:
    if table.is_embedding:  # the sample only picks the method
        return max(2_000, 20 * (table.k or 0))
    return max(10_000 if table.encoding.width <= 3 else 5_000, 50 * (table.k or 0))


@dataclass(frozen=True)
class Trial:
    """One candidate's answer. `k` is what it was asked for, if anything, and `labels` are the sample's."""

    candidate: Candidate
    preparation: Preparation
    k: int | None
    labels: Labels
    cuts: Cuts
    score: float

    @cached_property
    def count(self) -> int:
        return len(np.unique(self.labels))

    def run(self) -> NamedCall:
        return _run(self.candidate, self.preparation, self.k)


def _run(candidate: Candidate, preparation: Preparation, k: int | None) -> NamedCall:
    return preparation.for_method(candidate.method, {**candidate.options, **({"k": k} if k else {})})


class _PreparedSample:
    """The sample under one preparation, with the graph on which its candidates are judged."""

    def __init__(self, preparation: Preparation, sample: Points) -> None:
        self._preparation, self._sample, self._k = preparation, sample, preparation.table.k
        self._measured = preparation.for_method(mst_clusters.FUNCTION, {"k": 1})  # it takes every metric
        self._dataset = self._measured.dataset(sample)
        rounded = rounded_features(self._measured.call, self._measured.encoding)
        is_gap = self._measured.gaps(sample, self._dataset)
        encoding, seed = self._measured.encoding, preparation.table.call["seed"]
        categories = [encoding.spans[column] for column in encoding.forms if len(rounded)]
        self.graph = neighbor_graph(self._dataset.points, rounded, seed, categories, is_gap)
        metric, width = (
            self._measured.call.metric,
            len(preparation.table.encoding.features_of(preparation.columns)),
        )
        able = [candidate for candidate in CANDIDATES if metric in candidate.method.metrics]
        self.allowed = [
            candidate
            for candidate in able
            if preparation.table.call["method"] in (None, candidate.method.name)
        ]
        self.situation = Situation(
            self._k or 0,
            len(sample.values),
            width,
            is_mixed=preparation.has_categories
            and any(candidate.method.takes_categories for candidate in able),
            is_scaled=preparation.scale != "none",
            has_means=metric.is_squared,
            is_embedding=preparation.table.is_embedding,
        )

    def trials(self, candidate: Candidate, ks: Sequence[int]) -> Iterator[Trial]:
        run = _run(candidate, self._preparation, None if candidate.finds_k else ks[-1])
        dataset = run.dataset(self._sample) if candidate.method.takes_categories else self._dataset
        if not candidate.finds_k:
            for k, labels in zip(ks, labels_for_each(run.call, dataset, ks), strict=True):
                yield self._judged(candidate, k, labels)
        elif not candidate.takes_k:
            yield self._judged(candidate, None, cluster(run.call, dataset).labels)
        else:
            k = len(np.unique(cluster(run.call, dataset).labels))
            yield self._judged(
                candidate, k, cluster(_run(candidate, self._preparation, k).call, dataset).labels
            )

    def _judged(self, candidate: Candidate, k: int | None, labels: Labels) -> Trial:
        runtime.checkpoint()
        cuts = self.graph.cuts(labels)
        if self._k is not None:
            score = math.log(candidate.credit(self.situation) / cuts.normalised_cut())
        else:
            score = self._supported_entropy(candidate, cuts)
        return Trial(candidate, self._preparation, k, labels, cuts, score)

    def _supported_entropy(self, candidate: Candidate, cuts: Cuts) -> float:
        """How much a row's cluster tells, counted for the partition where a gap backs it and against it elsewhere.

        So the finest partition wins that gaps bear out, a few strays add little, and one cluster scores 0.
        """
        if len(cuts.sizes) == 1:
            return 0.0
        is_swept, is_line = not candidate.finds_k, self._dataset.points.values.shape[1] == 1
        needed = candidate.least_depth(self.situation) + _DEPTH_ON_A_LINE * is_line
        needed += self.graph.is_guessed.mean()  # ridges at the median fool a method's own test
        depths = cuts.depths() - is_swept * _CHANCE_DEPTH / np.sqrt(cuts.middle + 1)
        bits = math.fsum(np.clip((depths - needed) / candidate.full_support, -1, 1) * cuts.bits())
        rows = max(math.fsum(self._sample.weights), self.situation.rows)
        # A method that takes no k has tested its clusters against chance itself.
        luck = is_swept * _CHANCE_BITS + candidate.takes_k * _CHANCE_BITS_IN_ALL / rows
        return bits if bits >= luck else bits - luck


def weigh(table: RawTable, sample: TrialSample) -> list[Trial]:
    """Every candidate that was tried, from the best down."""
    samples = [
        _PreparedSample(preparation, sample.points) for preparation in preparations(table, sample.points)
    ]
    allowed = [(prepared, candidate) for prepared in samples for candidate in prepared.allowed]
    pairs = [
        (prepared, candidate) for prepared, candidate in allowed if candidate.is_tried(prepared.situation)
    ] or allowed[:1]

    def run_all(own: list[tuple[_PreparedSample, Candidate]], ks: Sequence[int]) -> list[Trial]:
        found = runtime.run_each(lambda pair: list(pair[0].trials(pair[1], ks)), own)
        return [trial for trials in found for trial in trials]

    if table.k is not None:
        trials = run_all(pairs, [table.k])
        most = max(trial.count for trial in trials if trial.k)  # fewer than k where the distinct rows are
        return _ranked([trial for trial in trials if trial.count == most and trial.labels.min() != NOISE])

    most = max(1, min(_LAST_TOP, len(samples[0].graph.rows) // _FEWEST_ROWS_A_CLUSTER))
    top = min(_FIRST_TOP, most)
    trials, swept = run_all(pairs, range(1, top + 1)), [pair for pair in pairs if not pair[1].finds_k]
    # The sweep goes on to half as many clusters again as the best answer so far has.
    while top < (wanted := min(most, max(trials, key=lambda trial: trial.score).count * 3 // 2)):
        trials, top = trials + run_all(swept, range(top + 1, wanted + 1)), wanted
    whole = [trial for trial in trials if trial.count == 1]
    return _ranked(whole[:1] + [trial for trial in trials if trial.count > 1])


def _ranked(trials: list[Trial]) -> list[Trial]:
    """Candidates that give the same partition share its best score, so that the first and simplest of them leads."""
    partitions, scores = [_fingerprint(trial.labels) for trial in trials], dict[bytes, float]()
    for partition, trial in zip(partitions, trials, strict=True):
        scores[partition] = max(scores.get(partition, -math.inf), round(trial.score, 9))
    shared = [replace(trial, score=scores[own]) for own, trial in zip(partitions, trials, strict=True)]
    return sorted(shared, key=lambda trial: (-trial.score, CANDIDATES.index(trial.candidate)))


def _fingerprint(labels: Labels) -> bytes:
    """The same however the clusters are numbered."""
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return firsts[places].tobytes()
