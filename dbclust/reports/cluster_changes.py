"""The `cluster_changes` table: a row for each number that either of two runs gave."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.matching.numbers import HIGHEST_NUMBER
from dbclust.algorithms.matching.overlaps import Overlaps, merge_overlaps
from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints
from dbclust.execution.previous import cluster_numbers
from dbclust.execution.request import Request
from dbclust.features.rows import as_numpy
from dbclust.functions.calls import Call
from dbclust.reports import fits
from dbclust.reports.explaining.columns import column_of
from dbclust.reports.explaining.survey import ColumnSurvey, over_weighted_rows, take_survey
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Pass, Passes

_BYTES_AN_OVERLAP = 250


def complete(request: Request) -> Request:
    call, source = request.call, request.schemas["source"]
    previous = call["previous"] or f"previous_{call['output']}"
    if call["previous"] is None and source.get(previous) is None:
        raise ArgumentError(
            f"the source has no column {show(previous)}. Give it the result of a method that ran on labelled rows, "
            "or name the column of old labels, as in previous := 'old_cluster'."
        )
    return fits.complete(replace(request, call=call.with_options(previous=previous)))


def list_changes(request: Request, collated: Collection[int]) -> Passes[dict[str, Any]]:
    return over_weighted_rows(request, _list_changes(request))


def _list_changes(request: Request) -> Passes[dict[str, Any]]:
    survey = yield from take_survey(request)
    if survey is None:
        return {"group_row": []}
    labels, overlaps = yield Pass(partial(_overlaps, request.call, survey), _merge, "comparing")
    work = f"comparing {len(overlaps.new):,} pairs of a new and an old cluster"
    runtime.require_memory(len(overlaps.new) * _BYTES_AN_OVERLAP, work, "compare fewer groups at a time")

    # The engine numbers the labels through all groups. Both runs' numbers get one place for each group.
    groups = np.tile(survey.groups[overlaps.new], 2)
    numbers = np.r_[labels.old[np.searchsorted(labels.new, overlaps.new)], overlaps.old].astype(np.int64)
    is_cluster, places = numbers != NOISE, np.full(len(numbers), NOISE)
    keys, firsts, places[is_cluster] = np.unique((groups << 32 | numbers)[is_cluster], True, True)
    flows = Overlaps(places[: len(overlaps.new)], places[len(overlaps.new) :], overlaps.weights)
    return {
        "group_row": np.tile(overlaps.new, 2)[is_cluster][firsts],
        **_changes(keys & HIGHEST_NUMBER, flows),
    }


def _overlaps(call: Call, survey: ColumnSurvey, block: Any) -> tuple[Overlaps, ...]:
    """Of the engine's clusters, with their own labels and with the old ones."""
    clusters, weights = survey.clusters_of(block), survey.weights_of(block)
    columns = (as_numpy(column_of(block, place).cast(pa.float64(), safe=False)) for place in (0, 1))
    return tuple(
        Overlaps.of(clusters, cluster_numbers(values, call, option), weights)
        for option, values in zip(("output", "previous"), columns, strict=True)
    )


def _merge(parts: list[tuple[Overlaps, ...]]) -> tuple[Overlaps, ...]:
    return tuple(map(merge_overlaps, zip(*parts, strict=True)))


class _Partners(NamedTuple):
    """For each cluster, the other with which it shares most, or -1; and how much that is."""

    others: Ints
    shared: Floats

    @classmethod
    def of(cls, own: Ints, others: Ints, weights: Floats, count: int) -> "_Partners":
        order = np.lexsort((others, -weights, own))
        order = order[((own != others) & (own != NOISE) & (others != NOISE))[order]]
        best = order[np.diff(own[order], prepend=NOISE) > 0]
        found = cls(np.full(count, NOISE), np.zeros(count))
        found.others[own[best]], found.shared[own[best]] = others[best], weights[best]
        return found

    def moved(self, sizes: Floats, is_in_both: Flags) -> Floats:
        """For each cluster, the weight of the split that it is part of, or 0. With the runs swapped, of the merge.

        A cluster that only this run has is a branch of its partner, if that accounts for half of it. It takes two
        branches to make a split, or one beside the partner itself.
        """
        is_branch = (sizes > 0) & ~is_in_both & (2 * self.shared >= sizes)
        is_split = _sums(self.others[is_branch], None, len(sizes)) + is_in_both > 1
        own = np.where(is_branch & is_split[self.others], self.shared, 0)
        moved: Floats = own + _sums(self.others, own, len(sizes))
        return moved


def _changes(numbers: Ints, flows: Overlaps) -> dict[str, Any]:
    """`flows` name the clusters by their places among `numbers`."""
    (new, old, weights), count = flows, len(numbers)
    before, now, stayed = (_sums(own, weights, count) for own in (old, new, np.where(new == old, new, NOISE)))
    sources, heirs = _Partners.of(new, old, weights, count), _Partners.of(old, new, weights, count)
    is_in_both = (before > 0) & (now > 0)
    split, merged = sources.moved(now, is_in_both), heirs.moved(before, is_in_both)
    changes = {"split": split > merged, "merged": merged > 0, "new": before == 0, "gone": now == 0}
    return {
        "cluster": numbers,
        "change": np.select(list(changes.values()), list(changes), "kept"),
        "size_before": before,
        "size_now": now,
        "rows_came": now - stayed,
        "rows_left": before - stayed,
        "came_from": np.ma.masked_array(numbers[sources.others], sources.others == NOISE),
        "went_to": np.ma.masked_array(numbers[heirs.others], heirs.others == NOISE),
    }


def _sums(places: Ints, weights: Floats | None, count: int) -> Any:
    return np.bincount(places - NOISE, weights, count + 1)[1:]
