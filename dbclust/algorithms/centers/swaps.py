"""FasterPAM (Schubert and Rousseeuw, 2021): swap a medoid for another row whenever that lowers the total.

One pass over the rows prices eight candidates against every medoid. No distance matrix is kept.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.blas import serial_blas
from dbclust.algorithms.centers.groups import TASK_WORK, plain_int, run_groups, sizes_of
from dbclust.algorithms.centers.lane_math import smallest, square_root
from dbclust.algorithms.centers.panels import panel_count, panel_distances, put_in_panel, scan_panels
from dbclust.algorithms.jit import inner_kernel, kernel
from dbclust.algorithms.metrics import COSINE, EUCLIDEAN, HAVERSINE, is_squared, true_distance
from dbclust.algorithms.neighbors.lanes import WIDTH, Lanes, choose, lane, load, lowest_lane, spread, store
from dbclust.algorithms.points import Flags, Floats, Ints, Points

# A swap must gain more than rounding could, as a share of the total.
_LEAST_GAIN = 1e-12
_PANELS_IN_A_BATCH = 64
_LEAST_WIDTH_FOR_PRODUCTS = 48
_MEASURE = np.empty((0, 0))


class _Search(NamedTuple):
    """For each row: its medoid, the distances to that one and to the next, and the next one's reduced."""

    medoid_panels: Floats
    labels: Ints
    first: Floats
    second: Floats
    reach: Floats
    total: Floats


class _Prices(NamedTuple):
    """The candidates, and what the rows of each medoid would lose with it: by candidate, and under all."""

    candidates: Floats
    losses: Floats
    common_losses: Floats


class _ProductBounds:
    """Lower bounds on squared distances from matrix products. They only spare panels an exact price."""

    def __init__(self, points: Points) -> None:
        centered = points.values - np.median(points.values[:: len(points.values) // 16], axis=0)
        rounding = (centered.shape[1] + 16) * 2.0**-50
        squares, ones = np.einsum("ij,ij->i", centered, centered) * (1 - rounding), np.ones(len(centered))
        self._rows = np.column_stack([centered, squares, ones])

    def to_panels(self, panels: Ints) -> Floats:
        """(rows, 8 × panels)."""
        others = self._rows.take((panels[:, None] * WIDTH + np.arange(WIDTH)).ravel(), axis=0, mode="clip")
        others = np.column_stack([-2 * others[:, :-2], others[:, -1], others[:, -2]])
        with serial_blas():
            squares: Floats = self._rows @ others.T
        return squares


def _room(rows: int, k: int, width: int) -> tuple[_Search, _Prices]:
    panels = np.full((-(-k // WIDTH), width, WIDTH), np.inf)
    search = _Search(
        panels, np.empty(rows, np.int64), np.empty(rows), np.empty(rows), np.empty(rows), np.zeros(1)
    )
    return search, _Prices(np.empty((1, width, WIDTH)), np.empty((k, WIDTH)), np.empty(k))


def swap_until_best(points: Points, medoids: Floats, max_iter: int) -> Floats:
    """Improve `medoids`, (groups, k, d), in place, over distinct rows in value order. Returns the totals."""
    (groups, k, width), sizes = medoids.shape, sizes_of(points.bounds)
    totals, work = np.empty(groups), sizes * sizes * (width + k + 8)
    small = work <= 8 * TASK_WORK

    def run_small(first: int, last: int) -> None:
        room = _room(int(sizes[first:last].max()), k, width)
        _run_groups(first, last, points, small, medoids, *room, max_iter, totals)

    if small.any():
        run_groups(run_small, work * small)
    for group in np.flatnonzero(~small).tolist():
        totals[group] = _run_large(points.group(group), medoids[group], max_iter)
    return totals


def _run_large(points: Points, medoids: Floats, max_iter: int) -> float:
    """Threads price a batch of panels. Those that promise a gain are priced again, in turn, and swapped."""
    (count, width), k = points.values.shape, len(medoids)
    search, prices = _room(count, k, width)
    _start(points, medoids, search, prices)
    order = np.random.default_rng(0).permutation(-(-count // WIDTH))

    bounds = (
        _ProductBounds(points) if is_squared(points.metric) and width >= _LEAST_WIDTH_FOR_PRODUCTS else None
    )
    chunk = _PANELS_IN_A_BATCH // (2 if bounds else 8)

    def price(start: int, stop: int, panels: Ints) -> list[float]:
        own, changes = _room(0, k, width)[1], []
        least = bounds.to_panels(panels[start:stop]) if bounds else None
        for place, panel in enumerate(panels[start:stop].tolist()):
            runtime.checkpoint()
            hopeless = least is not None and _price(points, panel, search, own, least, place)[0] > 0
            changes.append(0.0 if hopeless else _price(points, panel, search, own, _MEASURE, 0)[0])
        return changes

    batches, quiet = np.array_split(order, -(-len(order) // _PANELS_IN_A_BATCH)), 0
    with runtime.stage("swapping medoids", 4 * len(batches)) as report:
        for turn in range(max_iter * len(batches)):
            panels = batches[turn % len(batches)]
            changes = np.concatenate(runtime.run_chunks(price, len(panels), panels, chunk=chunk))
            quiet += 1
            for place in np.argsort(changes, kind="stable")[: np.count_nonzero(changes < 0)]:
                runtime.checkpoint()
                if _try_swap(points, int(panels[place]), medoids, search, prices):
                    quiet = 0
            if quiet == len(batches):
                break
            report(turn < 4 * len(batches))
    return float(search.total[0])


@kernel(_nrt=False)
def _run_groups(
    first: int,
    last: int,
    points: Points,
    small: Flags,
    medoids: Floats,
    search: _Search,
    prices: _Prices,
    max_iter: int,
    totals: Floats,
) -> None:
    for group in range(first, last):
        if small[group]:
            start, stop = points.bounds[group], points.bounds[group + 1]
            own = Points(points.values[start:stop], points.weights[start:stop], points.metric, points.bounds)
            _start(own, medoids[group], search, prices)
            panels, turn, quiet = panel_count(stop - start), 0, 0
            while quiet < panels and turn // panels < max_iter:
                # A prime stride visits every panel, and does not creep along the sorted rows.
                quiet = (
                    0 if _try_swap(own, turn * 7919 % panels, medoids[group], search, prices) else quiet + 1
                )
                turn += 1
            totals[group] = search.total[0]


@inner_kernel
def true_lanes(metric: int, reduced: Lanes) -> Lanes:
    if metric == EUCLIDEAN:
        return square_root(reduced)
    if metric == COSINE:
        return reduced * spread(0.5)
    if metric == HAVERSINE:
        for place in range(WIDTH):
            reduced = choose(1 << place, spread(true_distance(metric, lane(reduced, place))), reduced)
    return reduced


@kernel(_nrt=False)
def _start(points: Points, medoids: Floats, search: _Search, prices: _Prices) -> None:
    for medoid in range(len(medoids)):
        put_in_panel(search.medoid_panels, medoid, medoids, medoid)
    for slot in range(WIDTH):
        put_in_panel(prices.candidates, slot, medoids, plain_int(0))
    for row in range(len(points.values)):
        search.reach[row] = np.inf
    _reassign(points, search, prices.candidates)


@kernel(_nrt=False)
def _reassign(points: Points, search: _Search, changed: Floats) -> None:
    """Look again at the rows that have one of the panel `changed` as near as their second medoid."""
    values, weights, metric, _ = points
    panels, only, total = search.medoid_panels, plain_int(0), 0.0
    for row in range(len(values)):
        if panel_distances(metric, values, row, changed, only) <= spread(search.reach[row]):
            search.labels[row], first, second = scan_panels(metric, values, row, panels, only, len(panels))
            search.first[row], search.second[row] = (
                true_distance(metric, first),
                true_distance(metric, second),
            )
            search.reach[row] = second
        total += weights[row] * search.first[row]
    search.total[0] = total


@kernel(_nrt=False)
def _price(
    points: Points, panel: int, search: _Search, prices: _Prices, given: Floats, place: int
) -> tuple[float, int, int]:
    """The best swap for one of the panel's eight rows: its change to the total, the medoid and the row.

    Unless `given` is empty, its panel at `place` stands in for the reduced distances.
    """
    values, weights, metric, _ = points
    candidates, losses, common_losses = prices
    for slot in range(WIDTH):
        put_in_panel(candidates, slot, values, min(panel * WIDTH + slot, len(values) - 1))
    for medoid in range(len(losses)):
        store(losses, (medoid, 0), spread(0.0))
        common_losses[medoid] = 0.0
    gains = spread(0.0)
    for row in range(len(values)):
        if len(given):
            reduced = max(load(given, (row, place * WIDTH)), spread(0.0))
        else:
            reduced = panel_distances(metric, values, row, candidates, plain_int(0))
        medoid = search.labels[row]
        if reduced < spread(search.reach[row]):
            distance = min(true_lanes(metric, reduced), spread(search.second[row]))
            change = (distance - spread(search.first[row])) * spread(weights[row])
            gains = gains + min(change, spread(0.0))
            store(losses, (medoid, 0), load(losses, (medoid, 0)) + max(change, spread(0.0)))
        else:
            common_losses[medoid] += (search.second[row] - search.first[row]) * weights[row]
    best, best_medoid, best_slot = np.inf, 0, 0
    for medoid in range(len(losses)):
        changes = gains + load(losses, (medoid, 0)) + spread(common_losses[medoid])
        if smallest(changes) < best:
            best, best_medoid = smallest(changes), medoid
            best_slot = lowest_lane(changes == spread(best))
    return best, best_medoid, min(panel * WIDTH + best_slot, len(values) - 1)


@kernel(_nrt=False)
def _try_swap(points: Points, panel: int, medoids: Floats, search: _Search, prices: _Prices) -> bool:
    change, medoid, row = _price(points, panel, search, prices, prices.losses[:0], plain_int(0))
    if not change < -_LEAST_GAIN * search.total[0]:
        return False
    for slot in range(WIDTH - 1):
        put_in_panel(prices.candidates, slot, medoids, medoid)
    put_in_panel(prices.candidates, plain_int(WIDTH - 1), points.values, row)
    put_in_panel(search.medoid_panels, medoid, points.values, row)
    for feature in range(medoids.shape[1]):
        medoids[medoid, feature] = points.values[row, feature]
    _reassign(points, search, prices.candidates)
    return True
