"""`kmeans` with equal sizes, beside one start of `k-means-constrained`, where it would make ten."""

from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.data import Matrix
from benchmarks.workload import Options, Peer, Workload
from benchmarks.workloads.centers import squared_error

K = 20
_MOST_PEER_ROWS = 100_000  # it makes an arc for each row and cluster


def _constrained(values: Matrix) -> Any:
    from k_means_constrained import KMeansConstrained

    sizes = {"size_min": len(values) // K, "size_max": -(-len(values) // K)}
    return KMeansConstrained(K, n_init=1, random_state=0, **sizes).fit_predict(values)


def _check(ours: pa.Table, _options: Options, peer_labels: Any) -> str:
    values, labels = data.matrix(ours), ours["cluster"].to_numpy()
    assert np.ptp(np.bincount(labels, minlength=K)) <= 1
    if peer_labels is None:
        return f"error {squared_error(values, labels):.5g}"
    ratio = squared_error(values, labels) / squared_error(values, peer_labels)
    assert ratio <= 1.01, ratio
    return f"error {ratio:.3f} of the peer's"


WORKLOADS = [
    Workload(
        name=f"kmeans-balanced-{name}",
        function="kmeans",
        rows=rows,
        dimensions=2,
        arguments=lambda _: {"k": K, "balanced": True},
        peers=lambda _, rows=rows: [Peer("k-means-constrained", _constrained)] * (rows <= _MOST_PEER_ROWS),
        check=_check,
        target=10,
    )
    for name, rows in (("20k", 20_000), ("1m", 1_000_000))
]
