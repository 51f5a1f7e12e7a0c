"""AGNES, DIANA and ordered clustering."""

from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.outside import run_r
from benchmarks.workload import Options, Peer, Workload


def _single_peers(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from quitefastmst import mst_euclid
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = mst_euclid(values)[1][: len(values) - options["k"]]
        graph = coo_array((np.ones(len(ends), np.int8), tuple(ends.T)), shape=(len(values), len(values)))
        return connected_components(graph, directed=False)[1]

    return [Peer("quitefastmst", fit)]


def _fastcluster(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        import fastcluster
        from scipy.cluster.hierarchy import fcluster

        build = fastcluster.linkage_vector if options["linkage"] == "ward" else fastcluster.linkage
        return fcluster(build(values, options["linkage"]), options["k"], "maxclust")

    return [Peer("fastcluster", fit)]


def _diana_peers(options: Options) -> list[Peer]:
    labels = f"cutree(as.hclust(cluster::diana(x, keep.diss = FALSE, keep.data = FALSE)), {options['k']})"
    return [Peer("R cluster", lambda values: run_r("cluster", labels, values))]


def _ruptures(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from ruptures import KernelCPD

        order = np.argsort(values[:, -1])
        ends = KernelCPD("linear", min_size=1).fit(values[order, :-1]).predict(options["k"] - 1)
        labels = np.empty(len(order), np.int32)
        labels[order] = np.searchsorted(ends, np.arange(len(order)), side="right")
        return labels

    return [Peer("ruptures", fit)]


def _ckmeans(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from ckmeans import breaks

        return np.searchsorted(breaks(values[:, 0], options["k"]), values[:, 0], side="right")

    return [Peer("ckmeans", fit)]


def _check_tree(result: pa.Table, options: Options, peer_labels: Any) -> str | None:
    """Tied distances, as on a lattice, allow several trees. In DIANA a cluster often ties with its own part."""
    from sklearn.metrics import adjusted_rand_score

    labels = result["cluster"].to_numpy()
    assert set(labels) == set(range(options["k"]))
    if peer_labels is None:
        return None
    score, values = adjusted_rand_score(peer_labels, labels), data.matrix(result)
    is_rounded = all(len(np.unique(column)) < len(column) / 2 for column in values.T)
    least = 1 if "linkage" in options else 0.95
    assert score >= least or is_rounded, f"ARI {score:.3f} with the peer"
    return f"ARI {score:.3f} with the peer"


def _check_runs(result: pa.Table, options: Options, peer_labels: Any) -> str | None:
    labels, keys = result["cluster"].to_numpy(), result[options["order_by"]].to_numpy()
    assert set(labels) == set(range(options["k"])) and (np.diff(labels[np.argsort(keys)]) >= 0).all()
    if peer_labels is None:
        return None
    values = data.matrix(result.select([name for name in result.column_names if name.startswith("x")]))
    ours, theirs = (
        sum(values[runs == run].var(axis=0).sum() * (runs == run).sum() for run in np.unique(runs))
        for runs in (labels, peer_labels)
    )
    assert ours <= theirs * (1 + 1e-9)
    return f"squared error {ours / theirs:.6f} of the peer's"


def _regimes(values: Matrix) -> pa.Table:
    """The rows as a series whose level shifts nine times, by about half its spread."""
    random, rows = np.random.default_rng(1), len(values)
    regime = np.searchsorted(np.sort(random.integers(0, rows, 9)), np.arange(rows))
    values = values + random.normal(0, np.ptp(np.percentile(values, [25, 75])) / 3, (10, 3))[regime]
    return data.table(values).append_column("moment", pa.array(np.arange(rows)))


WORKLOADS = [
    *(
        Workload(
            name=f"agnes_{linkage}",
            function="agnes",
            rows=rows,
            dimensions=dimensions,
            arguments=lambda t, linkage=linkage: {"k": 20, "linkage": linkage, "scale": "none"},
            peers=peers,
            check=_check_tree,
            target=target,
        )
        for linkage, rows, dimensions, peers, target in (
            ("single", 200_000, 2, _single_peers, 2),
            ("ward", 50_000, 2, _fastcluster, 20),
            ("average", 15_000, 8, _fastcluster, 3),
            ("complete", 15_000, 8, _fastcluster, 3),
        )
    ),
    Workload(
        name="diana",
        function="diana",
        rows=1_500,
        dimensions=8,
        arguments=lambda t: {"k": 20, "scale": "none"},
        peers=_diana_peers,
        check=_check_tree,
        target=50,
    ),
    Workload(
        name="ordered_clusters",
        function="ordered_clusters",
        rows=20_000,
        dimensions=3,
        table=_regimes,
        arguments=lambda t: {"k": 10, "order_by": "moment", "scale": "none"},
        peers=_ruptures,
        check=_check_runs,
        target=10,
    ),
    Workload(
        name="natural_breaks",
        function="ordered_clusters",
        rows=1_000_000,
        dimensions=1,
        arguments=lambda t: {"k": 10, "order_by": "x0"},
        peers=_ckmeans,
        check=_check_runs,
        target=2,
    ),
]
