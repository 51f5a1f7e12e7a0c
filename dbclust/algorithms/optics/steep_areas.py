"""The ξ-clusters of a reachability plot (Ankerst, Breunig, Kriegel and Sander, 1999, section 4.3).

A cluster runs from an area that falls steeply to one that rises steeply. Its end is corrected by
predecessors (Schubert and Gertz, 2018). Of nested clusters, the innermost are kept.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels


class Plot(NamedTuple):
    """Bar b stands for rows of one reachability, whose weight is `totals[b + 1] - totals[b]`."""

    heights: Floats  # infinite where undefined, with one more infinite entry to close the last cluster
    totals: Floats
    predecessors: Ints  # the bar from which each was reached, or -1


class _Falls(NamedTuple):
    """A stack of the steep falls that may yet begin a cluster."""

    first: Ints
    last: Ints
    highest_since: Floats


def steep_clusters(plot: Plot, xi: float, min_pts: float, min_size: float) -> Labels:
    """A label for each bar."""
    count = len(plot.predecessors)
    labels = np.full(count, NOISE, np.int32)
    falls = _Falls(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
    _scan(plot, 1 - xi, min_pts, min_size, falls, labels)
    return labels


@kernel
def _scan(plot: Plot, ratio: float, min_pts: float, min_size: float, falls: _Falls, labels: Labels) -> None:
    heights = plot.heights
    open_falls, clusters, bar, highest = 0, 0, 0, 0.0
    while bar < len(labels):
        highest = max(highest, heights[bar])
        rising = heights[bar] < heights[bar + 1]
        if not _is_steep(heights, bar, ratio):
            bar += 1
            continue
        while open_falls > 0 and (
            highest == np.inf or highest > heights[falls.first[open_falls - 1]] * ratio
        ):
            open_falls -= 1  # the plot has climbed back to where that fall began
        if open_falls > 0:
            falls.highest_since[open_falls - 1] = max(falls.highest_since[open_falls - 1], highest)
        last = _area_end(plot, bar, ratio, min_pts)
        if not rising:
            falls.first[open_falls], falls.last[open_falls], falls.highest_since[open_falls] = bar, last, 0.0
            open_falls += 1
        else:
            inside = 0.0
            for fall in range(open_falls - 1, -1, -1):
                inside = max(inside, falls.highest_since[fall])
                if inside > heights[last + 1] * ratio:
                    break
                start, end = _extent(plot, falls.first[fall], falls.last[fall], bar, last, ratio)
                if end >= bar and plot.totals[end + 1] - plot.totals[start] >= min_size:
                    for member in range(start, end + 1):
                        labels[member] = clusters
                    clusters += 1
                    open_falls = 0  # any cluster that they began would hold this one
                    break
        bar = last + 1
        highest = heights[bar]


@kernel(inline="always")
def _is_steep(heights: Floats, bar: int, ratio: float) -> bool:
    low, high = min(heights[bar], heights[bar + 1]), max(heights[bar], heights[bar + 1])
    return bool(low < high and low <= high * ratio)


@kernel(inline="always")
def _area_end(plot: Plot, first: int, ratio: float, min_pts: float) -> int:
    """The last steep bar before the plot turns, or stays gentle for more than `min_pts` rows."""
    heights = plot.heights
    rising = heights[first] < heights[first + 1]
    last = first
    for bar in range(first + 1, len(heights) - 1):
        if heights[bar] > heights[bar + 1] if rising else heights[bar] < heights[bar + 1]:
            break
        steep = _is_steep(heights, bar, ratio)
        # Of the rows in a steep bar only the last is steep.
        if plot.totals[bar + 1] - plot.totals[last + 1] - steep > min_pts:
            break
        if steep:
            last = bar
    return last


@kernel(inline="always")
def _extent(
    plot: Plot, fall_first: int, fall_last: int, rise_first: int, rise_last: int, ratio: float
) -> tuple[int, int]:
    """The first and last bar of the cluster between a fall and a rise."""
    heights = plot.heights
    start, end = fall_first, rise_last
    before, after = heights[fall_first], heights[rise_last + 1]
    if before * ratio >= after:  # the higher side is trimmed to the level of the lower
        while start < fall_last and heights[start + 1] > after:
            start += 1
    elif after * ratio >= before:
        while end > rise_first and heights[end - 1] > before:
            end -= 1
    while end >= rise_first and heights[start] <= heights[end] and plot.predecessors[end] < start:
        end -= 1  # reached from outside the cluster
    return start, end
