"""Topics and near-duplicates in real embeddings, beside `evoc` and faiss."""

from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.data import Matrix
from benchmarks.workload import Options, Peer, Workload

EPS = 0.05
COSINE = {"columns": ["embedding"], "metric": "cosine"}


def _evoc(vectors: Matrix) -> Any:
    from evoc import EVoC

    return EVoC().fit_predict(vectors)


def _neighbor_counts(vectors: Matrix) -> Any:
    """The range search alone, with no clusters made of it."""
    from faiss import IndexFlatIP

    index = IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return np.diff(index.range_search(vectors, 1 - EPS)[0])


def _check_topics(ours: pa.Table, _options: Options, _peer_labels: Any) -> str:
    """`benchmarks.vectors` compares the topics with known ones."""
    count = len(ours["cluster"].unique())
    assert 1 < count < len(ours) / 2
    return f"{count} clusters"


def _check_duplicates(ours: pa.Table, _options: Options, counts: Any) -> str | None:
    if counts is None:
        return None
    differing = np.count_nonzero((ours["cluster"].to_numpy() >= 0) != (counts > 1))
    assert differing <= 0.01 * np.count_nonzero(counts > 1), differing
    return f"they differ on {differing} rows' having a neighbour"


def _workload(name: str, function: str, options: Options, peer: Peer, check: Any, target: float) -> Workload:
    return Workload(
        name, function, 55_000, 384, lambda _: options, lambda _: [peer], check, target, only="embeddings"
    )


_EVOC, _FAISS = Peer("evoc", _evoc, "float32"), Peer("faiss", _neighbor_counts, "float32")
_NEAR = {"eps": EPS, "min_pts": 2, **COSINE}

WORKLOADS = [
    _workload("topics-leiden", "leiden", COSINE, _EVOC, _check_topics, 2),
    _workload("topics-auto", "auto_cluster", {}, _EVOC, _check_topics, 2),
    _workload("duplicates-exact", "dbscan", _NEAR, _FAISS, _check_duplicates, 5),
    _workload(
        "duplicates-approximate", "dbscan", _NEAR | {"search": "approximate"}, _FAISS, _check_duplicates, 15
    ),
]
