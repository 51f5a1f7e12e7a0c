"""Running a method on the distances that a call's `pairs` give, on any engine.

The points are the rows in the order of their keys, and a point's one value is its place in that order. So whatever
goes by value elsewhere, as ties and numbering do, goes by key here.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.algorithms.distances.metrics import MANHATTAN
from dbclust.algorithms.neighbors.interface import Pairs
from dbclust.algorithms.primitives.codes import is_rising, order_of, places_among
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import NOISE, Clustering, Ints, Points
from dbclust.algorithms.primitives.segments import group_starts
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.in_memory import spread, with_noise_joined
from dbclust.execution.previous import with_old_numbers
from dbclust.execution.request import Request
from dbclust.features.checks import check_weights, weight_step
from dbclust.features.dataset import Dataset, gather
from dbclust.features.encoding import Encoding
from dbclust.features.keys import PairColumns
from dbclust.features.rows import SourceRows, as_numpy
from dbclust.functions.declarations import Method, OverPairs, load
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

_ROW_BYTES = {False: 100, True: 250}  # by whether the method takes a graph
PAIR_BYTES = {False: 80, True: 140}


def over_pairs(request: Request) -> OverPairs:
    method = request.call.function
    assert isinstance(method, Method) and method.over_pairs
    return method.over_pairs


def pair_columns(request: Request) -> PairColumns:
    return PairColumns.of(request.selection, request.schemas["pairs"], over_pairs(request).meaning)


class PairCollector:
    """Takes Arrow batches of rows and of pairs in any order, and then answers. Thread-safe.

    A row has `row_no`, its key's code, and any old label, weight and group. A pair has two codes, and any value; none
    of them is NULL. Where SQL ranks the keys, an unknown one has the code 0. A batch that may hold a fault then
    ends with text: of a row's key if it is repeated, and of a pair's two keys if the pair is at fault.
    """

    def __init__(self, request: Request, count: int) -> None:
        self._request, self._count, self._rule = request, count, over_pairs(request)
        self._columns = pair_columns(request)
        self._rows: list[Sequence[Any]] = []
        self._pairs: list[Sequence[Any]] = []
        self._pair_count = 0
        keeps_numbers = "previous" in request.selection.auxiliaries
        self._previous = np.empty(count) if keeps_numbers else None
        self._groups = np.empty(count, np.int64) if keeps_numbers and request.selection.partition else None
        self._lock = threading.Lock()
        self._require_room()

    def add_rows(self, columns: Sequence[Any]) -> None:
        if _ends_with_text(columns):
            *columns, repeated = columns
            if repeated.null_count < len(repeated):
                raise self._repeated_key(repeated.drop_null()[0].as_py())
        if self._previous is not None:
            numbers, keys, previous, *others = columns
            self._previous[as_numpy(numbers)], columns = as_numpy(previous), [numbers, keys, *others]
            if self._groups is not None:
                self._groups[as_numpy(numbers)] = as_numpy(others[-1])
        self._rows.append(columns)

    def add_pairs(self, columns: Sequence[Any]) -> None:
        if _ends_with_text(columns):
            *columns, first, second = columns
            if first.null_count < len(first):
                place = np.flatnonzero(first.is_valid())[0]
                codes = [column[place].as_py() for column in columns]
                keys = [first[place].as_py(), second[place].as_py()]
                raise (
                    self._unknown_key(keys[codes.index(0)])
                    if 0 in codes[:2]
                    else self._bad_value(keys, codes[2])
                )
        with self._lock:
            self._pairs.append(columns)
            self._pair_count += len(columns[0])
        self._require_room()

    def answer(self) -> dict[str, Any]:
        """`cluster` and the method's columns for every source row, as Arrow."""
        call = self._request.call
        rows, ranks, codes = self._rows_by_key()
        dataset = self._dataset(rows, ranks)
        found = self._cluster(dataset, self._pairs_of_points(dataset, codes))
        if self._previous is not None:
            found = with_old_numbers(call, replace(dataset, groups=self._groups), found, self._previous)
        return to_arrow(spread(call, dataset, found), answer_types(call.function))

    def _rows_by_key(self) -> tuple[SourceRows, Ints | None, Ints]:
        """The rows that have a key, in its order; their source rows, unless that is all in order; and their codes."""
        numbers, keys, *others = _joined(self._rows)
        self._rows = []
        if keys.null_count:
            numbers, keys, *others = (column.filter(keys.is_valid()) for column in (numbers, keys, *others))
        row_numbers, codes, *values = map(as_numpy, (numbers, keys, *others))
        if not is_rising(codes):
            order = order_of(codes)
            row_numbers, codes, *values = (
                take_rows(column, order) for column in (row_numbers, codes, *values)
            )
            if not is_rising(codes):
                raise self._repeated_key(codes[np.argmin(codes[1:] != codes[:-1])].item())
        groups = values.pop() if self._request.selection.partition else None
        rows = SourceRows(len(codes), [], {"weight": values[0]} if values else {}, groups)
        return rows, None if rows.count == self._count and is_rising(row_numbers) else row_numbers, codes

    def _dataset(self, rows: SourceRows, source_rows: Ints | None) -> Dataset:
        usable, step = np.ones(rows.count, np.bool_), 1.0
        if (weights := rows.auxiliaries.get("weight")) is not None:
            check_weights(self._request.selection, weights)
            usable = np.isfinite(weights)
            step = weight_step(int(np.count_nonzero(weights[usable])), weights[usable].max(initial=0))
        ranks = np.arange(rows.count, dtype=np.float64)[:, None]
        dataset = gather(self._request.call, rows, ranks, Encoding({}, {}, {}), usable, step)
        # Under this metric, a reduced distance is the distance itself.
        dataset = replace(dataset, points=dataset.points._replace(metric=MANHATTAN), source_count=self._count)
        if source_rows is None:
            return dataset
        positions = source_rows if dataset.positions is None else take_rows(source_rows, dataset.positions)
        return replace(dataset, positions=positions, weightless=source_rows[dataset.weightless], groups=None)

    def _pairs_of_points(self, dataset: Dataset, codes: Ints) -> Pairs:
        """Those within a group that are not infinitely far, or of no strength."""
        if not self._pairs:
            return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        first, second, *given = map(as_numpy, _joined(self._pairs))
        self._pairs = []
        values = given[0] + 0.0 if given else np.full(len(first), float(self._rule.has_strengths))
        ends = places_among(codes, [first, second])
        for keys, places in zip((first, second), ends, strict=True):
            if places.min(initial=0) < 0:
                raise self._unknown_key(keys[places.argmin()].item())
        kept = np.ones(len(values), np.bool_)
        if given:
            if (is_bad := (values < 0) | (self._rule.has_strengths & (values == np.inf))).any():
                place = is_bad.argmax()
                raise self._bad_value([first[place].item(), second[place].item()], values[place])
            kept = values > 0 if self._rule.has_strengths else values < np.inf
        ranks, bounds = dataset.points.values[:, 0], dataset.points.bounds
        if len(ranks) < len(codes) or len(bounds) > 2:
            point_of, group_of = np.full(len(codes), -1), np.append(group_starts(bounds), -1)
            point_of[ranks.astype(np.int64)] = np.arange(len(ranks))
            ends = [take_rows(point_of, places) for places in ends]
            kept &= (ends[0] >= 0) & (group_of[ends[0]] == group_of[ends[1]])
        pairs = Pairs(ends[0], ends[1], values)
        return pairs if kept.all() else Pairs._make(column[kept] for column in pairs)

    def _cluster(self, dataset: Dataset, pairs: Pairs) -> Clustering:
        call, rule, points = self._request.call, self._rule, dataset.points
        if not dataset.group_count:
            return Clustering(np.empty(0, np.int32), {o.name: np.empty(0) for o in call.function.outputs})
        options = {name: call[name] for name in rule.options}
        if not rule.as_graph:
            return _numbered(load(rule.run)(points, pairs, **options), points)
        from dbclust.algorithms.neighbors.pair_graph import graph_of, nearest_flagged  # which only these load

        graph = graph_of(
            pairs._replace(reduced=-pairs.reduced) if rule.has_strengths else pairs, len(points.weights)
        )
        found = _numbered(load(rule.run)(points, graph, **options), points)
        if call.options.get("noise") != "nearest":
            return found
        nearest = nearest_flagged(graph, (found.labels != NOISE) & (points.weights > 0))[0]
        joins = (found.labels == NOISE) & (nearest >= 0)
        return with_noise_joined(found, np.where(joins, found.labels[nearest], found.labels))

    def _require_room(self) -> None:
        as_graph, pairs = self._rule.as_graph, self._pair_count
        need = self._count * _ROW_BYTES[as_graph] + pairs * PAIR_BYTES[as_graph]
        work = f"holding {self._count:,} rows" + f" and at least {pairs:,} pairs" * bool(pairs)
        runtime.require_memory(need, work, "keep only the near pairs, and the rows that are in them")

    def _repeated_key(self, key: str | int) -> DataError:
        return DataError(
            f"key names {show(self._columns.key.name)}, but more than one row has {show(key)} there, so a pair "
            "cannot tell which is meant. Name a column that is unique, or keep one row for each key in a query "
            "as the source."
        )

    def _unknown_key(self, key: str | int) -> DataError:
        return DataError(
            f"pairs has the key {show(key)}, but no row of the source has that in {show(self._columns.key.name)}. "
            "The first two columns of pairs must be keys. Check their order, or join them to the source in the "
            "query of pairs to leave out the rest."
        )

    def _bad_value(self, keys: Sequence[str | int], value: float) -> DataError:
        advice = (
            "Leave out such pairs with WHERE"
            if self._rule.has_strengths
            else "Turn a similarity s into a distance with greatest(1 - s, 0)"
        )
        return DataError(
            f"pairs gives {show(keys[0])} and {show(keys[1])} the {self._rule.meaning} {value:g}, but it cannot be "
            f"{'negative' if value < 0 else 'infinite'}. {advice} in the query of pairs."
        )


def _numbered(found: Clustering, points: Points) -> Clustering:
    return Clustering(
        number_by_size(found.labels, points.values, points.weights, points.bounds), found.columns, True
    )


def _ends_with_text(columns: Sequence[Any]) -> bool:
    return bool(columns[-1].type in (pa.string(), pa.large_string()))


def _joined(batches: Sequence[Sequence[Any]]) -> Sequence[Any]:
    return (
        batches[0] if len(batches) == 1 else [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]
    )
