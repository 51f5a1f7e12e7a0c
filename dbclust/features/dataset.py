"""From source rows to points: missing rows set aside, groups gathered, features scaled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dbclust.algorithms.distances import metrics
from dbclust.algorithms.primitives.columns import ColumnRanges, column_ranges
from dbclust.algorithms.primitives.gathering import order_by_group, take_rows
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.scaling import fit_scaling
from dbclust.features.choice import Selection, refuses_guesses
from dbclust.features.doubts import find_doubts
from dbclust.features.encoding import Encoding, encode
from dbclust.features.rows import SourceRows, as_numpy
from dbclust.features.space import Space
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# Squares of differences, times weights, added over rows and features, must stay within float64.
_LARGEST = 1e130
_SMALLEST = 1e-130
_LARGEST_WEIGHT = 1e15
_LEAST_WEIGHT = 1e-100


@dataclass(frozen=True)
class Dataset:
    """The rows that can be clustered, by group. There may be none, and then `points.bounds` is [0].

    raw: the points in the user's units.
    auxiliaries: by option, a value for each point; `weight` is in `points`.
    positions: each point's source row, or None if the points are all the rows, in order.
    weightless: the source rows of groups whose weights are all 0.
    groups: each source row's group code, or None without `partition_by`.
    """

    points: Points
    raw: Floats
    auxiliaries: Mapping[str, Floats]
    positions: Ints | None
    source_count: int
    encoding: Encoding
    space: Space
    weightless: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    groups: Ints | None = None

    @property
    def group_count(self) -> int:
        return len(self.points.bounds) - 1

    def source_rows(self, points: Ints) -> Ints:
        return points if self.positions is None else self.positions[points]

    def group_rows(self) -> Ints:
        """A source row of each group."""
        return self.source_rows(self.points.bounds[:-1])

    def group_codes(self) -> Ints:
        return np.zeros(self.group_count, np.int64) if self.groups is None else self.groups[self.group_rows()]


def prepare(call: Call, selection: Selection, rows: SourceRows) -> Dataset:
    values, encoding = encode(selection, rows)
    found = column_ranges(values)
    if refuses_guesses(call):
        for doubt in find_doubts(call, selection, rows.text_samples, values, encoding, found):
            raise DataError(doubt.message)
    check_ranges(call, encoding, found)
    return arrange(call, rows, values, encoding, usable_rows(call, selection, rows, values, found))


def arrange(
    call: Call, rows: SourceRows, values: Floats, encoding: Encoding, usable: Flags, step: float | None = None
) -> Dataset:
    """Gather and scale. Where the rows are some groups of a larger table, `step` is that table's `weight_step`."""
    dataset = gather(call, rows, values, encoding, usable, step)
    if not dataset.group_count:
        return dataset
    if call.scale != "none":
        dataset = replace(dataset, space=Space(call.metric, *fit_scaling(dataset.points, call.scale)))
    return embed(dataset)


def check_ranges(call: Call, encoding: Encoding, found: ColumnRanges) -> None:
    """Refuse values for which the arithmetic would give no right answer."""
    if not found.is_whole.any():
        return
    sizes = np.maximum(-found.low, found.high)
    if call.metric == "haversine":
        name = encoding.feature_names()[0]
        if len(sizes) != 2:
            raise DataError(
                f"haversine needs a latitude and a longitude, but the rows have {len(sizes)} values."
            )
        if sizes[0] > 90:
            raise DataError(
                f"the latitude {show(name)} reaches {max(found.low[0], found.high[0], key=abs):g}, outside ±90. "
                "Haversine takes degrees, latitude first: check the order in columns, or filter out bad rows."
            )
    elif call.scale != "none":
        if sizes.max() > 1e300:
            name = encoding.feature_names()[sizes.argmax()]
            raise DataError(
                f"{show(name)} reaches {sizes.max():g}, too large to scale. Divide it in a query."
            )
    elif call.metric == "euclidean" or (call.metric != "cosine" and sizes.max() > 1e250):
        spreads = found.high / 2 - found.low / 2
        if sizes.max() > _LARGEST or 0 < spreads.max() < _SMALLEST:
            feature = sizes.argmax() if sizes.max() > _LARGEST else spreads.argmax()
            raise DataError(
                f"{show(encoding.feature_names()[feature])} runs from {found.low[feature]:g} to "
                f"{found.high[feature]:g}, and such distances leave the range of float64. "
                "Add scale := 'standard', or rescale it in a query as the source."
            )


def usable_rows(
    call: Call, selection: Selection, rows: SourceRows, values: Floats, found: ColumnRanges
) -> Flags:
    usable = found.is_whole.copy()
    for auxiliary in rows.auxiliaries.values():
        usable &= np.isfinite(auxiliary)
    if call.metric == "cosine":
        suspects = np.flatnonzero(values[:, 0] == 0)
        usable[suspects] &= values[suspects].any(axis=1)
    if "weight" in rows.auxiliaries:
        weights = rows.auxiliaries["weight"]
        odd = weights[np.isfinite(weights) & ((weights < 0) | (weights > _LARGEST_WEIGHT))]
        if len(odd):
            fault = "cannot be negative" if odd.min() < 0 else f"must be at most {_LARGEST_WEIGHT:g}"
            raise DataError(
                f"weight {show(selection.auxiliaries['weight'].column.name)} holds {odd.min():g}, but a weight "
                f"{fault}. Mend or filter those rows in a query as the source."
            )
    return usable


def gather(
    call: Call, rows: SourceRows, values: Floats, encoding: Encoding, usable: Flags, step: float | None = None
) -> Dataset:
    """The usable rows of the groups that have weight, group by group, still in the user's units."""
    weightless = np.empty(0, np.int64)
    if "weight" in rows.auxiliaries:
        groups = np.zeros(rows.count, np.int64) if rows.groups is None else rows.groups
        has_weight = np.isin(groups, groups[usable & (rows.auxiliaries["weight"] > 0)])
        weightless = np.flatnonzero(usable & ~has_weight)
        usable = usable & has_weight

    positions = None if usable.all() else np.flatnonzero(usable)
    count = rows.count if positions is None else len(positions)
    bounds = np.array([0, count] if count else [0], np.int64)
    if rows.groups is not None and count:
        positions, bounds = _sort_by_group(rows.groups, positions)

    auxiliaries = {
        option: auxiliary if positions is None else take_rows(auxiliary, positions)
        for option, auxiliary in rows.auxiliaries.items()
    }
    raw = values if positions is None else take_rows(values, positions)
    weights = auxiliaries.pop("weight", None)
    if weights is None:
        weights = np.ones(count)
    else:
        step = step or weight_step(int(np.count_nonzero(weights)), weights.max(initial=0))
        weights = on_exact_grid(weights, step)
    points = Points(raw, weights, metrics.CODES[call.metric], bounds)
    return Dataset(
        points, raw, auxiliaries, positions, rows.count, encoding, Space(call.metric), weightless, rows.groups
    )


def _sort_by_group(groups: Ints, positions: Ints | None) -> tuple[Ints, Ints]:
    """By rising code. Codes that lie far apart give way to their ranks."""
    codes = np.ascontiguousarray(groups) if positions is None else groups[positions]
    low, high = int(codes.min()), int(codes.max())
    if high - low < len(codes):
        order, bounds = order_by_group(codes - low, high - low + 1)
    else:
        coded = pa.Array.from_buffers(pa.int64(), len(codes), [None, pa.py_buffer(codes)]).dictionary_encode()
        ranks = as_numpy(coded.dictionary).argsort().argsort()
        order, bounds = order_by_group(ranks.take(as_numpy(coded.indices)), len(ranks))
    return order if positions is None else positions[order], bounds


def weight_step(count: int, largest: float) -> float:
    """The grid on which any sum of `count` weights is exact, and so cannot depend on row order."""
    if 0 < largest < _LEAST_WEIGHT:
        raise DataError(
            f"the largest weight is {largest:g}, too small for exact sums. Multiply the weights in a query as the "
            "source."
        )
    return min(1.0, math.ldexp(1.0, max(-1000, math.frexp(count * largest)[1] - 52)))


def on_exact_grid(weights: Floats, step: float) -> Floats:
    """Rounds up by about what one addition would. Whole weights stay as they are."""
    return np.ceil(weights / step) * step


def embed(dataset: Dataset) -> Dataset:
    """Move the points into the dataset's space."""
    points, space = dataset.points, dataset.space
    values = space.embed(dataset.raw, points.bounds)
    embedded = replace(dataset, points=points._replace(values=values))
    if space.offset is None:
        return embedded
    if space.metric == "cosine":
        return _without_directionless(embedded)
    check_scaled(values)
    return embedded


def check_scaled(values: Floats) -> None:
    if max(-values.min(), values.max()) > _LARGEST:
        raise DataError(
            "a row lies too far out to measure once scaled. Filter it out in a query as the source."
        )


def _without_directionless(dataset: Dataset) -> Dataset:
    """Scaling can put a row at the origin, where cosine has no answer."""
    points = dataset.points
    keep = ~np.isnan(points.values[:, 0])
    if keep.all():
        return dataset
    assert dataset.space.offset is not None and dataset.space.divisor is not None
    has_weight = np.add.reduceat(points.weights * keep, points.bounds[:-1]) > 0
    keep &= has_weight.repeat(np.diff(points.bounds))
    kept = np.flatnonzero(keep)
    bounds = np.unique(np.searchsorted(kept, points.bounds))
    return replace(
        dataset,
        points=Points(points.values[kept], points.weights[kept], points.metric, bounds),
        raw=dataset.raw[kept],
        auxiliaries={option: auxiliary[kept] for option, auxiliary in dataset.auxiliaries.items()},
        positions=dataset.source_rows(kept),
        space=Space("cosine", dataset.space.offset[has_weight], dataset.space.divisor[has_weight]),
    )
