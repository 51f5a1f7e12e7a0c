"""A method's labels for each k in a range. Where one run can give them all, it does."""

from collections.abc import Callable, Iterable, Iterator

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
from dbclust.execution.request import Request
from dbclust.features.dataset import Dataset, prepare
from dbclust.features.rows import SourceRows
from dbclust.functions.calls import check_call
from dbclust.functions.reports.choose_k import METHODS, method_arguments


def is_sequence(request: Request) -> bool:
    """Whether the rows are cut along an order, other than one feature along itself into its natural breaks."""
    order = request.selection.auxiliaries.get("order_by")
    return order is not None and request.selection.features != (order.column,)


def labels_for_each(request: Request, rows: SourceRows, dataset: Dataset, ks: range) -> Iterable[Labels]:
    """The partitions that the method itself gives, though the numbers may differ."""
    call, points = request.call, dataset.points
    method = METHODS[call["method"]]
    own = check_call(method, method_arguments(call.options, ks[-1]))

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
    if is_sequence(request):
        return _all_groups(points, ks, cut_sequence)
    if (
        method.takes_categories or method.takes_gaps
    ):  # the scores need these as plain numbers, and it does not
        dataset = prepare(own, request.selection, rows)
    return (cluster(check_call(method, method_arguments(call.options, k)), dataset).labels for k in ks)


def _all_groups(points: Points, ks: range, partitions: Callable[[int], Iterable[Labels]]) -> list[Labels]:
    work = f"labelling {len(points.values):,} rows {len(ks)} times"
    runtime.require_memory(8 * len(ks) * len(points.values), work, "bring k_min and k_max closer")
    table = [np.empty(len(points.values), np.int32) for _ in ks]
    for group in range(len(points.bounds) - 1):
        runtime.checkpoint()
        for whole, labels in zip(table, partitions(group), strict=True):
            whole[points.bounds[group] : points.bounds[group + 1]] = labels
    return table


def _cuts(points: Points, linkage: str, ks: range) -> Iterator[Labels]:
    distinct = distinct_points(points)
    weighted, stand_in = with_weight(distinct.points)
    leaves = distinct.of_row if stand_in is None else stand_in[distinct.of_row]
    edges, count = linkage_edges(weighted, linkage, ks[-1]), len(weighted.values)
    for k in ks:
        runtime.checkpoint()
        yield components(edges.take(slice(max(0, count - k))), count)[leaves]
