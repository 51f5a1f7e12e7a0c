"""Rows' nearest centres by euclidean distance, for 32 rows at a time.

The float32 bounds of `distances.screening` are computed here in registers, with an upper bound beside each
lower one: for the few features and centres of most calls, a BLAS product would cost more than it saves. Where
the bounds leave several centres, float64 decides, so the result is that of comparing every reduced distance.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.distances.panels import (
    MARGIN,
    is_nearer,
    panel_squares,
    put_in_panel,
    quick_square,
    rank,
    start_ranking,
)
from dbclust.algorithms.distances.screening import HUGE, ROUNDING, TINY, error_margin, scale_for
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.levels import WIDE_REGISTERS
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import rows_per_task
from dbclust.algorithms.primitives.simd.lane_math import load_pairs, prefetch, square_root
from dbclust.algorithms.primitives.simd.lanes import WIDTH, count_lanes, lane, lowest_lane, spread
from dbclust.algorithms.primitives.simd.singles import (
    SPAN,
    SingleLanes,
    Singles,
    aligned_singles,
    every,
    read,
    read_one,
    where_below,
    write,
)

BATCH = 1024
_CHUNKS_WANTED = 8
_MOST_CENTERS = 2**24  # single precision counts no further

_SingleRanking = tuple[
    SingleLanes, SingleLanes, SingleLanes
]  # the least score, the next, the centre of the least


class Screen(NamedTuple):
    """Working space for one thread. Singles are in units of `(value - origin) * scale[0]`.

    doubled, squares: each centre times -2, and at most its squared length.
    tile: (d, 32), the rows in hand. scores: (k, 32), at most their squared distances less `lengths`.
    listed: the rows to look at. previous: room for their centres so far. labels: their nearest centres.
    upper, lower: at least the squared distance to that centre, and at most that to any other.
    wide: whether the sums for four centres stay in registers, or only those for two.
    """

    origin: Floats
    scale: Floats
    doubled: Singles
    squares: Singles
    tile: Singles
    lengths: Singles
    scores: Singles
    panel: Floats
    listed: Ints
    previous: Labels
    labels: Labels
    upper: Singles
    lower: Singles
    wide: bool = WIDE_REGISTERS

    @classmethod
    def empty(cls, k: int, width: int) -> "Screen":
        slots, room = k + -k % 4, BATCH + 3 * SPAN  # both are read past their ends
        lanes = aligned_singles(width + 1 + slots, SPAN)
        return cls(
            np.empty(width),
            np.empty(1),
            np.empty((slots, width), np.float32),
            np.empty(slots, np.float32),
            lanes[:width],
            lanes[width],
            lanes[width + 1 :],
            np.zeros((1, width, WIDTH)),
            np.zeros(room, np.int64),
            np.empty(room, np.int32),
            np.empty(room, np.int32),
            np.empty(room, np.float32),
            np.empty(room, np.float32),
        )


def rows_per_screen(count: int, k: int, width: int) -> int:
    """Rows for a millisecond of work, or fewer of a small table, but enough to repay converting the centres."""
    most = rows_per_task((k + 32) * (width + 5) // 8) // 2
    rows = min(max(count // _CHUNKS_WANTED, most // 4), most)
    rows = max(rows, min(1024, rows_per_task(k * width // 1024)))
    return -(-count // -(-count // rows)) if count else rows


@inner_kernel
def _middle(first: float, second: float, third: float) -> float:
    return max(min(first, second), min(max(first, second), third))


@inner_kernel
def _extent(centers: Floats, center: int, origin: Floats) -> float:
    extent = 0.0
    for feature in range(len(origin)):
        extent = max(extent, abs(centers[center, feature] - origin[feature]))
    return extent


@kernel(_nrt=False)
def aim(screen: Screen, values: Floats, start: int, stop: int, centers: Floats) -> None:
    """Choose an origin and a scale for these rows, by medians that an outlier cannot move. A poor choice only costs
    time.
    """
    origin, k = screen.origin, len(centers)
    quarter = (stop - start) // 4
    for feature in range(len(origin)):
        column = values[start:stop, feature]
        origin[feature] = _middle(column[quarter], column[2 * quarter], column[3 * quarter])
    extent = _middle(
        _extent(centers, k // 4, origin), _extent(centers, k // 2, origin), _extent(centers, k - 1, origin)
    )
    screen.scale[0] = scale_for(extent) if extent else 1.0


@kernel(_nrt=False, fastmath={"reassoc"})  # the margin allows for any order
def take_centers(screen: Screen, centers: Floats) -> None:
    (k, width), scale = centers.shape, screen.scale[0]
    for center in range(k + -k % 4):
        square = np.inf
        if center < k:
            square = 0.0
            for feature in range(width):
                offset = (centers[center, feature] - screen.origin[feature]) * scale
                screen.doubled[center, feature] = -2 * offset
                square += offset * offset
        screen.squares[center] = square * (1 - error_margin(width))
        if not square < 100 * HUGE:  # it is at least this far from every row that gets bounds
            screen.squares[center] = 10 * HUGE if center < k else np.inf
            for feature in range(width):
                screen.doubled[center, feature] = 0.0


@kernel(_nrt=False)
def screen_rows(screen: Screen, values: Floats, centers: Floats, count: int) -> None:
    """Fill in the labels and bounds of the first `count` rows listed, which are at most BATCH."""
    listed, (k, width) = screen.listed, centers.shape
    for place in range(count, count + 3 * SPAN):
        listed[place] = listed[max(count - 1, 0)]
    error = error_margin(width)
    # A centre's squared length is at most 9/8 of the row's, and 9 times their squared distance.
    stretch = 1 / max(1 - 20 * error, 0.0) if k <= _MOST_CENTERS else np.inf
    for first in range(0, count, SPAN):
        squares = _fill_tile(screen, values, first)
        least, second, labels = _score_centers(screen, k, values, first + 2 * SPAN)
        zero, lengths = every(0.0), squares * every(1 - error) - every(TINY)
        upper = (max(least + lengths, zero) + squares * every(5 * error) + every(3 * TINY)) * every(stretch)
        upper = where_below(max(squares, upper), every(HUGE), upper, every(np.inf))
        lower = where_below(squares, every(HUGE), max(second + lengths, zero), zero)
        write(screen.lengths, 0, lengths)
        write(screen.labels, first, labels)
        write(screen.upper, first, upper)
        write(screen.lower, first, lower)
        unsettled = ~(upper < lower) & ((1 << min(count - first, SPAN)) - 1)
        if 4 * min(count_lanes(unsettled), WIDTH) > width + 4:
            unsettled = _settle_in_lanes(screen, values, centers, first, unsettled)
        while unsettled:
            _settle(screen, values, centers, first + lowest_lane(unsettled))
            unsettled &= unsettled - 1


@inner_kernel
def take_roots(screen: Screen, count: int) -> None:
    """Turn the bounds into ones on the distances themselves."""
    for first in range(0, count, SPAN):
        write(screen.upper, first, square_root(read(screen.upper, first)) * every(1 + 2 * ROUNDING))
        write(screen.lower, first, square_root(read(screen.lower, first)) * every(1 - 2 * ROUNDING))


@inner_kernel
def _fill_tile(screen: Screen, values: Floats, first: int) -> SingleLanes:
    """Returns the rows' squared lengths."""
    tile, origin, scale, width = screen.tile, screen.origin, screen.scale[0], values.shape[1]
    for slot in range(0, SPAN, WIDTH):
        own = screen.listed[first + slot :]
        rows = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
        for pair in range(width // 2):
            even, odd = load_pairs(values, rows, 2 * pair)
            write(tile, (2 * pair, slot), (even - spread(origin[2 * pair])) * spread(scale))
            write(tile, (2 * pair + 1, slot), (odd - spread(origin[2 * pair + 1])) * spread(scale))
    if width % 2:
        own, last = screen.listed[first:], np.uint64(width - 1)
        for slot in range(SPAN):
            tile[last, slot] = (values[np.uint64(own[slot]), last] - origin[last]) * scale
    squares = every(0.0)
    for feature in range(width):
        squares = squares + read(tile, (feature, 0)) * read(tile, (feature, 0))
    return squares


@inner_kernel
def _score_centers(screen: Screen, k: int, values: Floats, later: int) -> _SingleRanking:
    """Rank the centres for the tile's rows. Meanwhile, prefetch the rows that are listed from `later` on."""
    if screen.wide:  # with a constant, each call compiles to a loop of its own
        return _score_in_steps(screen, k, values, later, plain_int(4))
    return _score_in_steps(screen, k, values, later, plain_int(2))


@inner_kernel
def _score_in_steps(screen: Screen, k: int, values: Floats, later: int, at_once: int) -> _SingleRanking:
    doubled, squares, width = screen.doubled, screen.squares, values.shape[1]
    step, end, due = 4 if width <= 2 else 1, later + SPAN, later * k
    ranking = every(np.inf), every(np.inf), every(0.0)
    for center in range(0, k, at_once):
        due += SPAN * at_once
        while later * k < due and later < end:
            row = screen.listed[np.uint64(later)]
            prefetch(values, (row, width - 1))
            for feature in range(0, width - WIDTH + 1, WIDTH):
                prefetch(values, (row, feature))
            later += step
        a, b = read_one(squares, center), read_one(squares, center + 1)
        c, d = read_one(squares, center + 2), read_one(squares, center + 3)
        for feature in range(width):
            rows = read(screen.tile, (feature, 0))
            a = a + rows * read_one(doubled, (center, feature))
            b = b + rows * read_one(doubled, (center + 1, feature))
            if at_once == 4:
                c = c + rows * read_one(doubled, (center + 2, feature))
                d = d + rows * read_one(doubled, (center + 3, feature))
        ranking = _rank(screen, _rank(screen, ranking, a, center), b, center + 1)
        if at_once == 4:
            ranking = _rank(screen, _rank(screen, ranking, c, center + 2), d, center + 3)
    return ranking


@inner_kernel
def _rank(screen: Screen, ranking: _SingleRanking, scores: SingleLanes, center: int) -> _SingleRanking:
    least, second, labels = ranking
    write(screen.scores, (center, 0), scores)
    labels = where_below(scores, least, every(center), labels)
    return min(scores, least), min(max(scores, least), second), labels


@inner_kernel
def _settle(screen: Screen, values: Floats, centers: Floats, place: int) -> None:
    """Measure, in float64, the centres that the bounds leave to one row."""
    row, slot = screen.listed[place], np.uint64(place % SPAN)
    length, upper = np.float64(screen.lengths[slot]), np.float64(screen.upper[place])
    limit = upper * (1 + 4 * ROUNDING) - length
    best, least, second, least_score = plain_int(-1), np.inf, np.inf, np.inf
    for center in range(len(centers)):
        score = np.float64(screen.scores[center, slot])
        if score > limit:
            least_score = min(least_score, score)
            continue
        square = quick_square(values, row, centers, center)
        is_clear = abs(square - least) > MARGIN * square
        if best < 0 or (square < least if is_clear else is_nearer(values, row, centers, center, best)):
            best, least, square = center, square, least
        second = min(second, square)
    _note(screen, place, best, least, second)
    if least_score < np.inf:
        screen.lower[place] = min(screen.lower[place], (least_score + length) * (1 - ROUNDING))


@inner_kernel
def _settle_in_lanes(screen: Screen, values: Floats, centers: Floats, first: int, unsettled: int) -> int:
    """Measure eight unsettled rows at a time against all centres, in float64. Returns the rows that have ties.

    It is for clusters that are tiny beside their spacing, where float32 rules out little.
    """
    tied = 0
    while unsettled:
        waiting, count = unsettled, min(count_lanes(unsettled), WIDTH)
        for slot in range(count):
            put_in_panel(screen.panel, slot, values, screen.listed[first + lowest_lane(waiting)])
            waiting &= waiting - 1
        ranking = start_ranking(spread(np.inf))
        for center in range(len(centers)):
            ranking = rank(ranking, panel_squares(centers, center, screen.panel, plain_int(0)), center)
        for slot in range(count):
            own, least, second = lowest_lane(unsettled), lane(ranking[0], slot), lane(ranking[1], slot)
            _note(screen, first + own, int(lane(ranking[2], slot)), least, second)
            tied |= (least == second) << own
            unsettled &= unsettled - 1
    return tied


@inner_kernel
def _note(screen: Screen, place: int, center: int, least: float, second: float) -> None:
    square_scale = screen.scale[0] * screen.scale[0]
    screen.labels[place] = center
    screen.upper[place] = (least * square_scale + TINY) * (1 + ROUNDING)
    screen.lower[place] = max(min(second * square_scale, HUGE) - TINY, 0.0) * (1 - ROUNDING)
