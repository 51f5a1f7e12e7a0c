"""Running the candidates on a group's sample, and ranking their answers by the evidence of its neighbour graph."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import NOISE, Labels, Points
from dbclust.algorithms.scores.gaps import Cuts, neighbor_graph
from dbclust.choosing.k_sweeps import labels_for_each
from dbclust.choosing.preparations import Preparation, Run, Table, preparations, rounded_features
from dbclust.choosing.samples import Sample
from dbclust.execution.in_memory import cluster
from dbclust.functions.methods import mst_clusters
from dbclust.functions.methods._candidates import CANDIDATES, Candidate, Situation

_FIRST_TOP, _LAST_TOP = 9, 60  # of the counts that are swept
_FEWEST_ROWS_A_CLUSTER = 3
_FULL_SUPPORT = 0.5  # a gap this much deeper than a candidate needs counts in full
_CHANCE_BITS = 0.1  # what the best of a sweep over k scores by luck, as by cutting off a tail
_DEPTH_ON_A_LINE = 0.6  # more is needed there, since any chance gap goes right across


def sample_size(table: Table) -> int:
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

    def run(self) -> Run:
        return _run(self.candidate, self.preparation, self.k)


def _run(candidate: Candidate, preparation: Preparation, k: int | None) -> Run:
    return preparation.for_method(candidate.method, {**candidate.options, **({"k": k} if k else {})})


class _Bench:
    """The sample under one preparation."""

    def __init__(self, preparation: Preparation, sample: Points) -> None:
        self._preparation, self._sample, self._k = preparation, sample, preparation.table.k
        self._measured = preparation.for_method(mst_clusters.FUNCTION, {"k": 1})  # it takes every metric
        self._dataset = self._measured.dataset(sample)
        rounded = rounded_features(self._measured.call, self._measured.encoding)
        self.graph = neighbor_graph(self._dataset.points, rounded, preparation.table.call["seed"])

    def candidates(self) -> tuple[list[Candidate], list[Candidate]]:
        """Those that suit, and all that the call's method and metric allow."""
        metric, asked = self._measured.call.metric, self._preparation.table.call["method"]
        able = [line for line in CANDIDATES if metric in line.method.metrics]
        is_mixed = self._preparation.has_categories and any(line.method.takes_categories for line in able)
        width = len(self._preparation.table.encoding.features_of(self._preparation.columns))
        at = Situation(self._k is not None, width, is_mixed, metric.is_squared)
        able = [line for line in able if asked in (None, line.method.name)]
        return [line for line in able if line.suits(at)], able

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
            score = math.log(candidate.credit / cuts.normalised_cut())
        else:
            is_line = self._dataset.points.values.shape[1] == 1 and candidate.takes_k
            score = _supported_entropy(cuts, candidate.least_depth + _DEPTH_ON_A_LINE * is_line)
            score -= _CHANCE_BITS * (not candidate.finds_k and len(cuts.sizes) > 1)
        return Trial(candidate, self._preparation, k, labels, cuts, score)


def _supported_entropy(cuts: Cuts, least_depth: float) -> float:
    """How much a row's cluster tells, counted for the partition where a gap backs it and against it elsewhere.

    So the finest partition wins that gaps bear out, a few strays add little, and one cluster scores 0.
    """
    support = np.clip((cuts.depths() - least_depth) / _FULL_SUPPORT, -1, 1)
    return 0.0 + math.fsum(support * cuts.bits())


def weigh(table: Table, sample: Sample) -> list[Trial]:
    """Every candidate that was tried, from the best down."""
    benches = [_Bench(preparation, sample.points) for preparation in preparations(table, sample.points)]
    lines = [(bench, candidate) for bench in benches for candidate in bench.candidates()[0]]
    lines = lines or [(benches[0], benches[0].candidates()[1][0])]

    def run_all(own: list[tuple[_Bench, Candidate]], ks: Sequence[int]) -> list[Trial]:
        found = runtime.run_each(lambda line: list(line[0].trials(line[1], ks)), own)
        return [trial for trials in found for trial in trials]

    if table.k is not None:
        trials = run_all(lines, [table.k])
        most = max(trial.count for trial in trials if trial.k)  # fewer than k where the distinct rows are
        return _ranked([trial for trial in trials if trial.count == most and trial.labels.min() != NOISE])

    most = max(1, min(_LAST_TOP, len(benches[0].graph.rows) // _FEWEST_ROWS_A_CLUSTER))
    top = min(_FIRST_TOP, most)
    trials, swept = run_all(lines, range(1, top + 1)), [line for line in lines if not line[1].finds_k]
    # The sweep goes on to half as many clusters again as the best answer so far has.
    while top < (wanted := min(most, max(trials, key=lambda trial: trial.score).count * 3 // 2)):
        trials, top = trials + run_all(swept, range(top + 1, wanted + 1)), wanted
    whole = [trial for trial in trials if trial.count == 1]
    return _ranked(whole[:1] + [trial for trial in trials if trial.count > 1])


def _ranked(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -round(trial.score, 9))
