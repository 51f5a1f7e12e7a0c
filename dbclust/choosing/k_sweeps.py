"""A method's labels for each k in a range. Where one run can give them all, it does."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from dbclust import runtime
from dbclust.algorithms.hierarchy.clusters import default_linkage, linkage_edges, with_weight
from dbclust.algorithms.mst.method import mst_partitions
from dbclust.algorithms.ordered.partition import partitions_up_to
from dbclust.algorithms.peaks.method import peak_partitions
from dbclust.algorithms.primitives.merge_tree import components
from dbclust.algorithms.primitives.points import Labels, Points
from dbclust.algorithms.primitives.sorting import distinct_points
from dbclust.execution.in_memory import cluster
from dbclust.features.dataset import Dataset
from dbclust.features.schema import Schema
from dbclust.functions.calls import Call


def is_sequence(call: Call, dataset: Dataset) -> bool:
    """Whether the rows are cut along an order, other than one feature along itself into its natural breaks."""
    order, features = call.options.get("order_by"), tuple(dataset.encoding.spans)
    return order is not None and features != (Schema(features).get(order),)


def labels_for_each(own: Call, dataset: Dataset, ks: Sequence[int]) -> Iterable[Labels]:
    """The partitions that a method's call gives with each of the rising `ks`, though the numbers may differ."""
    method, points = own.function, dataset.points

    def cut_tree(group: int) -> Iterator[Labels]:
        return _cuts(
            points.group(group),
            own.options.get("linkage", method.name) or default_linkage(points.metric, ks[-1]),
            ks,
        )

    def cut_sequence(group: int) -> list[Labels]:
        keys = dataset.auxiliaries["order_by"][points.bounds[group] : points.bounds[group + 1]]
        partitions = partitions_up_to(points.group(group), ks[-1], keys, own["min_size"])
        return [partitions[min(k, len(partitions)) - 1] for k in ks]

    if method.name in ("agnes", "diana"):
        return _all_groups(points, ks, cut_tree)
    if method.name in ("density_peaks", "mst_clusters"):
        distinct = distinct_points(points)
        if method.name == "mst_clusters":
            partitions = mst_partitions(distinct.points, ks, own["min_pts"], own["min_size"])
        else:
            partitions = peak_partitions(distinct.points, ks, own["dc"], own["neighbor_share"], own["kernel"])
        return (labels[distinct.of_row] for labels in partitions)
    if is_sequence(own, dataset):
        return _all_groups(points, ks, cut_sequence)
    return (cluster(own.with_options(k=k), dataset).labels for k in ks)


def _all_groups(
    points: Points, ks: Sequence[int], partitions: Callable[[int], Iterable[Labels]]
) -> list[Labels]:
    work = f"labelling {len(points.values):,} rows {len(ks)} times"
    runtime.require_memory(8 * len(ks) * len(points.values), work, "bring k_min and k_max closer")
    table = [np.empty(len(points.values), np.int32) for _ in ks]
    for group in range(len(points.bounds) - 1):
        runtime.checkpoint()
        for whole, labels in zip(table, partitions(group), strict=True):
            whole[points.bounds[group] : points.bounds[group + 1]] = labels
    return table


def _cuts(points: Points, linkage: str, ks: Sequence[int]) -> Iterator[Labels]:
    distinct = distinct_points(points)
    weighted, stand_in = with_weight(distinct.points)
    leaves = distinct.of_row if stand_in is None else stand_in[distinct.of_row]
    edges, count = linkage_edges(weighted, linkage, ks[-1]), len(weighted.values)
    for k in ks:
        runtime.checkpoint()
        yield components(edges.take(slice(max(0, count - k))), count)[leaves]
