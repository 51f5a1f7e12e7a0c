"""What a model keeps of how its own rows lay, had each been new: the baseline that later rows are held against."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.matching.overlaps import Overlaps, merge_overlaps
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import ByGroup, FittedModel
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of, per_row
from dbclust.algorithms.primitives.sums import Sums, merge_sums, sum_by_label
from dbclust.algorithms.scores.members import owners
from dbclust.functions.declarations import MODEL_DISTANCE, OUTLIER_SCORE
from dbclust.models.loading import Model, protocol_of
from dbclust.models.placing import Placer
from dbclust.runtime.passes import Pass, Passes

BASELINE = "baseline"
QUANTILES = (0.5, 0.95)
FARTHEST = np.inf  # where a row without a distance is taken to lie

_CHUNK = 1 << 17
_DROPPED_BITS = np.uint64(45)  # of a distance, which leaves bins under 1% wide
_SIGN = np.uint64(1 << 63)


class Baseline(NamedTuple):
    """By cluster. A model stores these side by side.

    units: the mean weight of its rows, by weight. It has as much evidence as `weights / units` equal rows.
    distances: their mean, or FARTHEST if they have none.
    cuts: (clusters, quantiles): distances at about the QUANTILES. `beyond` has the share past each.
    """

    weights: Floats
    units: Floats
    distances: Floats
    cuts: Floats
    beyond: Floats

    @classmethod
    def of_sizes(cls, sizes: Floats) -> "Baseline":
        """All that a model without a baseline knows. No row is beyond its cuts."""
        far = np.full((len(sizes), len(QUANTILES)), FARTHEST)
        return cls(sizes.copy(), np.ones(len(sizes)), far[:, 0].copy(), far, np.zeros(far.shape))

    @classmethod
    def of(cls, model: Model) -> "Baseline":
        """For each of its `numbers`."""
        table, parts = np.column_stack(cls.of_sizes(model.sizes)), per_row(model.part_of, model.bounds)
        for place, part in enumerate(model.parts):
            if BASELINE in part.state:
                table[parts == place] = part.state[BASELINE].values
        return cls(table[:, 0], table[:, 1], table[:, 2], *np.hsplit(table[:, 3:], 2))

    def levels(self, places: Ints, distances: Floats) -> Ints:
        """How many of their clusters' cuts the rows lie beyond."""
        return np.asarray((_or_farthest(distances)[:, None] > self.cuts[places]).sum(axis=1))


class ClusterFinder:
    """From groups and cluster numbers to places among the `numbers`, of which group g has `bounds[g]:bounds[g + 1]`."""

    def __init__(self, numbers: Labels, bounds: Ints) -> None:
        keys = (owners(bounds) << 32) + numbers
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def __call__(self, groups: Ints, labels: Labels) -> Ints:
        return self._order.take(np.searchsorted(self._keys, (groups << 32) + labels), mode="clip")


def distances_in(found: Clustering) -> Floats:
    """A model that measures no distance has its outlier score stand in."""
    distances = found.columns.get(MODEL_DISTANCE.name, found.columns.get(OUTLIER_SCORE.name))
    return np.full(len(found.labels), np.nan) if distances is None else distances


def with_baseline(placer: Placer) -> Passes[FittedModel]:
    """Passes over the `Block`s that were fitted."""
    clusters = placer.fitted.clusters
    finder, count = ClusterFinder(clusters.numbers, clusters.bounds), len(clusters.numbers)
    bins, sums = yield Pass(partial(_tally, placer, finder, count), _merge, "measuring")
    units, distances, measured = np.nan_to_num(means_of(sums, EUCLIDEAN)).T
    found = Baseline.of_sizes(sums.weights)._replace(units=np.where(units > 0, units, 1.0))
    np.divide(distances, measured, out=found.distances, where=measured > 0)
    _set_cuts(found, bins)
    if protocol_of(placer.method).held_out is None:
        # A row drew its centre toward itself by 1/n, and the search for the best centres gains about twice that again.
        rows = (found.weights / found.units)[:, None]
        with np.errstate(all="ignore"):
            found.cuts[:] = np.where(rows > 2, found.cuts * (rows + 1) / (rows - 2), FARTHEST)
    table = in_number_order(np.column_stack(found), clusters.numbers, clusters.bounds)
    return FittedModel({BASELINE: table, **placer.fitted.state}, clusters)


def in_number_order(table: NDArray[Any], numbers: Labels, bounds: Ints) -> ByGroup:
    return ByGroup(table[np.lexsort((numbers, owners(bounds)))], bounds)


def _tally(placer: Placer, finder: ClusterFinder, count: int, block: Block) -> tuple[Overlaps, Sums]:
    found, weights = placer.held_out(block), block.points.weights
    groups, distances = owners(block.points.bounds), distances_in(found)
    places, columns = np.empty(len(weights), np.int32), np.empty((len(weights), 3))

    def bin_rows(start: int, stop: int) -> Overlaps:
        rows = slice(start, stop)
        places[rows], own = finder(groups[rows], found.labels[rows]), _or_farthest(distances[rows])
        has_distance = own < FARTHEST
        columns[rows, 0], columns[rows, 1], columns[rows, 2] = (
            weights[rows],
            np.where(has_distance, own, 0),
            has_distance,
        )
        return Overlaps.of(places[rows], _bins(own), weights[rows])

    bins = runtime.run_chunks(bin_rows, len(weights), chunk=_CHUNK, name="measuring")
    return merge_overlaps(bins), sum_by_label(columns, weights, places, count)


def _merge(parts: list[tuple[Overlaps, Sums]]) -> tuple[Overlaps, Sums]:
    bins, sums = zip(*parts, strict=True)
    return merge_overlaps(bins), merge_sums(sums)


def _set_cuts(baseline: Baseline, bins: Overlaps) -> None:
    """Each at the top of the bin that holds its quantile."""
    places, tops, weights = Overlaps._make(column[bins.weights > 0] for column in bins)
    bounds = bounds_of(np.bincount(places, minlength=len(baseline.weights)))
    running = np.append(0, np.cumsum(weights))
    within, totals = running[1:] - running[bounds[places]], baseline.weights[places]
    for column, share in enumerate(QUANTILES):
        reached = np.flatnonzero(within >= share * totals)
        first = reached[np.diff(places[reached], prepend=-1) > 0]
        baseline.cuts[places[first], column] = _or_farthest(_top_of(tops[first]))
        baseline.beyond[places[first], column] = 1 - within[first] / totals[first]


def _or_farthest(distances: Floats) -> Floats:
    return np.where(np.isnan(distances), FARTHEST, distances)


def _bins(distances: Floats) -> Ints:
    """The leading bits of floats, turned so that they rise as the floats do."""
    bits = distances.view(np.uint64)
    return (np.where(bits >= _SIGN, ~bits, bits | _SIGN) >> _DROPPED_BITS).view(np.int64)


def _top_of(bins: Ints) -> Floats:
    bits = ((bins.astype(np.uint64) + np.uint64(1)) << _DROPPED_BITS) - np.uint64(1)
    return np.where(bits >= _SIGN, bits ^ _SIGN, ~bits).view(np.float64)
