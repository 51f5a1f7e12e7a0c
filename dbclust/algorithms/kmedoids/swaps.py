"""FasterPAM (Schubert and Rousseeuw, 2021): swap a medoid for another row whenever that lowers the total.

One pass over the rows evaluates eight candidates against every medoid. No distance matrix is kept.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import COSINE, EUCLIDEAN, HAVERSINE, is_squared, true_distance
from dbclust.algorithms.distances.panels import (
    leaders,
    panel_count,
    panel_distances,
    put_in_panel,
    rank,
    start_ranking,
)
from dbclust.algorithms.distances.screening import lower_bounds
from dbclust.algorithms.neighbors.shortlists import frame_for
from dbclust.algorithms.primitives.blas import serial_blas
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import TASK_WORK, run_groups, sizes_of
from dbclust.algorithms.primitives.simd.lane_math import load_singles, smallest, square_root
from dbclust.algorithms.primitives.simd.lanes import (
    WIDTH,
    Lanes,
    choose,
    lane,
    load,
    lowest_lane,
    spread,
    store,
)
from dbclust.algorithms.primitives.simd.singles import Singles

# A swap must gain more than rounding could, as a share of the total.
_LEAST_GAIN = 1e-12
_PANELS_IN_A_BATCH = 64
_LEAST_WIDTH_FOR_PRODUCTS = 48


class _Assignment(NamedTuple):
    """For each row: its medoid, the distances to that and to the second-nearest, and in `reach` the latter reduced.

    runners_up: that second-nearest. scratch: room for a distance to each medoid.
    """

    medoid_panels: Floats
    labels: Ints
    first: Floats
    second: Floats
    reach: Floats
    total: Floats
    runners_up: Ints
    scratch: Floats


class _SwapCosts(NamedTuple):
    """Eight candidates, and what removing each medoid would add to the total distance.

    losses: by medoid and candidate. common_losses: by medoid, from the rows that no candidate would take.
    may_gain: the medoids that the lower bounds do not rule out, whose rows are measured exactly.
    """

    candidates: Floats
    losses: Floats
    common_losses: Floats
    may_gain: Flags


class _CandidateBounds(NamedTuple):
    """Lower bounds on the reduced distances from each row to some panels, in that `unit`. Empty if there are none."""

    squares: Singles
    unit: float


_NO_BOUNDS = _CandidateBounds(np.empty((0, 0), np.float32), 0.0)


class _CandidateScreen:
    """Float32 lower bounds from every row to the candidates, which spare most rows an exact distance."""

    def __init__(self, points: Points) -> None:
        self._values = values = points.values
        self._frame = frame_for(values)
        self._rows = self._frame.left(values, np.arange(len(values)))

    def to_panels(self, panels: Ints) -> _CandidateBounds:
        candidates = np.minimum((panels[:, None] * WIDTH + np.arange(WIDTH)).ravel(), len(self._values) - 1)
        with serial_blas():
            return _CandidateBounds(
                lower_bounds(self._rows, self._frame.right(self._values, candidates)), self._frame.unit
            )


def _workspace(rows: int, k: int, width: int) -> tuple[_Assignment, _SwapCosts]:
    panels = np.full((-(-k // WIDTH), width, WIDTH), np.inf)
    labels, runners_up = np.empty((2, rows), np.int64)
    first, second, reach = np.empty((3, rows))
    assignment = _Assignment(
        panels, labels, first, second, reach, np.zeros(1), runners_up, np.empty(k + WIDTH)
    )
    return assignment, _SwapCosts(
        np.empty((1, width, WIDTH)), np.empty((k, WIDTH)), np.empty(k), np.empty(k, np.bool_)
    )


def swap_until_best(points: Points, medoids: Floats, max_iter: int) -> Floats:
    """Improve `medoids`, (groups, k, d), in place, over distinct rows in value order. Returns the totals."""
    (groups, k, width), sizes = medoids.shape, sizes_of(points.bounds)
    totals, work = np.empty(groups), sizes * sizes * (width + k + 8)
    small = work <= 8 * TASK_WORK

    def run_small(first: int, last: int) -> None:
        room = _workspace(int(sizes[first:last].max()), k, width)
        _run_groups(first, last, points, small, medoids, *room, _NO_BOUNDS, max_iter, totals)

    if small.any():
        run_groups(run_small, work * small)
    for group in np.flatnonzero(~small).tolist():
        totals[group] = _run_large(points.group(group), medoids[group], max_iter)
    return totals


def _run_large(points: Points, medoids: Floats, max_iter: int) -> float:
    """Threads evaluate a batch of panels. Those that promise a gain are evaluated again, in turn, and swapped."""
    (count, width), k = points.values.shape, len(medoids)
    assignment, costs = _workspace(count, k, width)
    _start(points, medoids, assignment, costs, _NO_BOUNDS)
    order = np.random.default_rng(0).permutation(-(-count // WIDTH))

    products = (
        _CandidateScreen(points) if is_squared(points.metric) and width >= _LEAST_WIDTH_FOR_PRODUCTS else None
    )
    chunk = _PANELS_IN_A_BATCH // (2 if products else 8)

    def evaluate(start: int, stop: int, panels: Ints) -> tuple[_CandidateBounds, list[float]]:
        own, changes = _workspace(0, k, width)[1], []
        bounds = products.to_panels(panels[start:stop]) if products else _NO_BOUNDS
        for place, panel in enumerate(panels[start:stop].tolist()):
            runtime.checkpoint()
            changes.append(_best_swap(points, panel, assignment, own, bounds, place)[0])
        return bounds, changes

    batches, quiet = np.array_split(order, -(-len(order) // _PANELS_IN_A_BATCH)), 0
    with runtime.stage("swapping medoids", 4 * len(batches)) as report:
        for turn in range(max_iter * len(batches)):
            panels = batches[turn % len(batches)]
            evaluated = runtime.run_chunks(evaluate, len(panels), panels, chunk=chunk)
            changes = np.concatenate([own for _, own in evaluated])
            quiet += 1
            for place in np.argsort(changes, kind="stable")[: np.count_nonzero(changes < 0)].tolist():
                runtime.checkpoint()
                if _try_swap(
                    points,
                    int(panels[place]),
                    medoids,
                    assignment,
                    costs,
                    evaluated[place // chunk][0],
                    place % chunk,
                ):
                    quiet = 0
            if quiet == len(batches):
                break
            report(turn < 4 * len(batches))
    return float(assignment.total[0])


@kernel(_nrt=False)
def _run_groups(
    first: int,
    last: int,
    points: Points,
    small: Flags,
    medoids: Floats,
    assignment: _Assignment,
    costs: _SwapCosts,
    no_bounds: _CandidateBounds,
    max_iter: int,
    totals: Floats,
) -> None:
    for group in range(first, last):
        if small[group]:
            start, stop = points.bounds[group], points.bounds[group + 1]
            own = Points(points.values[start:stop], points.weights[start:stop], points.metric, points.bounds)
            _start(own, medoids[group], assignment, costs, no_bounds)
            panels, turn, quiet = panel_count(stop - start), 0, 0
            while quiet < panels and turn // panels < max_iter:
                # A prime stride visits every panel, and does not creep along the sorted rows.
                panel = turn * 7919 % panels
                quiet = (
                    0
                    if _try_swap(own, panel, medoids[group], assignment, costs, no_bounds, panel)
                    else quiet + 1
                )
                turn += 1
            totals[group] = assignment.total[0]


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
def _start(
    points: Points, medoids: Floats, assignment: _Assignment, costs: _SwapCosts, no_bounds: _CandidateBounds
) -> None:
    for medoid in range(len(medoids)):
        put_in_panel(assignment.medoid_panels, medoid, medoids, medoid)
    for slot in range(WIDTH):
        put_in_panel(costs.candidates, slot, medoids, plain_int(0))
    for row in range(len(points.values)):
        assignment.reach[row] = np.inf
    _reassign(points, assignment, costs.candidates, plain_int(0), no_bounds, plain_int(0))


@kernel(_nrt=False)
def _reassign(
    points: Points,
    assignment: _Assignment,
    changed: Floats,
    medoid: int,
    bounds: _CandidateBounds,
    column: int,
) -> None:
    """Look again at the rows that have one of the panel `changed` as near as their second medoid.

    It holds the old and the new place of `medoid`. Any `bounds` have the new one in that `column`.
    """
    values, weights, metric, _ = points
    only, total = plain_int(0), 0.0
    for row in range(len(values)):
        is_far = (
            len(bounds.squares) > 0
            and assignment.labels[row] != medoid
            and assignment.runners_up[row] != medoid
            and bounds.squares[row, column] * bounds.unit > assignment.reach[row]
        )
        if not is_far and panel_distances(metric, values, row, changed, only) <= spread(
            assignment.reach[row]
        ):
            _assign(metric, values, row, assignment)
        total += weights[row] * assignment.first[row]
    assignment.total[0] = total


@inner_kernel
def _assign(metric: int, values: Floats, row: int, assignment: _Assignment) -> None:
    panels, ranking = assignment.medoid_panels, start_ranking(spread(np.inf))
    for panel in range(len(panels)):
        reduced = panel_distances(metric, values, row, panels, panel)
        store(assignment.scratch, panel * WIDTH, reduced)
        ranking = rank(ranking, reduced, panel)
    label, first, second = leaders(ranking)
    assignment.labels[row], assignment.reach[row] = label, second
    assignment.first[row], assignment.second[row] = (
        true_distance(metric, first),
        true_distance(metric, second),
    )
    assignment.scratch[label] = np.inf
    for panel in range(len(panels)):
        lanes = load(assignment.scratch, panel * WIDTH) <= spread(second)
        if lanes:
            assignment.runners_up[row] = panel * WIDTH + lowest_lane(lanes)


@kernel(_nrt=False)
def _best_swap(
    points: Points,
    panel: int,
    assignment: _Assignment,
    costs: _SwapCosts,
    bounds: _CandidateBounds,
    place: int,
) -> tuple[float, int, int]:
    """The best swap for one of the panel's eight rows: its change to the total, the medoid and the row.

    With bounds, whose panel at `place` is this one, a first scan finds the medoids whose swap may gain.
    The change is exact if it is a gain.
    """
    values = points.values
    candidates, losses, common_losses, may_gain = costs
    for slot in range(WIDTH):
        put_in_panel(candidates, slot, values, min(panel * WIDTH + slot, len(values) - 1))
    best, best_medoid, best_slot = np.inf, 0, 0
    for turn in range(0 if len(bounds.squares) else 1, 2):
        gains, best = _add_up_changes(points, assignment, costs, bounds, place, turn == 1), np.inf
        for medoid in range(len(losses)):
            changes = gains + load(losses, (medoid, 0)) + spread(common_losses[medoid])
            may_gain[medoid] = not smallest(changes) > 0
            if smallest(changes) < best:
                best, best_medoid = smallest(changes), medoid
                best_slot = lowest_lane(changes == spread(best))
        if best > 0:
            break
    return best, best_medoid, min(panel * WIDTH + best_slot, len(values) - 1)


@inner_kernel
def _add_up_changes(
    points: Points,
    assignment: _Assignment,
    costs: _SwapCosts,
    bounds: _CandidateBounds,
    place: int,
    measures: bool,
) -> Lanes:
    """Fill in the losses, and return each candidate's gains."""
    values, weights, metric, _ = points
    candidates, losses, common_losses, may_gain = costs
    gains = zero = spread(0.0)
    for medoid in range(len(losses)):
        store(losses, (medoid, 0), zero)
        common_losses[medoid] = 0.0
    for row in range(len(values)):
        medoid, reduced, matters = assignment.labels[row], zero, measures
        if len(bounds.squares):
            reduced = max(load_singles(bounds.squares, (row, place * WIDTH)), zero) * spread(bounds.unit)
            matters = measures and (
                may_gain[medoid] or (true_lanes(metric, reduced) <= spread(assignment.first[row])) != 0
            )
        if matters:
            reduced = panel_distances(metric, values, row, candidates, plain_int(0))
        if reduced < spread(assignment.reach[row]):
            distance = min(true_lanes(metric, reduced), spread(assignment.second[row]))
            change = (distance - spread(assignment.first[row])) * spread(weights[row])
            gains = gains + min(change, zero)
            store(losses, (medoid, 0), load(losses, (medoid, 0)) + max(change, zero))
        else:
            common_losses[medoid] += (assignment.second[row] - assignment.first[row]) * weights[row]
    return gains


@kernel(_nrt=False)
def _try_swap(
    points: Points,
    panel: int,
    medoids: Floats,
    assignment: _Assignment,
    costs: _SwapCosts,
    bounds: _CandidateBounds,
    place: int,
) -> bool:
    change, medoid, row = _best_swap(points, panel, assignment, costs, bounds, place)
    if not change < -_LEAST_GAIN * assignment.total[0]:
        return False
    for slot in range(WIDTH - 1):
        put_in_panel(costs.candidates, slot, medoids, medoid)
    put_in_panel(costs.candidates, plain_int(WIDTH - 1), points.values, row)
    put_in_panel(assignment.medoid_panels, medoid, points.values, row)
    for feature in range(medoids.shape[1]):
        medoids[medoid, feature] = points.values[row, feature]
    _reassign(points, assignment, costs.candidates, medoid, bounds, (place - panel) * WIDTH + row)
    return True
