"""Weighted samples that depend on the rows' values alone, so not on row order or on blocks.

A row's random number is a hash of its values. A sample is the distinct rows with the smallest keys, and the
sample of a union is the sample of its parts' samples. There are two passes:

1. `survey` draws distinct rows evenly, and notes where the weight lies.
2. `draw` favours heavy rows, rows far from the survey's centres and those of its small clusters, which an
   even sample would miss (priority sampling: Duffield, Lund and Thorup, 2007). `reweigh` undoes that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.centers.nearest import distances_to, nearest_centers, nearest_labels
from dbclust.algorithms.centers.seeding import plus_plus
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import (
    Centers,
    join_groups,
    per_row,
    rows_per_task,
    select_groups,
    sizes_of,
    subset,
)
from dbclust.algorithms.primitives.sorting import distinct_points

EVENLY = 0  # in place of k, for a sample that favours only heavy rows

_BUCKETS = 1 << 14
_CHUNK = 1 << 16
_MOST_GUIDE_CENTERS = 32
_GUIDE_ROWS = 2048
_GUIDE_VALUES = 1 << 17
_MOST_GROWN_VALUES = 1 << 20


class Sample(NamedTuple):
    """Distinct rows with weight, by rising key. It holds one more than its size, unless it holds them all."""

    keys: Floats
    points: Points


class PilotSample(NamedTuple):
    """bucket_weights: the total weight of the rows that hash to each bucket."""

    sample: Sample
    bucket_weights: Floats


class Guide(NamedTuple):
    """What `draw` needs to score a row: the pilot's centres, and in `rarities` a distance added for small clusters'
    rows.
    """

    centers: Floats
    rarities: Floats
    bucket_weights: Floats


def random_keys(block: Points, seed: int) -> Floats:
    """For each row, a number between 0 and 1 that its values and the seed decide."""
    count, width = block.values.shape
    salts = np.random.default_rng(seed).integers(2**64, size=width, dtype=np.uint64)
    keys = np.empty(count)
    runtime.run_chunks(_hash_rows, count, block.values, salts, keys, chunk=rows_per_task(8 * width))
    return keys


@inner_kernel
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


@kernel(_nrt=False)
def _hash_rows(start: int, stop: int, values: Floats, salts: NDArray[np.uint64], keys: Floats) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total = np.uint64(0)
        for feature in range(values.shape[1]):
            total += _mix(np.float64(values[row, feature] + 0.0).view(np.uint64) ^ salts[feature])
        keys[row] = (np.int64(_mix(total) >> np.uint64(12)) + 0.5) * 2.0**-52


def smallest_keys(block: Points, keys: Floats, size: int) -> Sample:
    """The sample of a block whose equal rows have equal keys."""
    keys = keys if block.weights.all() else np.where(block.weights > 0, keys, np.inf)
    # Every so many keys show about where the smallest end. Equal rows may push that further.
    stride = max(1, size // 256)
    marks, wanted = np.sort(keys[::stride]), 5 * size // 4 + 1
    while True:
        limit = marks[wanted // stride] if wanted // stride < len(marks) else np.inf
        rows = np.concatenate(runtime.run_chunks(_rows_below, len(keys), keys, limit, chunk=4 * _CHUNK))
        lowest = np.unique(keys[rows])
        if len(lowest) > size or limit == np.inf:
            break
        wanted = 2 * wanted * (size + 1) // max(1, len(lowest))
    sample = in_key_order(block, keys, rows[keys[rows] <= lowest[size]] if len(lowest) > size else rows)
    return Sample(sample.keys[: size + 1], _head(sample.points, size + 1))


def _rows_below(start: int, stop: int, keys: Floats, limit: float) -> NDArray[np.intp]:
    return start + np.flatnonzero(keys[start:stop] < limit)


def in_key_order(block: Points, keys: Floats, rows: NDArray[np.intp]) -> Sample:
    """Those rows, with equal ones merged."""
    rows = rows[np.argsort(keys[rows])]
    ordered = keys[rows]
    is_new = np.diff(ordered, prepend=-1.0) != 0
    firsts, repeats = np.flatnonzero(is_new), np.flatnonzero(~is_new)
    if np.array_equal(block.values.take(rows[repeats], axis=0), block.values.take(rows[repeats - 1], axis=0)):
        weights = np.add.reduceat(block.weights[rows], firsts) if len(repeats) else block.weights[rows]
        return Sample(
            ordered[firsts], Points.of(block.values.take(rows[firsts], axis=0), weights, block.metric)
        )
    # Different rows share a key, so their values must order them.
    keyed = np.column_stack([ordered, block.values.take(rows, axis=0)])
    merged = distinct_points(Points.of(keyed, block.weights[rows])).points
    return Sample(merged.values[:, 0].copy(), Points.of(merged.values[:, 1:], merged.weights, block.metric))


def join_samples(parts: Sequence[Sample]) -> Sample:
    """All their rows, with equal ones merged."""
    keys = np.concatenate([part.keys for part in parts])
    return in_key_order(join_groups([part.points for part in parts]), keys, np.arange(len(keys)))


def _head(points: Points, count: int) -> Points:
    return Points.of(points.values[:count], points.weights[:count], points.metric)


def merge_samples(parts: Sequence[Sample], size: int) -> Sample:
    # Cutting the parts first saves copying rows that cannot be kept.
    limit = np.unique(np.concatenate([part.keys for part in parts]))[: size + 1].max(initial=0)
    counts = [int(np.searchsorted(part.keys, limit, "right")) for part in parts]
    parts = [Sample(part.keys[:n], _head(part.points, n)) for part, n in zip(parts, counts, strict=True)]
    keys = np.concatenate([part.keys for part in parts])
    return smallest_keys(join_groups([part.points for part in parts]), keys, size)


class Sieve:
    """`smallest_keys`, without the rows whose keys are already too large for the merged sample.

    What it remembers of earlier blocks only saves work, so it may be copied, shared by threads or forgotten.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lowest: Floats = np.empty(0)

    def __call__(self, points: Points, keys: Floats) -> Sample:
        if len(lowest := self._lowest) > self._size:
            rows = np.flatnonzero(keys <= lowest[-1])
            points, keys = Points.of(points.values[rows], points.weights[rows], points.metric), keys[rows]
        sample = smallest_keys(points, keys, self._size)
        self._lowest = np.union1d(self._lowest, sample.keys)[: self._size + 1]
        return sample


def _buckets(keys: Floats) -> NDArray[np.int64]:
    return (keys * 2.0**52).astype(np.int64) & (_BUCKETS - 1)


def survey(block: Points, keys: Floats, size: int) -> PilotSample:
    return PilotSample(smallest_keys(block, keys, size), bucket_weights(block, keys))


def bucket_weights(block: Points, keys: Floats) -> Floats:
    def weigh(start: int, stop: int) -> Floats:
        return np.bincount(_buckets(keys[start:stop]), block.weights[start:stop], _BUCKETS).astype(float)

    totals: Floats = np.sum(runtime.run_chunks(weigh, len(keys), chunk=_CHUNK), axis=0)
    return totals


def merge_surveys(parts: Sequence[PilotSample], size: int) -> PilotSample:
    sample = merge_samples([part.sample for part in parts], size)
    return PilotSample(sample, np.sum([part.bucket_weights for part in parts], axis=0))


def whole_table(surveyed: PilotSample, size: int) -> Points | None:
    """All the distinct rows in value order, if they are few enough that no second pass is needed."""
    points = surveyed.sample.points
    return distinct_points(points).points if len(points.values) <= size else None


def grown_size(surveyed: PilotSample) -> int:
    """A sample size that follows the table's: a sixteenth of its distinct rows, within about 10 MB."""
    keys, points = surveyed.sample
    most = _MOST_GROWN_VALUES // (points.values.shape[1] + 2)
    return max(len(keys) - 1, int(min(len(keys) / keys[-1] / 16, most)))


def guide_from(surveyed: PilotSample, k: int, seed: int) -> Guide:
    # Only a bucket well above the mean shows a heavy row. The rest is chance.
    heaviness = np.maximum(surveyed.bucket_weights / surveyed.bucket_weights.mean() / 4, 1.0)
    if k == EVENLY:
        return Guide(np.empty((0, 0)), np.empty(0), heaviness)
    points = surveyed.sample.points
    points = _head(points, min(_GUIDE_ROWS, max(256, _GUIDE_VALUES // points.values.shape[1])))
    centers = plus_plus(points, min(k, _MOST_GUIDE_CENTERS), np.random.default_rng(seed))[0]
    labels, distances, _ = nearest_centers(points, Centers.of(centers))
    # A remote row that became a centre is at no distance from it, so small clusters must count for more.
    sizes = np.maximum(np.bincount(labels, minlength=len(centers)), 1)
    rarities = max(distances.mean(), 1e-280) * (1 + sizes.mean() / sizes) / 2
    return Guide(centers, rarities, heaviness)


def _importance(block: Points, keys: Floats, guide: Guide) -> Floats:
    if not len(guide.centers):
        return guide.bucket_weights[_buckets(keys)]
    centers = Centers.of(guide.centers)
    labels = nearest_labels(block, centers)
    importance = distances_to(block, centers, labels, reduced=True)
    importance += guide.rarities.take(labels)
    importance *= guide.bucket_weights[_buckets(keys)]
    return importance


def draw(block: Points, keys: Floats, guide: Guide, size: int) -> Sample:
    return smallest_keys(block, priorities(block, keys, guide), size)


def priorities(block: Points, keys: Floats, guide: Guide) -> Floats:
    found = np.empty(len(keys))

    def score(start: int, stop: int) -> None:
        part = Points.of(block.values[start:stop], block.weights[start:stop], block.metric)
        np.divide(keys[start:stop], _importance(part, keys[start:stop], guide), out=found[start:stop])

    # A chunk stays in the cache from one step to the next.
    runtime.run_chunks(score, len(keys), chunk=rows_per_task(40 * block.values.shape[1] + 256))
    return found


def reweigh(sample: Sample, guide: Guide, seed: int) -> Points:
    """The sample in value order, each row also carrying the weight of the rows that it stands for."""
    points = _head(sample.points, len(sample.keys) - 1)
    chances = np.minimum(1.0, _importance(points, random_keys(points, seed), guide) * sample.keys[-1])
    weights = points.weights / chances
    grid = 2.0 ** (np.frexp(weights.sum())[1] - 50)
    return distinct_points(points._replace(weights=np.ceil(weights / grid) * grid)).points


def representatives(points: Points, size: int, k: int, seed: int, grows: bool = False) -> Points:
    """For each group, `size` distinct rows with weight, in value order, or all of them if they are fewer.

    If the sample `grows`, a large group gives its `grown_size` instead.
    """
    large = sizes_of(points.bounds) > size
    if not large.any():
        return _distinct(points)
    parts = [
        _sample_group(points.group(group), size, k, seed, grows) for group in np.flatnonzero(large).tolist()
    ]
    if large.all():
        return join_groups(parts)
    joined = join_groups([*parts, _distinct(select_groups(points, ~large))])
    source = np.concatenate([np.flatnonzero(large), np.flatnonzero(~large)])
    groups = per_row(source, joined.bounds)
    order = np.argsort(groups, kind="stable")
    bounds = np.searchsorted(groups[order], np.arange(len(points.bounds)))
    return Points(joined.values[order], joined.weights[order], points.metric, bounds)


def _distinct(points: Points) -> Points:
    return distinct_points(subset(points, points.weights > 0)[0]).points


def _sample_group(points: Points, size: int, k: int, seed: int, grows: bool) -> Points:
    keys = random_keys(points, seed)
    surveyed = survey(points, keys, size)
    if (whole := whole_table(surveyed, size)) is not None:
        return whole
    guide = guide_from(surveyed, k, seed)
    return reweigh(draw(points, keys, guide, grown_size(surveyed) if grows else size), guide, seed)
