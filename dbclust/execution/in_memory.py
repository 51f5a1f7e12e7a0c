"""Running a method on a source's rows, on any engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.primitives.cluster_lists import in_number_order
from dbclust.algorithms.primitives.gathering import take_rows
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.execution.previous import Highest, with_old_numbers, without_previous
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, FeatureSpace, prepare
from dbclust.features.overwriting import distinct_in_place
from dbclust.features.resolution import check_resolution
from dbclust.features.rows import SourceRows
from dbclust.functions.calls import Call
from dbclust.functions.declarations import INDEX, NOISE_ROLE, Method, load
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# A larger group keeps all threads busy by itself, and may need the whole memory budget.
_SMALL_GROUP = 2_000
_BATCH_ROWS = 1 << 16


class InUserUnits(ABC):
    """An option's value that the method can use only once it has been moved as the rows were."""

    @abstractmethod
    def embedded(self, space: FeatureSpace) -> Any: ...


def label_rows(request: Request, rows: SourceRows) -> dict[str, NDArray[Any]]:
    """`cluster` and the method's columns for every source row. NULL is masked, or NaN. `rows` are used up."""
    dataset = prepare(request.call, request.selection, rows, overwrite=True)
    return label_dataset(request.call, dataset, rows.auxiliaries.get("previous"))


def label_dataset(
    call: Call, dataset: Dataset, previous: Floats | None, elsewhere: Highest | None = None
) -> dict[str, NDArray[Any]]:
    """For `previous` and `elsewhere`, see `with_old_numbers`."""
    if previous is None:
        return spread(call, dataset, cluster(call, dataset))
    found = cluster(call, replace(dataset, auxiliaries=without_previous(dataset.auxiliaries)))
    return spread(call, dataset, with_old_numbers(call, dataset, found, previous, elsewhere))


def cluster(call: Call, dataset: Dataset) -> Clustering:
    """The call's method on every group, with final numbers."""
    found = _clusters_and_noise(call, dataset)
    if call.options.get("noise") != "nearest":
        return found
    from dbclust.algorithms.neighbors.noise import join_nearest  # other calls need not load its kernels

    return with_noise_joined(found, join_nearest(dataset.points, found.labels))


def with_noise_joined(found: Clustering, labels: Labels) -> Clustering:
    """Under the new `labels`, a role still tells which rows were noise."""
    roles = {"role": np.where(found.labels == NOISE, np.int8(NOISE_ROLE.choices.index("noise")), np.int8(0))}
    return Clustering(labels, {**roles, **found.columns}, numbered=True)


def _clusters_and_noise(call: Call, dataset: Dataset) -> Clustering:
    method, points = call.function, dataset.points
    assert isinstance(method, Method)
    if not dataset.group_count:
        return Clustering(
            np.empty(0, np.int32), {o.name: np.empty((0, 1) if o.longest else 0) for o in method.outputs}
        )
    if call.leaves_k_to_choose:
        chosen: Clustering = load("dbclust.choosing.best_k:cluster_with_suggested_k")(call, dataset)
        return chosen
    check_resolution(call, dataset)
    block = dataset.as_block()
    members = block.tie_breakers()
    options = method_options(call, dataset)
    options.pop("noise", None)
    if method.takes_block:
        return _numbered(load(method.run)(block, **options), points, members)
    cuts = _cut_into_parts(points.bounds, method.grouped)
    if len(cuts) == 2:
        return _numbered(_run(method, points, options, dataset.is_private), points, members)
    per_group = {name for name, kind in call.kinds.items() if kind.in_feature_space}
    per_point = {name for name, value in options.items() if isinstance(value, np.ndarray)} - per_group
    found: list[Any] = [None] * (len(cuts) - 1)

    with runtime.stage("groups", len(points.values)) as advance:

        def run_part(part: int) -> None:
            first, last = cuts[part : part + 2]
            rows, bounds = slice(points.bounds[first], points.bounds[last]), points.bounds[first : last + 1]
            own = Points(points.values[rows], points.weights[rows], points.metric, bounds - rows.start)
            sliced = {name: options[name][rows] for name in per_point}
            sliced |= {name: options[name][first:last] for name in per_group}
            found[part] = _numbered(
                _run(method, own, options | sliced, dataset.is_private), own, members[rows]
            )
            advance(len(own.values))

        is_large = np.maximum.reduceat(np.diff(points.bounds), cuts[:-1]) > _SMALL_GROUP
        for part in np.flatnonzero(is_large).tolist():
            run_part(part)
        runtime.run_each(run_part, np.flatnonzero(~is_large).tolist())

    columns = {name: np.concatenate([part.columns[name] for part in found]) for name in found[0].columns}
    return Clustering(np.concatenate([part.labels for part in found]), columns, numbered=True)


def _cut_into_parts(bounds: Ints, grouped: bool) -> Ints:
    """The group at which each run of the method begins, and the count of groups.

    Small groups go in batches that stay in the processor's cache, and side by side, so that no step is serial.
    """
    if not grouped:
        return np.arange(len(bounds))
    if np.diff(bounds).max() > _SMALL_GROUP:
        return np.array([0, len(bounds) - 1])
    return np.append(np.flatnonzero(np.diff(bounds[:-1] // _BATCH_ROWS, prepend=-1)), len(bounds) - 1)


def _run(method: Method, points: Points, options: Mapping[str, Any], in_place: bool) -> Clustering:
    run: Callable[..., Clustering] = load(method.run)
    if not method.distinct:
        return run(points, **options)
    with distinct_in_place(points) if in_place else nullcontext(distinct_points(points)) as distinct:
        found = run(distinct.points, **options)
    columns = {name: take_rows(column, distinct.of_row) for name, column in found.columns.items()}
    return Clustering(take_rows(found.labels, distinct.of_row), columns, found.numbered)


def _numbered(found: Clustering, points: Points, members: Floats) -> Clustering:
    if found.numbered:
        return found
    labels = number_by_size(found.labels.astype(np.int32, copy=False), members, points.weights, points.bounds)
    columns = in_number_order(found.columns, found.labels, labels, points.bounds, points.bounds)
    return Clustering(labels, columns, numbered=True)


def method_options(call: Call, dataset: Dataset) -> dict[str, Any]:
    """The method's own options, with columns' values for their names."""
    return own_options(call, dataset.space) | dict(dataset.auxiliaries)


def own_options(call: Call, space: FeatureSpace) -> dict[str, Any]:
    """With points moved to where the rows are."""
    if call.function.prepares:
        return {"call": call, "encoding": space.encoding}
    names = (option.name for option in call.function.options)
    options = {name: call[name] for name in names if name != INDEX.name}
    for name, value in options.items():
        if isinstance(value, InUserUnits):
            options[name] = value.embedded(space)
        elif name in call.kinds and call.kinds[name].in_feature_space:
            options[name] = _embed_given_points(name, value, space)
    if call.function.takes_categories:
        options["categories"] = space.encoding.category_counts()
    return options


def _embed_given_points(option: str, given: Any, space: FeatureSpace) -> Floats:
    """(groups, points, dimensions)."""
    names, pipeline, groups = space.encoding.feature_names(), space.pipeline, len(space.codes)
    for point in given:
        if len(point) != len(names):
            raise ArgumentError(
                f"{option} has a point with {len(point)} values, but there are {len(names)} features: "
                f"{show(names[:12])}. Give each point one value for each."
            )
    values = np.tile(np.array(given, np.float64), (groups, 1))
    if pipeline.metric.on_globe and np.abs(values[:, 0]).max() > 90:
        raise ArgumentError(f"{option} has a latitude outside ±90. Give each point as [latitude, longitude].")
    embedded = pipeline.embed(values, pipeline.groups_of(np.arange(groups + 1) * len(given)))
    if not np.isfinite(embedded).all():
        raise ArgumentError(f"{option} has a zero vector, which has no direction. Give another point.")
    return embedded.reshape(groups, len(given), -1)


def spread(call: Call, dataset: Dataset, found: Clustering) -> dict[str, NDArray[Any]]:
    """From a value for each point to one for each source row."""
    columns = {"cluster": found.labels, **found.columns}
    if dataset.positions is None:
        return columns
    is_whole = len(dataset.positions) == dataset.source_count
    left_out = np.full(dataset.source_count, not is_whole)
    if not is_whole:
        left_out[dataset.positions] = False

    def place(column: NDArray[Any]) -> NDArray[Any]:
        placed = np.zeros((dataset.source_count, *column.shape[1:]), column.dtype)
        placed[dataset.positions] = column
        return np.ma.masked_array(placed, np.broadcast_to(left_out, placed.T.shape).T.copy())

    columns = dict(zip(columns, runtime.run_each(place, list(columns.values())), strict=True))
    for name, value in noise_columns(call).items():
        columns[name][dataset.weightless] = value
    return columns


def noise_columns(call: Call) -> dict[str, int]:
    """What is not NULL for the rows of a group without weight."""
    roles = {o.name: o.choices.index("noise") for o in call.function.outputs if "noise" in o.choices}
    return {"cluster": NOISE, **roles}
