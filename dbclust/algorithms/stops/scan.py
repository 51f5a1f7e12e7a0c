"""One walk along a track.

A window that lasts just `min_duration` slides until it stays near its mean. That seed grows while the next fix is
near the mean so far, and is then settled: fixes that are far from the final mean are dropped.

A lone fix outside the radius is left out of a stop, and two in a row break it. The walk takes linear time, since
sums slide with the window, and the last break that was seen rules out every window that still holds it.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Flags, Floats, Ints


class Track(NamedTuple):
    """Fixes with some weight. `order` lists them along time, and a place is an index into it."""

    values: Floats
    weights: Floats
    times: Floats
    order: Ints


class Rule(NamedTuple):
    """limit: the radius as a reduced distance, which is a sum of squares."""

    metric: int
    limit: float
    min_duration: float


class Stops(NamedTuple):
    """For each fix, the first fix of its stop or -1; and at such a first fix, the stop's centre."""

    first_fix: Ints
    centers: Floats


# The rows of a running mean. Offsets are summed from a fix of the run, so a far origin costs no digits.
_ORIGIN, _SUMS, _CENTER, _WEIGHT = range(4)


@kernel
def find_stops(start: int, stop: int, track: Track, pieces: Ints, rule: Rule, found: Stops) -> None:
    """In the pieces `start:stop`: stretches of one track without a gap. Wild fixes are taken out of `order`."""
    mean = np.empty((4, track.values.shape[1]))
    inside = np.empty(pieces[stop] - pieces[start], np.bool_)
    for piece in range(start, stop):
        first = pieces[piece]
        end = _drop_wild_fixes(track, first, pieces[piece + 1], rule.limit)
        while first < end:
            first, seed_last = _next_seed(track, first, end, rule, mean)
            if first == end:
                break
            last = _grow(track, seed_last, end, rule, mean)
            while True:
                head, tail = _settle(track, first, last, rule, mean, inside)
                # A head that was dropped may be a stop of its own, from which the mean has drifted away.
                lost_a_stop = head > first and _lasts(track, first, head - 1, rule)
                if last == seed_last or (head >= 0 and not lost_a_stop):
                    break
                last = max(seed_last, head - 1 if lost_a_stop else (seed_last + last) // 2)
            if head >= 0:
                for place in range(head, tail + 1):
                    if inside[place - first]:
                        found.first_fix[track.order[place]] = track.order[head]
                for axis in range(mean.shape[1]):
                    found.centers[track.order[head], axis] = mean[_CENTER, axis]
            first = max(first, tail) + 1


@inner_kernel
def _drop_wild_fixes(track: Track, first: int, end: int, limit: float) -> int:
    """A wild fix is too far from both neighbours to share a stop with either, while they could. The new end."""
    values, order, kept, diameter = track.values, track.order, first + 1, 4 * limit
    for place in range(first + 1, end):
        before, fix, after = order[kept - 1], order[place], order[min(place + 1, end - 1)]
        if not (
            _squared(values, fix, values, before) > diameter
            and _squared(values, fix, values, after) > diameter
            and _squared(values, before, values, after) <= diameter
        ):
            order[kept] = fix
            kept += 1
    return kept


@kernel
def _next_seed(track: Track, first: int, end: int, rule: Rule, mean: Floats) -> tuple[int, int]:
    """The first and last places of the next window that stays near its mean, which is left in `mean`."""
    last = summed_to = broken_at = first - 1
    while first < end:
        if first > summed_to:  # start afresh once a window, so that rounding cannot pile up
            _clear(track, first, mean)
            last = first - 1
        while last < first or not _lasts(track, first, last, rule):
            if last + 1 == end:
                return end, end
            last += 1
            _add(track, last, 1.0, mean)
        if first > summed_to:
            summed_to = last
        _locate(rule, mean)
        if _is_near(track, first, rule, mean) and _is_near(track, last, rule, mean):
            if broken_at <= first or not _is_break(track, broken_at, rule, mean):
                broken_at = last
                while broken_at > first and not _is_break(track, broken_at, rule, mean):
                    broken_at -= 1
            if broken_at == first:
                return first, last
        _add(track, first, -1.0, mean)
        first += 1
    return end, end


@kernel
def _grow(track: Track, last: int, end: int, rule: Rule, mean: Floats) -> int:
    """The last place that is near the mean so far, before two in a row that are not."""
    place = last + 1
    while place < end and place <= last + 2:
        if _is_near(track, place, rule, mean):
            _add(track, place, 1.0, mean)
            _locate(rule, mean)
            last = place
        place += 1
    return last


@kernel
def _settle(track: Track, first: int, last: int, rule: Rule, mean: Floats, inside: Flags) -> tuple[int, int]:
    """The first and last places of a stop among these, or -1s. `inside` marks its fixes, counted from `first`.

    Each round keeps the first unbroken run near the mean that lasts long enough, until that drops no more.
    """
    for place in range(first, last + 1):
        inside[place - first] = True
    head, tail = first, last
    while True:
        _clear(track, head, mean)
        count = 0
        for place in range(head, tail + 1):
            if inside[place - first]:
                _add(track, place, 1.0, mean)
                count += 1
        _locate(rule, mean)

        kept, run_first, run_last = 0, head, head
        for place in range(head, tail + 1):
            inside[place - first] = inside[place - first] and _is_near(track, place, rule, mean)
            if inside[place - first]:
                if kept == 0 or place > run_last + 2:
                    if kept > 0 and _lasts(track, run_first, run_last, rule):
                        break
                    kept, run_first = 0, place
                kept, run_last = kept + 1, place
        if kept == 0 or not _lasts(track, run_first, run_last, rule):
            return -1, -1
        if kept == count:
            return head, tail
        head, tail = run_first, run_last


@inner_kernel
def _lasts(track: Track, first: int, last: int, rule: Rule) -> bool:
    return bool(track.times[track.order[last]] - track.times[track.order[first]] >= rule.min_duration)


@inner_kernel
def _is_break(track: Track, place: int, rule: Rule, mean: Floats) -> bool:
    return not (_is_near(track, place, rule, mean) or _is_near(track, place - 1, rule, mean))


@inner_kernel
def _is_near(track: Track, place: int, rule: Rule, mean: Floats) -> bool:
    return _squared(track.values, track.order[place], mean, plain_int(_CENTER)) <= rule.limit


@inner_kernel
def _squared(left: Floats, i: int, right: Floats, j: int) -> float:
    total = 0.0
    for axis in range(left.shape[1]):
        difference = left[i, axis] - right[j, axis]
        total += difference * difference
    return total


@inner_kernel
def _clear(track: Track, place: int, mean: Floats) -> None:
    for axis in range(mean.shape[1]):
        mean[_ORIGIN, axis], mean[_SUMS, axis] = track.values[track.order[place], axis], 0.0
    mean[_WEIGHT, 0] = 0.0


@inner_kernel
def _add(track: Track, place: int, sign: float, mean: Floats) -> None:
    fix = track.order[place]
    weight = sign * track.weights[fix]
    for axis in range(mean.shape[1]):
        mean[_SUMS, axis] += weight * (track.values[fix, axis] - mean[_ORIGIN, axis])
    mean[_WEIGHT, 0] += weight


@inner_kernel
def _locate(rule: Rule, mean: Floats) -> None:
    """Brings the centre up to date. That of unit vectors lies on the sphere."""
    squares = 0.0
    for axis in range(mean.shape[1]):
        mean[_CENTER, axis] = mean[_ORIGIN, axis] + mean[_SUMS, axis] / mean[_WEIGHT, 0]
        squares += mean[_CENTER, axis] * mean[_CENTER, axis]
    if rule.metric != EUCLIDEAN:
        stretch = 1 / np.sqrt(squares)
        for axis in range(mean.shape[1]):
            mean[_CENTER, axis] *= stretch
