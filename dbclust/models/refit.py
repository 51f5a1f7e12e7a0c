"""k-means from a stored model's centres. Each centre keeps its cluster's number wherever it moves."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers import lloyd, nearest
from dbclust.algorithms.centers import passes as in_blocks
from dbclust.algorithms.centers.center_sets import without_empty
from dbclust.algorithms.centers.lloyd_passes import move_centers
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.kmeans import method as kmeans
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row, places_in_group, select_groups
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, check_scaled
from dbclust.features.encoding import Encoding
from dbclust.features.space import Space
from dbclust.functions.calls import Call
from dbclust.models.center_fits import CenterFit, leaves_of, numbered
from dbclust.models.keys import UNSEEN, GroupFinder
from dbclust.models.loading import Model
from dbclust.models.starts import Starts, request_with
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Passes

_FRESH = "k-means++"


def add_starts(request: Request, model: Model, keys: Sequence[Any], codes: Ints) -> str:
    """The text of the request to run. `keys` are Arrow arrays with the key of each of the source's group `codes`."""
    if model.method == "dbscan":
        raise ArgumentError("the model in init is a DBSCAN model, which has no centres. Give one of k-means.")
    rule, k = model.rule, request.call["k"]
    centers, numbers = leaves_of(rule.points, rule.children), rule.clusters[rule.clusters != NOISE]
    count = int(numbers.max(initial=0)) + 1
    if k != count and not count < k == model.options.get("k"):
        raise ArgumentError(f"the model in init has {count} clusters, but k is {k}. Give k := {count}.")

    known, groups = np.empty((2, 0), np.int64)
    if keys:
        order = np.argsort(codes)
        known, groups = codes[order], GroupFinder(model.groups).find(keys, len(codes))[order]
    columns = zip(model.signature.features, model.categories, model.widths, strict=True)
    features = {name.lower(): categories or width for name, categories, width in columns}
    raw = rule.space.restore(centers.values, per_row(np.arange(len(model.groups)), centers.bounds))
    return request_with(request, Starts(features, bool(keys), raw, numbers, centers.bounds, known, groups))


def label(call: Call, dataset: Dataset) -> Clustering:
    fit, labels = fit_from_model(call, dataset)
    found = nearest.with_distances(dataset.points, fit.nodes, labels)
    numbers = fit.numbers.take(per_row(fit.nodes.bounds[:-1], dataset.points.bounds) + labels)
    return Clustering(numbers, found.columns, numbered=True)


def fit_from_model(call: Call, dataset: Dataset) -> tuple[CenterFit, Labels]:
    """With each row's centre. A group that the model lacks is fitted and numbered as it would be without one."""
    points, k, max_iter, tol = dataset.points, call["k"], call["max_iter"], call["tol"]
    start, numbers = _start(call["init"], k, dataset.encoding, dataset.space, dataset.group_codes())
    is_new = np.diff(start.bounds) == 0
    if is_new.any():
        sample = representatives(select_groups(points, is_new), kmeans.sample_size(k), k, call["seed"])
        fresh = kmeans.first_centers(sample, k, _FRESH, call["n_init"], max_iter, tol, call["seed"])
        places = per_row(start.bounds[:-1][is_new], fresh.bounds)
        sizes = np.diff(start.bounds)
        sizes[is_new] = np.diff(fresh.bounds)
        start = Centers(np.insert(start.values, places, fresh.values, axis=0), bounds_of(sizes))
        numbers = np.insert(numbers, places, UNSEEN)

    moved = lloyd.lloyd(points, start, max_iter, tol)
    centers, labels, sizes = without_empty(points, moved)
    numbers = _kept_numbers(start, numbers, moved.centers.values, moved.weights > 0)
    if is_new.any():
        numbers = np.where(
            numbers == UNSEEN, numbered(centers, None, labels, points, dataset.raw).numbers, numbers
        )
    return CenterFit(centers, None, numbers, sizes), labels


def label_in_passes(group: Group, **options: Any) -> Passes[ByBlock]:
    centers, numbers = yield from fit_in_passes(group, **options)
    return ByBlock(partial(_label_block, centers, numbers), numbered=numbers is not None)


def fit_in_passes(
    group: Group, k: int, init: Starts, **options: Any
) -> Passes[tuple[Centers, Labels | None]]:
    """No numbers for a group that the model lacks."""
    start, numbers = _start(init, k, group.encoding, group.space, np.array([group.code]))
    if not len(numbers):
        return (yield from in_blocks.fit_kmeans(group, k, _FRESH, **options)), None
    state = lloyd.State(start.values, options["max_iter"])
    centers, weights = yield from move_centers(group, state, options["tol"])
    return Centers.of(centers[weights > 0]), _kept_numbers(start, numbers, centers, weights > 0)


def _kept_numbers(start: Centers, numbers: Labels, moved: Floats, is_filled: Flags) -> Labels:
    """Those of the filled centres.

    Where there are too few rows to fill all, the empty ones have taken rows from each other. So there each
    filled centre takes the number that started nearest, the closest pairs first.
    """
    kept = numbers.copy()
    short = np.searchsorted(start.bounds, np.flatnonzero(~is_filled & (numbers != UNSEEN)), "right") - 1
    for group in np.unique(short).tolist():
        runtime.checkpoint()
        first, origins = start.bounds[group], start.group(group)
        filled = first + np.flatnonzero(is_filled[first : first + len(origins)])
        squares = np.array([np.square(origins - moved[center]).sum(axis=1) for center in filled])
        for _ in filled:
            center, origin = divmod(int(squares.argmin()), len(origins))
            kept[filled[center]] = numbers[first + origin]
            squares[center], squares[:, origin] = np.inf, np.inf
    return kept[is_filled]


def _label_block(centers: Centers, numbers: Labels | None, block: Block) -> Clustering:
    found = nearest.label_rows(block.points, centers)
    return found if numbers is None else Clustering(numbers.take(found.labels), found.columns, numbered=True)


def _start(starts: Starts, k: int, encoding: Encoding, space: Space, codes: Ints) -> tuple[Centers, Labels]:
    """For each of these groups k centres and their numbers, or none if the model has none for it.

    Where it has too few, copies of its first take the free numbers, and Lloyd's rounds find them rows.
    """
    groups = starts.groups[np.searchsorted(starts.codes, codes)] if starts.is_grouped else codes * 0
    sizes = np.append(np.diff(starts.bounds), 0)[groups]
    bounds = bounds_of(np.where(sizes > 0, k, 0))
    places = places_in_group(bounds)
    is_own = places < per_row(sizes, bounds)
    centers = per_row(starts.bounds[groups], bounds) + places * is_own
    numbers = starts.numbers[centers]
    is_free = np.ones(len(numbers), np.bool_)
    is_free[(per_row(bounds[:-1], bounds) + numbers)[is_own]] = False
    numbers[~is_own] = places[is_free]
    if not len(numbers):
        width = 3 if space.metric == "haversine" else len(encoding.feature_names())
        return Centers(np.empty((0, width)), bounds), numbers

    values = space.embed(_as_encoded(starts, encoding)[centers], bounds)
    if space.metric == "cosine":
        values[np.isnan(values[:, 0])] = np.eye(1, values.shape[1])  # new scaling left it no direction
    check_scaled(values)
    return Centers(values, bounds), numbers


def _as_encoded(starts: Starts, encoding: Encoding) -> Floats:
    """The centres in the features of the new rows, whose order and categories may differ."""
    firsts = bounds_of([own if isinstance(own, int) else len(own) for own in starts.features.values()])
    first_of, picked = dict(zip(starts.features, firsts.tolist(), strict=False)), []
    for column, span in encoding.spans.items():
        first, own = first_of[column.name.lower()], starts.features[column.name.lower()]
        if not isinstance(own, int):
            places = {category: first + place for place, category in enumerate(own)}
            picked += [places.get(category, -1) for category in encoding.categories[column]]
        elif own == span.stop - span.start:
            picked += range(first, first + own)
        else:
            raise DataError(
                f"{show(column.name)} has {span.stop - span.start} elements, but the model in init was fitted on "
                f"{own}. Fit without init."
            )
    return np.pad(starts.centers, ((0, 0), (0, 1))).take(picked, axis=1)
