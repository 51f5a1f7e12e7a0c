"""Cutting space into tiles of about equal size, and sending each row to those that need it.

A tile owns the rows in its region. It also gets a halo, 2 eps deep: the first eps holds its rows' neighbours,
and the second tells which of those are core. The cut comes from a sample, which decides only how the work is
shared out: any cut gives the same labels.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan.tiling.boxes import Boxes
from dbclust.algorithms.dbscan.tiling.crowds import LOOSE, Crowds, count_cells, find_crowds
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.primitives.points import Flags, Floats, Ints

_SAMPLE_PER_TILE = 2_000
_LARGE_TILE = 1 << 20  # rows: larger ones are no faster
_FEW_COPIES, _MOST_COPIES = 1.5, 12  # how many tiles get a row, on average
_MOST_TILES = 1 << 20
_AXES_TRIED = 4


class Tiling(NamedTuple):
    """The crowds' tiles come first. The others have regions, closed boxes that together hold every place once.

    A crowd's rows are dealt into shares, and so are its guests; it has a tile for each pair of shares.
    firsts: each crowd's first tile, and then the first region's.
    """

    form: RowFormat
    low: Floats
    high: Floats
    crowds: Crowds
    guest_shares: Ints
    firsts: Ints

    @property
    def first_region(self) -> int:
        return int(self.firsts[-1])

    def crowd_of(self, tile: int) -> int:
        return int(np.searchsorted(self.firsts, tile, "right")) - 1


def bytes_per_row(form: RowFormat) -> int:
    """What a row of a tile takes while the tile is clustered."""
    return 8 * (2 * form.row_width + 3 * form.place_width) + 96


def tile_capacity(form: RowFormat, memory: int) -> int:
    """Half of what fits, since a tile's size is known only from the sample."""
    return max(1, memory // (2 * bytes_per_row(form)))


def sample_share(count: int, capacity: int) -> float:
    capacity = min(capacity, _LARGE_TILE)
    return min(1.0, _SAMPLE_PER_TILE / capacity, max(capacity, _SAMPLE_PER_TILE) / count)


def is_drawn(ids: Ints, share: float) -> Flags:
    """Which of a block's rows are in the sample."""
    return _scramble(ids) < share * 2**32


def _scramble(ids: Floats | Ints) -> Ints:
    """32 bits that look random."""
    bits = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0xD6E8FEB86659FD93)
    return (bits >> np.uint64(32)).astype(np.int64)


def plan_cut(form: RowFormat, sample: Floats, count: int, capacity: int) -> Tiling:
    """Tiles of at most about `capacity` rows, halo included, for the `count` rows that the sample is from."""
    best, least_copies = None, math.inf
    for rows in sorted({min(capacity, _LARGE_TILE), capacity}):
        room = max(1.0, rows * len(sample) / count)
        for crowds in _crowds_to_try(form, sample, room):
            cut, copies = _cut_around(form, crowds, sample, room)
            if cut is not None and copies <= _FEW_COPIES * len(sample):
                return cut
            if copies < least_copies:
                best, least_copies = cut, copies
    if best is None:
        raise runtime.over_budget(
            count * bytes_per_row(form),
            f"no cut into tiles parts these rows, as too many lie within 2 × eps of it in {form.width} dimensions; "
            f"and holding all {count:,}",
            "use a smaller eps or fewer features, or use kmeans or birch",
        )
    return best


def _crowds_to_try(form: RowFormat, sample: Floats, room: float) -> Iterator[Crowds]:
    """Ever larger sets of crowds, beginning with none."""
    nowhere = np.empty((0, form.place_width))
    yield Crowds(Boxes.of(nowhere, nowhere), np.empty(0, np.int64))
    cells, tried = count_cells(form, sample), 0
    while room > 1:
        room /= 4
        chosen = cells.counts > max(1, room)
        if chosen.sum() > tried:
            tried = chosen.sum()
            yield find_crowds(form, sample, cells, chosen)


def _cut_around(form: RowFormat, crowds: Crowds, sample: Floats, room: float) -> tuple[Tiling | None, float]:
    """Also how many sample rows all the tiles get together."""
    crowd_of_row = crowds.locate(form, sample)
    regions = _split(form.places(sample[crowd_of_row == LOOSE]), 2 * form.reach(), room)
    if regions is None:
        return None, math.inf
    low, high, sizes = (np.array(column) for column in zip(*regions, strict=True))
    hosts = np.bincount(crowd_of_row[crowd_of_row != LOOSE], minlength=len(crowds.colors))
    guests = np.bincount(crowds.guests(form, sample, crowd_of_row)[0], minlength=len(crowds.colors))
    host_shares, guest_shares = (rows // math.ceil(room / 2) + 1 for rows in (hosts, guests))
    firsts = np.r_[0, np.cumsum(host_shares * guest_shares)]
    copies = sizes.sum() + hosts @ guest_shares + guests @ host_shares
    if firsts[-1] + len(low) > _MOST_TILES or copies > _MOST_COPIES * len(sample):
        return None, math.inf
    return Tiling(form, low, high, crowds, guest_shares, firsts), float(copies)


def _split(places: Floats, halo: Floats, room: float) -> list[tuple[Floats, Floats, int]] | None:
    """Halve until every region holds, with its halo, no more than `room` places. None if halos prevent that."""
    regions, copies = [], len(places)
    pending = [(np.full(len(halo), -np.inf), np.full(len(halo), np.inf), places)]
    while pending:
        runtime.checkpoint()
        low, high, held = pending.pop()
        if len(held) <= room:
            regions.append((low, high, len(held)))
            continue
        plane = _best_plane(held, halo, math.ceil(len(held) / room))
        if plane is None or copies > _MOST_COPIES * len(places):
            return None
        axis, start = plane
        left_high, right_low = high.copy(), low.copy()
        left_high[axis], right_low[axis] = np.nextafter(start, -np.inf), start
        left, right = held[held[:, axis] < start + halo[axis]], held[held[:, axis] >= start - halo[axis]]
        pending += [(right_low, high, right), (low, left_high, left)]
        copies += len(left) + len(right) - len(held)
    return regions


def _best_plane(held: Floats, halo: Floats, tiles: int) -> tuple[int, float] | None:
    """An axis, and the value at which the right side starts: about even, with the fewest places on both sides."""
    best, least_cost = None, math.inf
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        widths = np.nan_to_num(np.ptp(held, axis=0) / halo)
    for axis in np.argsort(-widths)[:_AXES_TRIED].tolist():
        ordered = np.sort(held[:, axis])
        wanted = len(held) * (tiles // 2) // tiles
        # Where many places tie at the middle, the plane may have to pass beside them.
        beyond = np.searchsorted(ordered, ordered[wanted] + halo[axis], "right")
        before = np.searchsorted(ordered, ordered[wanted] - halo[axis]) - 1
        for start in ordered[[wanted, min(beyond, len(held) - 1), max(before, 0)]].tolist():
            left = np.searchsorted(ordered, start + halo[axis])
            right = len(held) - np.searchsorted(ordered, start - halo[axis])
            cost = left + right + abs(left - right + len(held) - 2 * wanted) / 8
            if max(left, right) < len(held) and cost < least_cost:
                best, least_cost = (axis, start), float(cost)
    return best


def route(cut: Tiling, rows: Floats) -> tuple[Ints, Floats]:
    """For a block of rows: tiles, and beside each a row that it needs."""
    if not cut.first_region:
        return route_to_regions(cut, rows)
    crowd_of_row = cut.crowds.locate(cut.form, rows)
    host_shares, guest_shares = np.diff(cut.firsts) // cut.guest_shares, cut.guest_shares
    # The sample has the rows whose highest bits are least. Shares go by the lowest bits, so the two are unrelated.
    lots = _scramble(rows[:, 0])

    hosts = np.flatnonzero(crowd_of_row != LOOSE)
    crowds = crowd_of_row[hosts]
    firsts = cut.firsts[crowds] + lots[hosts] % host_shares[crowds] * guest_shares[crowds]
    as_hosts = _copies(hosts, firsts, guest_shares[crowds], np.ones_like(hosts))

    crowds, guests = cut.crowds.guests(cut.form, rows, crowd_of_row)
    firsts = cut.firsts[crowds] + lots[guests] % guest_shares[crowds]
    need = int(host_shares[crowds].sum()) * bytes_per_row(cut.form)
    runtime.require_memory(need, "comparing rows with the crowded places beside them", "use a smaller eps")
    as_guests = _copies(guests, firsts, host_shares[crowds], guest_shares[crowds])

    loose = np.flatnonzero(crowd_of_row == LOOSE)
    regions, held = _halos(cut).pairs(rows.take(loose, axis=0))
    sent: Ints = np.hstack([as_hosts, as_guests, (cut.first_region + regions, loose[held])])
    return sent[0], rows.take(sent[1], axis=0)


def route_to_regions(cut: Tiling, rows: Floats) -> tuple[Ints, Floats]:
    regions, held = _halos(cut).pairs(rows)
    return cut.first_region + regions, rows.take(held, axis=0)


def _halos(cut: Tiling) -> Boxes:
    return Boxes.of(cut.low, cut.high).widened(2 * cut.form.reach())


def _copies(rows: Ints, firsts: Ints, counts: Ints, steps: Ints) -> tuple[Ints, Ints]:
    """(tile, row), with each row in `counts` tiles that are `steps` apart."""
    copy = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    return firsts.repeat(counts) + copy * steps.repeat(counts), rows.repeat(counts)
