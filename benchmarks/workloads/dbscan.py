"""DBSCAN beside the `dbscan` package, R's `dbscan` and scikit-learn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.outside import run_r
from benchmarks.workload import Options, Peer, Workload, by_group
from dbclust.algorithms.distances.metrics import EARTH_RADIUS

CHECKED_ROWS = 300


def dbscan_package(options: Options) -> Peer:
    def fit(values: Matrix) -> Any:
        from dbscan import DBSCAN

        values, eps = as_euclidean(values, options)
        return DBSCAN(values, eps, options["min_pts"])[0]

    return Peer("dbscan", fit)


def scikit_learn(options: Options) -> Peer:
    def fit(values: Matrix) -> Any:
        from sklearn.cluster import DBSCAN

        jobs = -1 if len(values) > 10_000 else None  # its threads cost more than they save on fewer rows
        return DBSCAN(options["eps"], min_samples=options["min_pts"], n_jobs=jobs).fit_predict(values)

    return Peer("scikit-learn", fit)


def r_dbscan(options: Options) -> Peer:
    labels = f"dbscan::dbscan(x, {options['eps']!r}, {options['min_pts']})$cluster - 1"
    return Peer("R dbscan", lambda values: run_r("dbscan", labels, values))


def as_euclidean(values: Matrix, options: Options) -> tuple[Matrix, float]:
    """Under haversine, unit vectors and the chord of `eps`."""
    if options.get("metric") != "haversine":
        return values, options["eps"]
    return data.unit_vectors(values), 2 * np.sin(options["eps"] / EARTH_RADIUS / 2)


def check(ours: pa.Table, options: Options, peer_labels: Any) -> str:
    """A sample of rows against the definition, and all rows against the peer, which may itself be wrong."""
    from scipy.spatial import KDTree
    from sklearn.metrics import adjusted_rand_score

    values, eps = as_euclidean(data.matrix(ours), options)
    labels, roles = ours["cluster"].to_numpy(), ours["cluster_role"].to_numpy()
    core, part = roles == "core", 0
    if "partition_by" in options:
        part = ours["part"].to_numpy()
        values[:, ours.column_names.index("part")] *= 2 * eps
    sample = np.random.default_rng(0).integers(0, len(values), CHECKED_ROWS)
    tree = KDTree(values, balanced_tree=False)
    for row in sample:
        near = np.array(tree.query_ball_point(values[row], eps))
        assert core[row] == (len(near) >= options["min_pts"])
        near = near[core[near]]
        if core[row]:
            assert (labels[near] == labels[row]).all()
        elif len(near):
            distances = np.linalg.norm(values[near] - values[row], axis=1)
            assert roles[row] == "border" and labels[row] in labels[near[distances == distances.min()]]
        else:
            assert roles[row] == "noise" and labels[row] == -1
    offset = part * len(labels)
    note = f"{len(np.unique((labels + offset)[core])):,} clusters, {np.mean(labels < 0):.0%} noise"
    if peer_labels is None:
        return note
    agreement = adjusted_rand_score((labels + offset)[core], (np.asarray(peer_labels) + offset)[core])
    return f"{note}, ARI {agreement:.4f} with the peer on core rows"


def workload(
    name: str,
    rows: int,
    dimensions: int,
    neighbors: int,
    peers: Sequence[Callable[[Options], Peer]],
    target: float,
) -> Workload:
    return Workload(
        name=name,
        function="dbscan",
        rows=rows,
        dimensions=dimensions,
        arguments=lambda table: {
            "eps": data.eps_for_neighbors(data.matrix(table), neighbors),
            "min_pts": 5,
            "columns": table.column_names,
        },
        peers=lambda options: [peer(options) for peer in peers],
        check=check,
        target=target,
    )


WORKLOADS = [
    workload("dbscan-2d", 1_000_000, 2, 30, [dbscan_package], 5),
    workload("dbscan-3d", 1_000_000, 3, 30, [dbscan_package], 5),
    workload("dbscan-dense-2d", 1_000_000, 2, 1000, [dbscan_package], 4),
    workload("dbscan-dense-3d", 1_000_000, 3, 1000, [dbscan_package], 4),
    Workload(
        name="dbscan-towns",
        function="dbscan",
        rows=234_908,
        dimensions=2,
        only="places",
        arguments=lambda _: {"eps": 16_000, "min_pts": 5, "metric": "haversine", "columns": ["x0", "x1"]},
        peers=lambda options: [dbscan_package(options)],
        check=check,
        target=3,
    ),
    workload("dbscan-8d", 200_000, 8, 30, [r_dbscan, scikit_learn], 10),
    workload("dbscan-64d", 50_000, 64, 30, [scikit_learn], 3),
    Workload(
        name="dbscan-groups",
        function="dbscan",
        rows=10_000 * data.GROUP_ROWS,
        dimensions=2,
        table=data.in_groups,
        arguments=lambda _: {"eps": 5.0, "min_pts": 5, "partition_by": "part", "columns": ["x0", "x1"]},
        peers=lambda options: [by_group("scikit-learn", scikit_learn(options).fit)],
        check=check,
        target=30,
    ),
    workload("dbscan-small", 1_000, 2, 30, [scikit_learn], 1),
]
