"""k-means on one group, with bounded or equal sizes. Rows come in value order, and all have weight."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.seeding import random_rows
from dbclust.algorithms.kmeans.method import TOL, fit_kmeans
from dbclust.algorithms.limits.evening import Window, sizes_by_label
from dbclust.algorithms.limits.request import KMeansOptions, SizeLimits
from dbclust.algorithms.limits.rounding import Stacks, whole_rows
from dbclust.algorithms.limits.rounds import best_trial
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.sorting import distinct_points

_MOST_AT_ONCE = 128  # clusters; the time goes with their cube
_MOST_IN_A_PART = 48
_MOST_STARTS = 9
_WORK_OF_STARTS = 1 << 15  # in k² times the features


def sized_labels(points: Points, sizes: SizeLimits, k: int | None, search: KMeansOptions) -> Ints:
    """Without k, there are as few clusters as it finds a way for."""
    count, step = k or sizes.fewest_clusters(), 1
    sizes.check(count)
    while True:
        count = min(count, len(points.values))
        labels = _labels(points, sizes.amounts, count, sizes.window, bool(sizes.limits.balanced), search)
        found = sizes_by_label(labels, sizes.amounts, count if sizes.limits.min_size else 0)
        if found.max() <= sizes.window.high and (
            found.min() >= sizes.window.low or not sizes.limits.min_size
        ):
            if not (k and sizes.limits.min_size and count < k):
                return labels
            found = np.pad(found, (0, k - count))
        if k or count == len(labels) or (count + 1) * sizes.window.low > sizes.amounts.sum():
            raise sizes.refusal(found)
        count, step = count + 1 + step // 4 * (1 + count // 100), step + 1


def _labels(
    points: Points,
    amounts: Ints,
    k: int,
    window: Window,
    balanced: bool,
    search: KMeansOptions,
    is_part: bool = False,
) -> Ints:
    if k == 1 or (k >= len(amounts) and (balanced or window.low)):
        return np.arange(len(amounts)) % k
    if balanced and (is_alone := amounts > amounts.sum() // k).any():  # each outweighs an even share
        labels: Ints = np.cumsum(is_alone) - 1
        rest, alone, fresh = ~is_alone, int(is_alone.sum()), _unseeded(search)
        labels[rest] = alone + _labels(_some(points, rest), amounts[rest], k - alone, window, True, fresh)
        return labels
    aim = _even_window(amounts, k, window) if balanced else window
    plain = fit_kmeans(points, k, *search)
    labels, centers = plain.labels.astype(np.int64), plain.centers.values
    if not aim.misses(sizes_by_label(labels, amounts, k if aim.low else 0)).any():
        return labels
    if k <= (_MOST_IN_A_PART if is_part else _MOST_AT_ONCE):
        return _searched(points, amounts, centers, k, aim, search, 1 if is_part else _MOST_STARTS)
    is_first, first_k = _halves(points.values, amounts, centers, k, aim)

    def label_half(half: int) -> None:
        rows, own_k = (~is_first, k - first_k) if half else (is_first, first_k)
        own = _labels(_some(points, rows), amounts[rows], own_k, window, balanced, _unseeded(search), True)
        labels[rows] = own + half * first_k

    runtime.run_each(label_half, range(2))
    return labels


def _some(points: Points, rows: Flags) -> Points:
    return Points.of(points.values[rows], points.weights[rows], points.metric)


def _unseeded(search: KMeansOptions) -> KMeansOptions:
    """For some of the clusters, which given centres do not suit."""
    return search if isinstance(search.init, str) else search._replace(init="k-means++")


def _even_window(amounts: Ints, k: int, window: Window) -> Window:
    """Sizes within one unit; or, for fine weights, within the lightest row and a thousandth of a share."""
    total = int(amounts.sum())
    slack = int(min(max(amounts.min(), np.median(amounts) / 10), total / k / 1000) / 2)
    return Window(max(window.low, total // k - slack), min(window.high, -(-total // k) + slack))


def _searched(
    points: Points,
    amounts: Ints,
    plain: Floats,
    k: int,
    window: Window,
    search: KMeansOptions,
    most_starts: int,
) -> Ints:
    """From given centres; or from those of plain k-means, and random rows, which crowd where the weight does."""
    distinct, random = distinct_points(points), np.random.default_rng(search.seed)
    order = random.permutation(len(distinct.first_row))
    stack_of = np.argsort(order)[distinct.of_row]
    stacks = Stacks(distinct.points.values[order], sizes_by_label(stack_of, amounts, len(order)))
    starts, total = [plain], int(amounts.sum())
    if len(plain) < k:  # too few distinct rows, so the heaviest get several centres
        if not window.low:
            k = min(k, int((-(-stacks.amounts // window.high)).sum()))
        copies = apportion(stacks.amounts, k) if len(order) <= k else np.ones(k, np.int64)
        starts = [stacks.values[: len(copies)].repeat(copies, axis=0)]
    elif isinstance(search.init, str):
        tries = max(search.n_init, min(most_starts, 1 + _WORK_OF_STARTS // (k * plain.size)))
        sample = Points.of(stacks.values[: 256 * k], stacks.amounts[: 256 * k], points.metric)
        starts += [random_rows(sample, k, random)[0] for _ in range(tries - 1)]
    else:
        starts = [search.init[0]]
    window = Window(min(max(window.low, 1), total // k), max(window.high, -(-total // k)))
    tol = TOL if search.tol is None else search.tol
    best = best_trial(stacks, starts, window, points.metric, search.max_iter, tol / 2)
    return whole_rows(stacks, stack_of, amounts, best.centers, best.prices, window)


def apportion(loads: Ints, k: int) -> Ints:
    """How many of k clusters each load gets: at least one, and so that the greatest share is least."""
    counts = np.ones(len(loads), np.int64)
    for _ in range(k - len(loads)):
        counts[(loads / counts).argmax()] += 1
    return counts


def _halves(values: Floats, amounts: Ints, plain: Floats, k: int, window: Window) -> tuple[Flags, int]:
    """A cut across the widest feature that leaves both sides room: the rows before it, and their count of clusters.

    It halves the `plain` centres if the window allows, and otherwise the weight.
    """
    axis, first_k, total = int(values.var(axis=0).argmax()), k // 2, int(amounts.sum())
    order = np.argsort(values[:, axis], kind="stable")
    ordered, reached = values[order], amounts[order].cumsum()
    even = int(np.abs(reached - total * first_k // k).argmin()) + 1
    natural = int(np.searchsorted(ordered[:, axis], np.median(plain[:, axis])))
    before_equals = int((ordered[:even] == ordered[min(even, len(order) - 1)]).all(axis=1).sum())

    def leaves_room(cut: int) -> bool:
        first, rest_k = int(reached[cut - 1]), k - first_k
        fits = first_k * window.low <= first <= first_k * window.high
        return fits and rest_k * window.low <= total - first <= rest_k * window.high

    cut = next((cut for cut in (natural, even - before_equals) if cut and leaves_room(cut)), even)
    is_first = np.zeros(len(order), np.bool_)
    is_first[order[: min(max(cut, first_k), len(order) - (k - first_k))]] = True
    return is_first, first_k
