"""DBSCAN (Ester, Kriegel, Sander and Xu 1996), and ST-DBSCAN's limit in time (Birant and Kut 2007).

A point is core if its neighbours, itself included, weigh `min_pts`. Core points that are neighbours share a
cluster. Any other point joins its nearest core neighbour, or is noise. No list of neighbours is kept, so memory
is linear in the rows whatever `eps` is.
"""

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.neighbors.interface import RadiusSearch, Reach
from dbclust.algorithms.neighbors.reach import with_reach
from dbclust.algorithms.neighbors.search import batches, radius_search
from dbclust.algorithms.neighbors.union_find import find, number_roots, singletons
from dbclust.algorithms.primitives.atomics import atomic_load
from dbclust.algorithms.primitives.copies import merge_copies
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import NOISE, Clustering, Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import subset
from dbclust.algorithms.primitives.sorting import distinct_points

Roles = NDArray[np.int8]

CORE_ROLE, BORDER_ROLE, NOISE_ROLE = range(3)

_LEAST_NEIGHBORS = 32  # that an approximate search lists for a row


def run(
    points: Points,
    eps: float | str,
    min_pts: int,
    time: Floats | None = None,
    max_gap: float | None = None,
    search: str = "exact",
) -> Clustering:
    """With `time`, the search is always exact."""
    if isinstance(eps, str):
        return _run_with_suggested_eps(points, min_pts, time, max_gap, search)
    points, reach = with_reach(points, eps, time, max_gap)
    labels, roles = np.empty(len(points.values), np.int32), np.empty(len(points.values), np.int8)
    is_approximate = search == "approximate" and time is None
    for rows, batch in batches(points):
        _label(batch, reach, min_pts, labels[rows], roles[rows], is_approximate)
    return Clustering(labels, {"role": roles})


def _run_with_suggested_eps(
    points: Points, min_pts: int, time: Floats | None, max_gap: float | None, search: str
) -> Clustering:
    from dbclust.algorithms.dbscan.k_distances import suggest_eps  # other calls need not load its kernels

    labels, roles = np.empty(len(points.values), np.int32), np.empty(len(points.values), np.int8)
    with runtime.stage("groups", len(labels)) as advance:
        for group, eps in enumerate(suggest_eps(points, min_pts).tolist()):
            rows = slice(points.bounds[group], points.bounds[group + 1])
            own_time = None if time is None else time[rows]
            found = run(points.group(group), eps, min_pts, own_time, max_gap, search=search)
            labels[rows], roles[rows] = found.labels, found.columns["role"]
            advance(len(found.labels))
    return Clustering(labels, {"role": roles})


def _label(
    points: Points,
    reach: Reach,
    min_pts: int,
    labels: Labels,
    roles: Roles,
    is_approximate: bool,
) -> None:
    if not points.weights.all():
        return _label_with_weightless(points, reach, min_pts, labels, roles, is_approximate)
    if is_approximate and _label_approximately(points, reach, min_pts, labels, roles):
        return None
    if merged := merge_copies(points):
        count = len(merged.points.values)
        own_labels, own_roles = np.empty(count, np.int32), np.empty(count, np.int8)
        label_by_search(merged.points, radius_search(merged.points, reach), min_pts, own_labels, own_roles)
        labels[:], roles[:] = merged.by_row(own_labels), merged.by_row(own_roles)
    else:
        label_by_search(points, radius_search(points, reach), min_pts, labels, roles)


def _label_approximately(points: Points, reach: Reach, min_pts: int, labels: Labels, roles: Roles) -> bool:
    """Returns whether it did, which it does not where an exact search suits the points better."""
    from dbclust.algorithms.neighbors.by_graph import GraphSearch  # other calls need not load these kernels
    from dbclust.algorithms.neighbors.graph import approximate_graph, may_approximate

    if not may_approximate(points).all():
        return False
    distinct, of_row, _ = distinct_points(points)
    graph = approximate_graph(distinct, _LEAST_NEIGHBORS, min_pts, reach.limit)
    if graph is None:
        return False
    own_labels, own_roles = np.empty(len(distinct.values), np.int32), np.empty(len(distinct.values), np.int8)
    label_by_search(distinct, GraphSearch(distinct, graph, reach.limit), min_pts, own_labels, own_roles)
    labels[:], roles[:] = own_labels[of_row], own_roles[of_row]
    return True


def label_by_search(points: Points, search: RadiusSearch, min_pts: int, labels: Labels, roles: Roles) -> None:
    core, accompanied = search.find_core(points.weights, min_pts)
    parent = search.connect(core)
    nearest = search.attach(parent, accompanied)
    numbers = number_roots(parent, points.bounds)
    roles[:] = CORE_ROLE  # most are, and a scattered write is dear
    arguments = (search.rows, parent, numbers, accompanied, nearest, labels, roles)
    runtime.run_chunks(_write_rows, len(core), *arguments, chunk=1 << 17, name="labelling")


@kernel(_nrt=False)
def _write_rows(
    start: int, stop: int, rows: Ints, parent: Ints, numbers: Labels, accompanied: Flags, nearest: Ints,
    labels: Labels, roles: Roles,
) -> None:  # fmt: skip
    for position in range(start, stop):
        row = np.uint64(rows[position])
        if atomic_load(parent, position) != NOISE:
            labels[row] = numbers[find(parent, position)]
        elif accompanied[position] and nearest[position] != NOISE:
            labels[row], roles[row] = numbers[find(parent, nearest[position])], BORDER_ROLE
        else:
            labels[row], roles[row] = NOISE, NOISE_ROLE


def _label_with_weightless(
    points: Points, reach: Reach, min_pts: int, labels: Labels, roles: Roles, is_approximate: bool
) -> None:
    """Cluster the rows that have weight; the others then join as border points do."""
    weightless = points.weights == 0
    weighted, rows = subset(points, ~weightless)
    own_labels, own_roles = labels[rows], roles[rows]
    _label(weighted, reach, min_pts, own_labels, own_roles, is_approximate)
    labels[rows], roles[rows] = own_labels, own_roles

    is_core = ~weightless & (roles == CORE_ROLE)
    searched, rows = subset(points, is_core | weightless)
    nearest = nearest_core(searched, is_core[rows], reach)[weightless[rows]]
    labels[weightless] = np.where(nearest == NOISE, NOISE, labels[rows[nearest]])
    roles[weightless] = np.where(nearest == NOISE, NOISE_ROLE, BORDER_ROLE)


def nearest_core(points: Points, is_core: Flags, reach: Reach) -> Ints:
    """For each row, the row of its nearest core neighbour, or NOISE.

    Equal rows are searched as one, since here any number of them may tie.
    """
    distinct = distinct_points(points._replace(bounds=np.unique(points.bounds)))
    core_row = np.full(len(distinct.first_row), NOISE)
    core_row[distinct.of_row[is_core]] = np.flatnonzero(is_core)
    search = radius_search(distinct.points, reach)
    by_position = np.append(core_row[search.rows], NOISE)
    wanted = by_position[:-1] == NOISE
    core_row[search.rows[wanted]] = by_position[search.attach(singletons(~wanted), wanted)[wanted]]
    return core_row[distinct.of_row]
