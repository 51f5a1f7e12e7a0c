"""OPTICS, HDBSCAN, density peaks, spanning-tree clusters and outlier scores.

`dadapy` needs NumPy 1: install it in an environment of its own, and set DADAPY_PYTHON to that interpreter.
"""

import os
import sys
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.outside import ABSENT, run_outside, run_r
from benchmarks.workload import Options, Peer, Workload

_DADAPY_SCRIPT = """
import sys, time
import numpy as np
try:
    from dadapy import Data
except ImportError:
    sys.exit({absent})
values = np.fromfile(sys.argv[1]).reshape(-1, int(sys.argv[2]))
started = time.perf_counter()
found = Data(values)
found.compute_distances()
found.set_id(values.shape[1])  # its own estimate fails on equal rows
found.compute_density_kNN(k=50)
found.compute_DecGraph()
labels = found.compute_clustering_DP(found.log_den.min() - 1, np.sort(found.delta)[-{k} - 1])
np.append(labels, time.perf_counter() - started).tofile(sys.argv[1])
"""


def _optics_peers(options: Options) -> list[Peer]:
    eps = options["eps"]
    labels = f"dbscan::extractDBSCAN(dbscan::optics(x, {eps!r}, {options['min_pts']}), {eps!r})$cluster - 1"
    return [Peer("R dbscan", lambda values: run_r("dbscan", labels, values))]


def _hdbscan_peers(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from fast_hdbscan.hdbscan import clusters_from_spanning_tree
        from quitefastmst import mst_euclid

        heights, ends = mst_euclid(values, M=options["min_pts"] - 1)[:2]
        edges = np.column_stack((ends, heights))
        return clusters_from_spanning_tree(edges, min_cluster_size=options["min_cluster_size"])[0]

    return [Peer("quitefastmst + fast_hdbscan", fit)]


def _tree_alone(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from quitefastmst import mst_euclid

        mst_euclid(values, M=options["min_pts"] - 1)
        return np.zeros(len(values), np.int32)

    return [Peer("quitefastmst, its tree alone", fit)]


def _mst_peers(options: Options) -> list[Peer]:
    def lumbermark(values: Matrix) -> Any:
        from lumbermark import Lumbermark

        return Lumbermark(n_clusters=options["k"]).fit_predict(values)

    def genie(values: Matrix) -> Any:
        from genieclust import Genie

        return Genie(n_clusters=options["k"]).fit_predict(values)

    return [Peer("lumbermark", lumbermark), Peer("genieclust", genie)]


def _lof_peers(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from sklearn.neighbors import LocalOutlierFactor

        return -LocalOutlierFactor(options["neighbors"], n_jobs=-1).fit(values).negative_outlier_factor_

    return [Peer("scikit-learn", fit)]


def _dadapy(options: Options) -> list[Peer]:
    script = _DADAPY_SCRIPT.format(absent=ABSENT, k=options["k"])
    command = [os.environ.get("DADAPY_PYTHON", sys.executable), "-c", script]
    return [Peer("dadapy", lambda values: run_outside(command, values))]


def _pydpc(options: Options) -> list[Peer]:
    def fit(values: Matrix) -> Any:
        from pydpc import Cluster

        found = Cluster(values, autoplot=False)
        found.assign(0, np.sort(found.delta)[-options["k"] - 1])
        return found.membership

    return [Peer("pydpc", fit)]


def _agreement(result: pa.Table, peer_labels: Any, least: float) -> str | None:
    from sklearn.metrics import adjusted_rand_score

    if peer_labels is None:
        return None
    score = adjusted_rand_score(peer_labels, result["cluster"].to_numpy())
    assert score >= least, f"ARI {score:.3f} with the peer"
    return f"ARI {score:.3f} with the peer"


def _sampled_distances(result: pa.Table) -> list[tuple[int, Matrix]]:
    values = data.matrix(result)
    rows = np.random.default_rng(0).integers(0, len(values), 20)
    return [(row, np.linalg.norm(values - values[row], axis=1)) for row in rows]


def _check_optics(result: pa.Table, options: Options, peer_labels: Any) -> str | None:
    order, reachability, core = (
        result[f"cluster_{name}"].fill_null(np.inf if name != "order" else 0).to_numpy()
        for name in ("order", "reachability", "core_distance")
    )
    assert np.array_equal(np.sort(order), np.arange(len(order)))
    for row, distances in _sampled_distances(result):
        distances[distances > options["eps"]] = np.inf
        assert np.isclose(core[row], np.sort(distances)[options["min_pts"] - 1])
        offers = np.maximum(distances, core)[order < order[row]]
        assert np.isclose(reachability[row], offers.min(initial=np.inf))
    return _agreement(result, peer_labels, 0.95)


def _check_hdbscan(result: pa.Table, options: Options, peer_labels: Any) -> str | None:
    labels = result["cluster"].to_numpy()
    assert np.bincount(labels[labels >= 0]).min() >= options["min_cluster_size"]
    return _agreement(result, peer_labels, 0.9) if np.any(peer_labels) else None


def _check_mst(result: pa.Table, options: Options, peer_labels: Any) -> str | None:
    """The peers hold clusters to other sizes, so their labels are not compared."""
    sizes = np.bincount(result["cluster"].to_numpy())
    assert len(sizes) == options["k"]
    return f"sizes from {sizes.min():,} to {sizes.max():,}"


def _check_lof(result: pa.Table, options: Options, peer_scores: Any) -> str | None:
    """Where rows repeat or distances tie, the peer's neighbours are not ours."""
    scores = result["outlier_score"].to_numpy()
    assert np.isfinite(scores).all()
    return None if peer_scores is None else f"{np.isclose(scores, peer_scores).mean():.1%} equal the peer's"


def _check_peaks(result: pa.Table, options: Options, peer_labels: Any) -> str | None:
    """The peers choose their centres by δ alone, so their labels are not compared."""
    labels, rho, delta = (result[name].to_numpy() for name in ("cluster", "cluster_rho", "cluster_delta"))
    assert set(labels) == set(range(options["k"]))
    for row, distances in _sampled_distances(result):
        if not (distances[rho == rho[row]] > 0).any() and rho[row] < rho.max():
            assert np.isclose(delta[row], distances[rho > rho[row]].min())
    return None


WORKLOADS = [
    Workload(
        name="optics_2d",
        function="optics",
        rows=100_000,
        dimensions=2,
        arguments=lambda t: {
            "eps": data.eps_for_neighbors(data.matrix(t), 30),
            "min_pts": 5,
            "scale": "none",
        },
        peers=_optics_peers,
        check=_check_optics,
        target=2,
    ),
    *(
        Workload(
            name=f"hdbscan_{name}",
            function="hdbscan",
            rows=rows,
            dimensions=dimensions,
            arguments=lambda t: {"min_cluster_size": max(5, len(t) // 500), "min_pts": 5, "scale": "none"},
            peers=peers,
            check=_check_hdbscan,
            target=target,
        )
        for name, rows, dimensions, peers, target in (
            ("2d", 200_000, 2, _hdbscan_peers, 2),
            ("8d", 50_000, 8, _hdbscan_peers, 2),
            ("tree_3d", 200_000, 3, _tree_alone, 1.5),
            ("tree_8d", 54_000, 8, _tree_alone, 1.5),
        )
    ),
    Workload(
        name="mst_clusters_2d",
        function="mst_clusters",
        rows=200_000,
        dimensions=2,
        arguments=lambda t: {"k": 20, "scale": "none"},
        peers=_mst_peers,
        check=_check_mst,
        target=2,
    ),
    Workload(
        name="outlier_scores_3d",
        function="outlier_scores",
        rows=500_000,
        dimensions=3,
        arguments=lambda t: {"neighbors": 20, "scale": "none"},
        peers=_lof_peers,
        check=_check_lof,
        target=10,
    ),
    *(
        Workload(
            name=f"density_peaks_{peer}",
            function="density_peaks",
            rows=20_000,
            dimensions=2,
            arguments=lambda t: {"k": 20, "scale": "none"},
            peers=peers,
            check=_check_peaks,
            target=target,
        )
        for peer, peers, target in (("dadapy", _dadapy, 20), ("pydpc", _pydpc, 100))
    ),
]
