"""The centre-based methods beside scikit-learn, faiss, `superkmeans`, `kmedoids` and `betula-cluster`."""

import timeit
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.workload import Options, Peer, Workload, by_group
from dbclust.algorithms.centers.lloyd import HeldRows
from dbclust.algorithms.isodata import method as isodata
from dbclust.algorithms.kmeans import method as kmeans
from dbclust.algorithms.primitives.points import Points

ROUNDS = 20
EMBEDDING = 384


def scikit_learn(options: Options) -> Peer:
    def fit(values: Matrix) -> Any:
        from sklearn.cluster import KMeans

        given = {"init": np.array(options["init"]), "max_iter": ROUNDS, "tol": 0} if "init" in options else {}
        return KMeans(options["k"], random_state=0, **given).fit_predict(values)

    return Peer("scikit-learn", fit, "float32")


def super_k_means(options: Options) -> Peer:
    """It takes no centres, so it runs as many rounds, on all rows, from its own."""

    def fit(values: Matrix) -> Any:
        from superkmeans import SuperKMeans

        k = options["k"]
        every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(values)}
        model = SuperKMeans(
            k, values.shape[1], hierarchical=False, iters=ROUNDS, early_termination=False, **every_row
        )
        return model.assign(values, model.train(values))

    return Peer("superkmeans", fit, "float32")


def faiss(options: Options) -> Peer:
    """It trains on 256 rows a centre at most."""

    def fit(values: Matrix) -> Any:
        from faiss import Kmeans

        model = Kmeans(values.shape[1], options["k"], niter=25, min_points_per_centroid=1)
        model.train(values)
        return model.assign(values)[1]

    return Peer("faiss", fit, "float32")


def scikit_learn_by_group(options: Options) -> Peer:
    return by_group("scikit-learn", lambda rows: scikit_learn({"k": min(options["k"], len(rows))}).fit(rows))


def bisecting(options: Options) -> Peer:
    def fit(values: Matrix) -> Any:
        from sklearn.cluster import BisectingKMeans

        return BisectingKMeans(options["k"], random_state=0).fit_predict(values)

    return Peer("scikit-learn", fit, "float32")


def faster_pam(options: Options) -> Peer:
    def fit(values: Matrix) -> Any:
        from kmedoids import fasterpam
        from sklearn.metrics import pairwise_distances

        return fasterpam(pairwise_distances(values), options["k"], random_state=0).labels

    return Peer("kmedoids", fit)


def betula(options: Options) -> Peer:
    def fit(values: Matrix) -> Any:
        from betula_cluster import Betula

        # Its threshold is a squared distance.
        model = Betula(
            options["k"], feature="spherical", method="kmeans", threshold=options["threshold"] ** 2
        )
        return model.fit_predict(values)

    return Peer("betula-cluster", fit)


def squared_error(values: Matrix, labels: Any) -> float:
    """About the clusters' means."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    columns = (np.ascontiguousarray(column) for column in values.T)
    return sum(np.square(column - (np.bincount(labels, column) / sizes)[labels]).sum() for column in columns)


def error_at_most(share: float) -> Callable[[pa.Table, Options, Any], str]:
    """A check on the count of clusters, and on our squared error as a share of the peer's."""

    def check(ours: pa.Table, options: Options, peer_labels: Any) -> str:
        grouped = "partition_by" in options
        offsets = ours["part"].to_numpy() * options["k"] if grouped else 0
        values = data.matrix(ours.drop_columns("part") if grouped else ours)
        labels = ours["cluster"].to_numpy() + offsets
        assert len(np.unique(labels)) == options["k"] * len(np.unique(offsets))
        error = squared_error(values, labels)
        assert error <= np.square(ours["cluster_distance"].to_numpy()).sum() * (1 + 1e-9)
        if peer_labels is None:
            return f"squared error {error:.5g}"
        ratio = error / squared_error(values, np.asarray(peer_labels, np.int64) + offsets)
        assert ratio <= share, ratio
        return f"squared error {ratio:.4f} of the peer's"

    return check


def check_medoids(ours: pa.Table, options: Options, peer_labels: Any) -> str:
    from scipy.spatial.distance import cdist

    values = data.matrix(ours)
    medoids = np.unique(values[ours["cluster_role"].to_numpy() == "medoid"], axis=0)
    total = cdist(values, medoids).min(axis=1).sum()
    assert len(medoids) == options["k"]
    assert np.isclose(total, ours["cluster_distance"].to_numpy().sum())
    if peer_labels is None:
        return f"total distance {total:.5g}"
    members = (values[peer_labels == cluster] for cluster in np.unique(peer_labels))
    ratio = total / sum(cdist(rows, rows).sum(axis=1).min() for rows in members)
    assert ratio <= 1.005, ratio
    return f"total distance {ratio:.4f} of the peer's"


def our_k_means(options: Options) -> Peer:
    """No package offers ISODATA, so it is set beside as many of Lloyd's rounds as `max_iter` allows it."""

    def fit(values: Matrix) -> Any:
        start = np.array([distinct_rows(data.table(values[:10_000]), options["k"])])
        return kmeans.kmeans(Points.of(values), options["k"], start, **GIVEN).labels

    return Peer(f"our kmeans, {ROUNDS} rounds", fit)


def check_isodata(ours: pa.Table, options: Options, _peer_labels: Any) -> str:
    """It also compares the two fits by the round: ISODATA's steps on its sample, and its rounds on all rows."""
    count, values = len(ours["cluster"].unique()), data.matrix(ours)
    assert options["k"] / 2 <= count <= 2 * options["k"]

    def timed(fit: Callable[[Matrix], Any]) -> tuple[float, int, int]:
        steps = mock.patch.object(isodata, "split", side_effect=isodata.split)
        rounds = mock.patch.object(HeldRows, "sum_up", autospec=True, side_effect=HeldRows.sum_up)
        with steps as splits, rounds as sums:
            fit(values)
        on_all_rows = sum(call.args[0].rows.values is values for call in sums.call_args_list)
        return min(timeit.repeat(lambda: fit(values), number=1, repeat=3)), splits.call_count, on_all_rows

    seconds, steps, rounds = timed(
        lambda rows: isodata.isodata(Points.of(rows), options["k"], max_iter=ROUNDS)
    )
    plain_seconds, _, plain_rounds = timed(our_k_means(options).fit)
    ratio = seconds / (steps + rounds) / (plain_seconds / plain_rounds)
    return f"{count} clusters; {steps} rounds on the sample, {rounds} on all rows, each {ratio:.2f} of a kmeans round"


def workload(
    name: str,
    function: str,
    shape: tuple[int, int],
    options: Options,
    peers: Sequence[Callable[[Options], Peer]],
    check: Callable[[pa.Table, Options, Any], str],
    target: float = 2,
    only: str = "",
) -> Workload:
    rows, dimensions = shape

    def arguments(table: pa.Table) -> Options:
        given = {"init": distinct_rows(table, options["k"])} if options.get("tol") == 0 else {}
        if "threshold" in options:  # standardised rows lie far closer than the blobs
            spread = np.linalg.norm(data.matrix(table).std(axis=0))
            given = {"threshold": min(options["threshold"], float(spread) / 5)}
        return options | given | {"columns": table.column_names}

    return Workload(
        name=name,
        function=function,
        rows=rows,
        dimensions=dimensions,
        arguments=arguments,
        peers=lambda chosen: [peer(chosen) for peer in peers],
        check=check,
        target=target,
        only=only,
    )


def distinct_rows(table: pa.Table, count: int) -> list[list[float]]:
    random = np.random.default_rng(0)
    drawn = np.unique(data.matrix(table.take(random.integers(len(table), size=8 * count))), axis=0)
    return random.permutation(drawn)[:count].tolist()


GIVEN = {"max_iter": ROUNDS, "tol": 0}
NO_WORSE, ALIKE = error_at_most(1 + 1e-4), error_at_most(1.01)

WORKLOADS = [
    workload("kmeans-given-2d", "kmeans", (2_000_000, 2), {"k": 16, **GIVEN}, [scikit_learn], ALIKE),
    workload("kmeans-given-16d", "kmeans", (1_000_000, 16), {"k": 64, **GIVEN}, [scikit_learn], ALIKE),
    workload(
        "kmeans-given-384d",
        "kmeans",
        (100_000, EMBEDDING),
        {"k": 256, **GIVEN},
        [scikit_learn, super_k_means],
        ALIKE,
    ),
    workload("kmeans-default-2d", "kmeans", (2_000_000, 2), {"k": 16}, [scikit_learn], NO_WORSE),
    workload("kmeans-default-8d", "kmeans", (500_000, 8), {"k": 8}, [scikit_learn], NO_WORSE),
    workload("kmeans-default-16d", "kmeans", (1_000_000, 16), {"k": 64}, [scikit_learn], NO_WORSE),
    workload("kmeans-default-384d", "kmeans", (100_000, EMBEDDING), {"k": 256}, [scikit_learn], NO_WORSE),
    *(
        workload(f"kmeans-faiss-k{k:04}", "kmeans", (55_000, EMBEDDING), {"k": k}, [faiss], NO_WORSE)
        for k in (16, 64, 256, 1024, 4096)
    ),
    workload("kmeans-crowded", "kmeans", (6_000, 64), {"k": 4_000}, [scikit_learn], NO_WORSE, only="blobs"),
    Workload(
        name="kmeans-groups",
        function="kmeans",
        rows=10_000 * data.GROUP_ROWS,
        dimensions=2,
        table=data.in_groups,
        arguments=lambda _: {"k": 3, "partition_by": "part", "columns": ["x0", "x1"]},
        peers=lambda options: [scikit_learn_by_group(options)],
        check=NO_WORSE,
        target=30,
    ),
    workload("kmeans-small", "kmeans", (1000, 2), {"k": 5}, [scikit_learn], NO_WORSE, target=1),
    workload("bisecting-16d", "bisecting_kmeans", (1_000_000, 16), {"k": 64}, [bisecting], ALIKE),
    workload("kmedoids-16d", "kmedoids", (10_000, 16), {"k": 20}, [faster_pam], check_medoids),
    workload("birch-2d", "birch", (1_000_000, 2), {"k": 20, "threshold": 1}, [betula], ALIKE),
    workload("birch-16d", "birch", (200_000, 16), {"k": 20, "threshold": 15}, [betula], ALIKE),
    workload(
        "isodata-16d",
        "isodata",
        (1_000_000, 16),
        {"k": 64, "max_iter": ROUNDS},
        [our_k_means],
        check_isodata,
        target=0.5,
    ),
]
