"""Lloyd's rounds: rows go to their nearest centres, and centres to the means of their rows.

Over blocks, a round is `summarize` on each block, `merge_summaries`, then `advance`. `lloyd` runs the same
rounds on rows held in memory, where it can keep bounds from one round to the next. The results are equal.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.assignment import (
    NEAR_PANELS,
    CenterTable,
    RowBounds,
    arrange,
    reassign,
)
from dbclust.algorithms.centers.elkan import ElkanSearch, suits_elkan
from dbclust.algorithms.centers.movers import MoverSearch
from dbclust.algorithms.centers.nearest import nearest_centers, nearest_of
from dbclust.algorithms.centers.refills import FarRows, choose_farthest, far_rows, merge_far_rows
from dbclust.algorithms.centers.screen import Screen, rows_per_screen
from dbclust.algorithms.distances.means import write_means
from dbclust.algorithms.distances.metrics import EUCLIDEAN, reduced_distance
from dbclust.algorithms.distances.panels import fill_panels
from dbclust.algorithms.neighbors.shortlists import Ranker
from dbclust.algorithms.primitives.blas import serial_blas
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import TASK_WORK, Centers, run_groups, sizes_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH
from dbclust.algorithms.primitives.sums import DigitRange, Sums, digit_range, merge_sums, move_rows

FINISHED = -1

# A group with this much work in a round runs all its rounds in one compiled call.
_SMALL_ROUND = TASK_WORK // 16
_MOST_ROUNDS_IN_A_CALL = 1000
_LEAST_WIDTH_FOR_PRODUCTS = 32
_MOST_TO_SCREEN = 768  # among more centres, a row first looks around its own


class State(NamedTuple):
    """With no rounds left, only empty clusters' centres still move. Then `rounds_left` becomes FINISHED."""

    centers: Floats
    rounds_left: int


class RoundSummary(NamedTuple):
    """What a round needs of some rows: their sums by cluster, and one far row for each cluster that they leave
    empty.
    """

    sums: Sums
    far: FarRows


class Fit(NamedTuple):
    """A centre is left without weight only where its group has fewer distinct rows than centres."""

    centers: Centers
    labels: Labels
    weights: Floats


def summarize(block: Points, centers: Floats) -> RoundSummary:
    return HeldRows(block, centers, keep_bounds=False).summarize(centers)


def merge_summaries(parts: Sequence[RoundSummary]) -> RoundSummary:
    sums = merge_sums([part.sums for part in parts])
    return RoundSummary(
        sums, merge_far_rows([part.far for part in parts], int(np.count_nonzero(sums.weights == 0)))
    )


def advance(
    state: State, summary: RoundSummary, metric: int, tol: float, gaps: Floats | None = None
) -> State:
    """The next state, from the summary of all rows. `gaps` are the distances from each centre to its nearest other."""
    old, far = state.centers, summary.far.values
    if gaps is None:
        gaps = _gaps(old) if tol and state.rounds_left else np.zeros(len(old))
    new = old.copy()
    return State(
        new, _move(old, new, summary.sums, far, np.arange(len(far)), gaps, metric, state.rounds_left, tol)
    )


def _suits_products(k: int, width: int) -> bool:
    """Whether comparing the centres with each other takes too long without matrix products."""
    return width >= _LEAST_WIDTH_FOR_PRODUCTS and k > 2 * WIDTH and k * k * width > _SMALL_ROUND


def _gaps(centers: Floats) -> Floats:
    if _suits_products(*centers.shape):
        return np.sqrt(Ranker(centers).nearest(centers, 2).squares[:, 1])
    return np.sqrt(nearest_centers(Points.of(centers), Centers.of(centers)).second)


def lloyd(points: Points, start: Centers, max_iter: int, tol: float) -> Fit:
    """Run every group until its centres move, on average, under `tol` times the way to the next centre."""
    width, sizes, ks = points.values.shape[1], sizes_of(points.bounds), sizes_of(start.bounds)
    work = (sizes + ks) * (ks * width + 32)
    done = np.zeros(len(ks), np.bool_)
    small = work <= _SMALL_ROUND
    if len(ks) == 1 and not small[0]:
        centers, labels, weights = _run_block(points, State(start.values, max_iter), tol)
        return Fit(Centers.of(centers), labels, weights)
    labels = np.full(len(points.values), -1, np.int32)
    fit = Fit(start._replace(values=start.values.copy()), labels, np.zeros(len(start.values)))
    if small.any():
        k, rows, span = (
            int(ks[small].max()),
            int(sizes[small].max()),
            digit_range(points.values, points.weights),
        )

        def run_small(first: int, last: int) -> None:
            _run_groups(
                first, last, points, fit, small, done, _Workspace.empty(rows, k, width, span), max_iter, tol
            )

        run_groups(run_small, work * small * 8)

    def run_large(group: int) -> None:
        own = slice(start.bounds[group], start.bounds[group + 1])
        labels = fit.labels[points.bounds[group] : points.bounds[group + 1]]
        state = State(start.values[own], max_iter)
        fit.centers.values[own], labels[:], fit.weights[own] = _run_block(points.group(group), state, tol)

    if not done.all():
        runtime.run_each(run_large, np.flatnonzero(~done).tolist())
    return fit


def _run_block(points: Points, state: State, tol: float) -> tuple[Floats, Labels, Floats]:
    block = HeldRows(points, state.centers, keep_bounds=True)
    with runtime.stage("moving centres", state.rounds_left) as report:
        while state.rounds_left != FINISHED:
            summary = block.summarize(state.centers)
            state = advance(state, summary, points.metric, tol, block.gaps)
            report(state.rounds_left > 0)
    return state.centers, block.rows.labels, summary.sums.weights


def _bounds_pay(k: int, width: int) -> bool:
    """Whether keeping a row's bound costs less than screening the row in every round."""
    return k * (width + 5) > 48


class HeldRows:
    """Rows that remember their labels, bounds and sums between rounds."""

    def __init__(self, points: Points, centers: Floats, keep_bounds: bool) -> None:
        k, width = centers.shape
        by_elkan, by_movers = keep_bounds and suits_elkan(points, k), _suits_products(k, width)
        keep_bounds = keep_bounds and not (by_elkan or by_movers) and _bounds_pay(k, width)
        self.rows = RowBounds.unassigned(points, keep_bounds)
        self.centers = centers
        self.chunk = rows_per_screen(len(points.values), k, width)
        self.wide: ElkanSearch | MoverSearch | None = None
        if by_elkan:
            self.wide = ElkanSearch(points, self.rows.labels, centers)
        elif by_movers:
            self.wide = MoverSearch(points, self.rows.labels, k)
            self.chunk = self.wide.chunk
        self.layout = CenterTable.empty(0, width)
        self.gaps: Floats | None = None
        if keep_bounds:
            middle = float(np.median(np.square(centers - np.roll(centers, 1, axis=0)).sum(axis=1))) / 16
            self.layout = CenterTable.empty(k, width, NEAR_PANELS if k > _MOST_TO_SCREEN else 0, middle)
        self.span = digit_range(points.values, points.weights)
        self.rooms: list[tuple[Sums, Screen]] = []

    def sum_up(self, centers: Floats) -> Sums:
        if len(self.rows.leads):
            arrange(self.layout, self.centers, centers)
            self.gaps = self.layout.reach[:, 1].copy()
        if self.wide:
            self.wide.move_to(self.centers, centers)
        self.centers = centers

        def update(start: int, stop: int) -> None:
            # Sums are exact, so a chunk may book its changes on whichever of them no other thread is using.
            try:
                room = self.rooms.pop()
            except IndexError:
                room = self.span.zeros(*centers.shape), Screen.empty(*centers.shape)
            if self.wide:
                self.wide.reassign(start, stop, *room)
            else:
                reassign(start, stop, self.rows, centers, self.layout, *room)
            self.rooms.append(room)

        with serial_blas() if isinstance(self.wide, MoverSearch) else nullcontext():
            runtime.run_chunks(update, len(self.rows.values), chunk=self.chunk)
        return merge_sums([sums for sums, _ in self.rooms])

    def summarize(self, centers: Floats) -> RoundSummary:
        rows, sums = self.rows, self.sum_up(centers)
        if not (empty := int(np.count_nonzero(sums.weights == 0))):
            return RoundSummary(sums, FarRows.none(centers.shape[1]))

        def search(start: int, stop: int) -> FarRows:
            part = slice(start, stop)
            return far_rows(rows.values[part], rows.weights[part], rows.labels[part], centers, empty)

        return RoundSummary(
            sums, merge_far_rows(runtime.run_chunks(search, len(rows.values), chunk=self.chunk), empty)
        )


@kernel(_nrt=False)
def _move(
    old: Floats,
    new: Floats,
    sums: Sums,
    values: Floats,
    far: Ints,
    gaps: Floats,
    metric: int,
    rounds_left: int,
    tol: float,
) -> int:
    """Move the centres in `new`, those of empty clusters to the rows `far`. Returns the rounds left."""
    if rounds_left > 0:
        write_means(sums, metric, new)
    refilled, total, progress = 0, 0.0, 0.0
    for center in range(len(new)):
        if sums.weights[center] > 0:
            move = math.sqrt(reduced_distance(plain_int(EUCLIDEAN), old, center, new, center))
            progress += sums.weights[center] * move / max(move, gaps[center]) if move else 0.0
            progress += 1e-300 if move else 0.0  # a lone centre has no neighbour to measure by
            total += sums.weights[center]
        elif refilled < len(far):
            for feature in range(new.shape[1]):
                new[center, feature] = values[far[refilled], feature]
            refilled += 1
    if progress == 0 and not refilled:
        return FINISHED
    return 0 if progress <= tol * total and not refilled else max(0, rounds_left - 1)


class _Workspace(NamedTuple):
    """Working space that one small group after another uses. The last three have a place for each row."""

    sums: Sums
    panels: Floats
    previous: Floats
    gaps: Floats
    listed: Ints
    targets: Labels
    distances: Floats

    @classmethod
    def empty(cls, rows: int, k: int, width: int, span: DigitRange) -> "_Workspace":
        by_center = np.empty((-(-k // WIDTH), width, WIDTH)), np.empty((k, width)), np.empty(k)
        return cls(
            span.zeros(k, width),
            *by_center,
            np.empty(max(rows, k), np.int64),
            np.empty(rows, np.int32),
            np.empty(rows),
        )


@kernel(_nrt=False)
def _run_groups(
    first: int,
    last: int,
    points: Points,
    fit: Fit,
    small: Flags,
    done: Flags,
    room: _Workspace,
    max_iter: int,
    tol: float,
) -> None:
    """With so little work in a round, bounds would save less than they cost."""
    sums, digits, metric = room.sums, room.sums.digits.flat, plain_int(EUCLIDEAN)
    for group in range(first, last):
        if not small[group]:
            continue
        start, stop, offset = points.bounds[group], points.bounds[group + 1], fit.centers.bounds[group]
        values, weights, labels = (
            points.values[start:stop],
            points.weights[start:stop],
            fit.labels[start:stop],
        )
        centers = fit.centers.values[offset : fit.centers.bounds[group + 1]]
        previous, rounds_left = room.previous[: len(centers)], max_iter
        for place in range(len(centers) * sums.digits.shape[1] * sums.digits.shape[2]):
            digits[place] = 0
        for center in range(len(centers)):
            sums.weights[center] = 0
        for _ in range(_MOST_ROUNDS_IN_A_CALL):
            fill_panels(room.panels, centers)
            changed = empty = 0
            for row in range(len(values)):
                label = nearest_of(metric, values, row, room.panels, centers)[0]
                room.listed[np.uint64(changed)], room.targets[np.uint64(changed)] = row, label
                changed += label != labels[row]
            move_rows(values, weights, room.listed[:changed], room.targets, labels, sums)
            for center in range(len(centers)):
                fit.weights[offset + center] = sums.weights[center]
                empty += sums.weights[center] == 0
                room.gaps[center] = math.sqrt(nearest_of(metric, centers, center, room.panels, centers)[2])
                for feature in range(centers.shape[1]):
                    previous[center, feature] = centers[center, feature]
            if empty:
                empty = choose_farthest(values, weights, labels, centers, room.distances, room.listed[:empty])
            far = room.listed[:empty]
            rounds_left = _move(
                previous, centers, sums, values, far, room.gaps, points.metric, rounds_left, tol
            )
            if rounds_left == FINISHED:
                done[group] = True
                break
