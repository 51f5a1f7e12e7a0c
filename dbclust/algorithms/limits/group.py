"""One group under its limits. Rows come in value order."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers.nearest import distances_to, nearest_labels
from dbclust.algorithms.distances.means import means_of, onto_sphere
from dbclust.algorithms.distances.metrics import on_sphere, reduced_radius
from dbclust.algorithms.kmeans.method import fit_kmeans
from dbclust.algorithms.limits.cover import cover, pull
from dbclust.algorithms.limits.evening import sizes_by_label
from dbclust.algorithms.limits.request import KMeansOptions, Limits, SizeLimits, figure
from dbclust.algorithms.limits.sizes import apportion, sized_labels
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import Centers, bounds_of, subset
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.algorithms.primitives.sums import sum_by_label
from dbclust.runtime.errors import DataError

_PULLS = 20  # of ten sweeps each
_CENTERING_ROUNDS = 5
_TRIED_COUNTS = 4


class Placed(NamedTuple):
    centers: Floats
    labels: Ints


def fit_group(points: Points, k: int | None, limits: Limits, search: KMeansOptions) -> Placed:
    """No cluster is empty."""
    if limits.max_radius is None:
        return _by_sizes(points, k, limits, search)
    # A chord's limit has an allowance for rounding, which would let a distance come out just over the radius.
    radius = limits.max_radius * (1 - 1e-9) if on_sphere(points.metric) else limits.max_radius
    limit = min(reduced_radius(points.metric, radius), 1e300)
    if limits.bound_sizes:
        return _by_both(points, k, limits, limit, search)
    distinct = distinct_points(points)
    centers, labels = _by_radius(distinct.points, k, limits, limit, search)
    return Placed(centers, labels[distinct.of_row])


def _nearest(points: Points, centers: Floats) -> Placed:
    return _filled(centers, nearest_labels(points, Centers.of(centers)).astype(np.int64))


def _filled(centers: Floats, labels: Ints) -> Placed:
    is_filled = np.bincount(labels, minlength=len(centers)) > 0
    return Placed(centers[is_filled], (np.cumsum(is_filled) - 1)[labels])


def _means(points: Points, placed: Placed) -> Floats:
    sums = sum_by_label(points.values, points.weights, placed.labels.astype(np.int32), len(placed.centers))
    return means_of(sums, points.metric, placed.centers)


def _squares(points: Points, placed: Placed) -> Floats:
    return distances_to(points, Centers.of(placed.centers), placed.labels.astype(np.int32), reduced=True)


def _by_sizes(points: Points, k: int | None, limits: Limits, search: KMeansOptions) -> Placed:
    """Rows without weight join their nearest centre."""
    heavy, rows = subset(points, points.weights > 0)
    labels = sized_labels(heavy, SizeLimits.of(heavy.weights, limits), k, search)
    members = np.zeros(labels.max() + 1, np.int64)
    np.maximum.at(members, labels, np.arange(len(labels)))
    placed = _filled(heavy.values[members], labels)
    centers = _means(heavy, placed)
    if heavy is points:
        return Placed(centers, placed.labels)
    labels = nearest_labels(points, Centers.of(centers)).astype(np.int64)
    labels[rows] = placed.labels
    stack_of = distinct_points(points).of_row
    heaviest = np.searchsorted(stack_of, stack_of, "right") - 1  # of its equals
    return Placed(centers, np.where(points.weights > 0, labels, labels[heaviest]))


def _by_radius(points: Points, k: int | None, limits: Limits, limit: float, search: KMeansOptions) -> Placed:
    plain = fit_kmeans(points, k or 1, *search)
    placed = Placed(plain.centers.values.copy(), plain.labels.astype(np.int64))
    if _squares(points, placed).max() <= limit:
        return placed
    centers = placed.centers if _pulled_in(points, placed, limit, may_switch=True) else cover(points, limit)
    if k and len(centers) > k:
        raise _too_few(k, len(centers), limits)
    placed = _nearest(points, centers)
    for _ in range(_CENTERING_ROUNDS):
        placed = _nearest(points, _toward_means(points, _with_more(points, placed, k or 0), limit))
    return _with_more(points, placed, k or 0)


def _too_few(k: int, found: int, limits: Limits) -> DataError:
    return DataError(
        f"found no way to keep every row within {figure(limits.max_radius or 0)} of {k:,} centres. The fewest that "
        f"it found are {found:,}. Raise k to that or leave it out, or raise max_radius."
    )


def _with_more(points: Points, placed: Placed, k: int) -> Placed:
    """The farthest rows become centres, until there are k."""
    while len(placed.centers) < k and (squares := _squares(points, placed)).any():
        count, farthest = len(placed.centers), np.argsort(-squares, kind="stable")
        rows = farthest[np.sort(np.unique(placed.labels[farthest], return_index=True)[1])[: k - count]]
        placed = _nearest(points, np.vstack([placed.centers, points.values[rows[squares[rows] > 0]]]))
        if len(placed.centers) <= count:
            break
    return placed


def _pulled_in(points: Points, placed: Placed, limit: float, may_switch: bool) -> bool:
    """Moves the centres in place."""
    for _ in range(_PULLS):
        runtime.checkpoint()
        if pull(points.values, *placed, limit, on_sphere(points.metric), may_switch, 10):
            return True
        if _squares(points, placed).max() > 9 * limit:
            break
    return False


def _toward_means(points: Points, placed: Placed, limit: float) -> Floats:
    """Each centre goes as far towards its mean as leaves all its rows in reach, to a sixteenth of the way."""
    centers, means = placed.centers.copy(), _means(points, placed)
    shares, is_open = np.zeros(len(centers)), np.ones(len(centers), np.bool_)
    for step in 0.5 ** np.arange(5):
        between = placed.centers + (shares + step)[:, None] * (means - placed.centers)
        tried = means if step == 1 else onto_sphere(points.metric, between)
        fits = is_open.copy()
        fits[placed.labels[_squares(points, Placed(tried, placed.labels)) > limit]] = False
        centers[fits], shares[fits] = tried[fits], shares[fits] + step
        is_open &= shares < 1
    return centers


def _by_both(points: Points, k: int | None, limits: Limits, limit: float, search: KMeansOptions) -> Placed:
    """Clusters of the right sizes, if their centres can reach all their rows; or else a cover's, divided."""

    def sized(count: int) -> Placed | None:
        placed = _by_sizes(points, count, limits, search)
        is_near = _pulled_in(points, placed, limit, may_switch=False)
        return Placed(_toward_means(points, placed, limit), placed.labels) if is_near else None

    if k and (placed := sized(k)):
        return placed
    sizes, radius_alone = SizeLimits.of(points.weights, limits), Limits(max_radius=limits.max_radius)
    fewest, search = sizes.fewest_clusters(), search._replace(init="k-means++")
    sizes.check(k or fewest)
    covered = fit_group(points, None, radius_alone, search)
    divided = _divided(points, covered, sizes, k, search)
    most = int(sizes.amounts.sum()) // max(sizes.window.low, 1)
    counts = np.linspace(max(fewest, len(covered.centers)), len(divided.centers), _TRIED_COUNTS).astype(int)
    found = sizes_by_label(divided.labels, sizes.amounts, len(divided.centers))
    is_valid = (not limits.min_size or found.min() >= sizes.window.low) and (
        not limits.balanced or np.ptp(found) <= 1
    )
    for count in [] if k else np.unique(counts[counts <= most]).tolist():
        if is_valid and count >= len(found):
            break
        with suppress(DataError):  # whole rows may not fit this count
            if placed := sized(count):
                return placed
    if k and len(found) > k:
        raise _too_few(k, len(found), limits)
    if not is_valid:
        raise DataError(
            f"found no way to meet the limits on sizes with every row within {figure(limits.max_radius or 0)} of its "
            f"centre. The nearest has {len(found):,} clusters, of sizes from {figure(found.min() * sizes.unit)} to "
            f"{figure(found.max() * sizes.unit)}. Raise max_radius, or leave out min_size and balanced."
        )
    return Placed(_toward_means(points, divided, limit), divided.labels)


def _divided(
    points: Points, covered: Placed, sizes: SizeLimits, k: int | None, search: KMeansOptions
) -> Placed:
    """Each cluster in parts that keep to max_size and share its centre: k in all, if that is enough."""
    loads = sizes_by_label(covered.labels, sizes.amounts, len(covered.centers))
    counts, cap = apportion(loads, k or 0), Limits(max_size=sizes.limits.max_size)
    members = np.split(
        np.argsort(covered.labels, kind="stable"), bounds_of(np.bincount(covered.labels))[1:-1]
    )
    labels, parts = np.zeros(len(covered.labels), np.int64), np.ones(len(loads), np.int64)
    for cluster in np.flatnonzero((loads > sizes.window.high) | (counts > 1)).tolist():
        rows = members[cluster]
        own = Points.of(points.values[rows], points.weights[rows], points.metric)
        placed = _by_sizes(own, None, cap, search)
        if len(placed.centers) < counts[cluster]:
            placed = _by_sizes(own, int(counts[cluster]), cap, search)
        labels[rows], parts[cluster] = placed.labels, len(placed.centers)
    return Placed(covered.centers.repeat(parts, axis=0), bounds_of(parts)[covered.labels] + labels)
