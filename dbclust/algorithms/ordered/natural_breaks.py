"""Where the cuts of sorted values can lie, found from a coarse copy of the problem.

In the best partition of sorted values, each is with its nearest mean, so a cut lies midway between two means.
Pool the values into buckets, and move each cut to an edge of its bucket: the values that change sides were
almost as near to the other mean, so the error barely rises. An edge through which every coarse partition costs
more than that above the best one therefore has no optimal cut beside it. None of this holds for other sequences.
"""

import math

import numpy as np

from dbclust.algorithms.ordered.programme import layers, short_length
from dbclust.algorithms.ordered.run_statistics import pooled, sequence_of
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints

_ROUNDING = 1e-9
_MOST_COARSE_CELLS = 1 << 23


def is_sorted(means: Floats) -> bool:
    """One feature, which only rises or only falls."""
    return means.shape[1] == 1 and bool((means[1:] >= means[:-1]).all() or (means[1:] <= means[:-1]).all())


def narrow_windows(values: Floats, weights: Floats, k: int) -> list[range] | None:
    """For each of `k` runs of the sorted values, a range that holds its best end. None if too few to gain."""
    count = len(values)
    wanted = min(math.isqrt(count * k), _MOST_COARSE_CELLS // k)  # as much coarse work as fine
    if k < 3 or count <= short_length(1) or not k < wanted < count // 4:
        return None
    edges, area = _buckets(values, weights, wanted)
    if len(edges) <= k:
        return None
    buckets = pooled(values[:, None], weights, edges)
    before, after = _least_errors(buckets, k), _least_errors(buckets[::-1].copy(), k)[:, ::-1]
    best = before[k, -1]

    # No run spans a gap that alone costs more than the best partition: a far outlier must not count as range.
    widths = np.abs(values[edges[1:] - 1] - values[edges[:-1]]).sum()
    gaps = np.abs(values[edges[1:-1]] - values[edges[1:-1] - 1])
    spanned = widths + gaps[weights.min() * gaps * gaps / 2 <= best + area * widths].sum()
    # A cut alone in its bucket adds at most area / 2 times the distance between its two means. Several in one
    # bucket add at most area times its width.
    limit = (best + 1.5 * area * spanned) * (1 + _ROUNDING)

    windows = []
    for run in range(1, k):
        near = np.flatnonzero(before[run] + after[k - run] <= limit)
        low, high = edges[max(near[0] - 1, 0)], edges[min(near[-1] + 1, len(buckets))]
        windows.append(range(max(int(low), run), min(int(high), count - (k - run)) + 1))
    return [*windows, range(count, count + 1)]


def _least_errors(buckets: Floats, k: int) -> Floats:
    """[m, edge]: the least error of at most m runs up to that edge."""
    errors = np.full((k + 1, len(buckets) + 1), np.inf)
    errors[:, 0] = 0
    windows = [range(run, len(buckets) + 1) for run in range(1, k + 1)]
    for run, layer in enumerate(layers(sequence_of(buckets, 0.0), windows), 1):
        errors[run, run:] = layer.costs
    return np.minimum.accumulate(errors)


def _buckets(values: Floats, weights: Floats, wanted: int) -> tuple[Ints, float]:
    """The edges of about `wanted` buckets, and an area that no bucket's weight times width exceeds."""
    marks = values[:: len(values) // wanted]
    area = float(np.median(np.abs(np.diff(marks))) * weights.sum() / wanted)
    area = area or float(abs(values[-1] - values[0]) * weights.sum() / wanted**2)
    edges = np.empty(len(values) + 1, np.int64)
    while (found := _fill_buckets(values, weights, area, edges)) > 1.5 * wanted and area > 0:
        area *= (found / wanted) ** 2
    return edges[: found + 1], area


@kernel
def _fill_buckets(values: Floats, weights: Floats, area: float, edges: Ints) -> int:
    found, weight, lowest = 0, 0.0, values[0]
    edges[0] = 0
    for row in range(len(values)):
        weight += weights[row]
        if weight * abs(values[row] - lowest) > area:
            found += 1
            edges[found], weight, lowest = row, weights[row], values[row]
    edges[found + 1] = len(values)
    return found + 1
