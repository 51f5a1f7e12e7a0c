"""The methods that `auto_cluster` tries. One more line here adds another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbclust.functions.declarations import Method
from dbclust.functions.methods import agnes, gaussian_mixture, hdbscan, kmeans, kmedoids, leiden, mst_clusters


class Situation(NamedTuple):
    """One way of preparing one group.

    k: the count that was asked for, or 0.
    rows: the distinct ones in the sample.
    is_mixed: categories are among the features, under a metric that the mixtures take.
    is_scaled: so its distances are ours, and not the data's.
    has_means: under its metric.
    is_embedding: the one column is an embedding, and the call leaves the choice of `leiden` open.
    """

    k: int
    rows: int
    width: int
    is_mixed: bool
    is_scaled: bool
    has_means: bool
    is_embedding: bool


def _numbers(at: Situation) -> bool:
    """Every category would be a gap to a method that follows gaps."""
    return not at.is_mixed


def _never(at: Situation) -> bool:
    return False


@dataclass(frozen=True)
class Candidate:
    """A method with some options. It is tried wherever it `suits` and takes the metric.

    least_depth: without k, the depth of gap (see `scores.gaps`) from which a cluster counts in its favour. A method
        that seeks out gaps finds deeper ones by chance, and one that has tested its own clusters needs less.
    full_support: a gap this much deeper than that counts in full.
    credit: with k, its cut is divided by this. A method that does not look for gaps, or was not told k, has shown more.
    finds_k: it runs once and settles the count, though the call that is suggested may give that as `k`.
    on_embeddings: whether it is tried there, where few methods do well and all are slow.
    takes_all_rows: in memory, it is quick enough to run on more than the sample, and its clusters are then finer.
    """

    method: Method
    finds: str
    suits: Callable[[Situation], bool] = _numbers
    options: Mapping[str, Any] = field(default_factory=dict)
    least_depth: Callable[[Situation], float] = lambda at: 0
    credit: Callable[[Situation], float] = lambda at: 1
    finds_k: bool = False
    full_support: float = 0.5
    on_embeddings: Callable[[Situation], bool] = lambda at: False
    takes_all_rows: bool = False

    @property
    def takes_k(self) -> bool:
        return "k" not in self.options and any(option.name == "k" for option in self.method.options)

    def is_tried(self, at: Situation) -> bool:
        return self.on_embeddings(at) if at.is_embedding else self.suits(at)


def _fits_ellipsoids(at: Situation, count: int) -> bool:
    """Whether there are rows enough for so many matrices of correlations."""
    return at.k > 0 and at.width <= 64 and at.rows >= 10 * at.width * count


def _mixture(covariance: str, starts: int, finds: str, suits: Callable[[Situation], bool]) -> Candidate:
    """The first start is from k-means. Others find clusters that it cannot, but also give one to a few odd rows."""
    options, credit = {"covariance": covariance, "n_init": starts}, 1 if covariance == "diagonal" else 2
    return Candidate(
        gaussian_mixture.FUNCTION,
        finds,
        suits,
        options,
        lambda at: -0.4,
        lambda at: credit,
        covariance == "auto",
    )


# Of candidates that score alike, the first is taken.
CANDIDATES = (
    Candidate(
        kmeans.FUNCTION,
        "round clusters",
        lambda at: at.k > 0 or _numbers(at),
        credit=lambda at: 0.25 if at.is_mixed else 1,
        on_embeddings=lambda at: at.k > 0,
    ),
    Candidate(kmedoids.FUNCTION, "compact clusters", lambda at: not at.has_means),
    _mixture("tied", 1, "ellipsoids of one shape", lambda at: _fits_ellipsoids(at, 1) and _numbers(at)),
    _mixture("tied", 3, "ellipsoids of one shape, from more starts", lambda at: _fits_ellipsoids(at, 1)),
    _mixture("diagonal", 1, "ellipsoids along the axes", lambda at: at.k > 0),
    _mixture("full", 1, "ellipsoids of any shape", lambda at: _fits_ellipsoids(at, at.k) and _numbers(at)),
    _mixture("auto", 1, "ellipsoids, counted by BIC", lambda at: not at.k),
    Candidate(
        agnes.FUNCTION,
        "compact clusters",
        lambda at: at.has_means and not at.k and _numbers(at),
        {"linkage": "ward"},
    ),
    Candidate(
        mst_clusters.FUNCTION,
        "clusters of any shape",
        least_depth=lambda at: 0.5,
        credit=lambda at: 0.5 if at.is_scaled else 1,
    ),
    Candidate(
        hdbscan.FUNCTION,
        "dense clusters of any shape",
        options={"noise": "nearest"},
        least_depth=lambda at: -0.5 if at.is_scaled else -1,
        credit=lambda at: 1 if at.is_scaled else 10,
        finds_k=True,
        on_embeddings=lambda at: True,
    ),
    Candidate(
        leiden.FUNCTION,
        "communities of neighbours",
        _never,
        on_embeddings=lambda at: at.k > 0,
        takes_all_rows=True,
    ),
    Candidate(
        leiden.FUNCTION,
        "communities of neighbours",
        _never,
        {"k": None},
        least_depth=lambda at: -2 + 25 / at.rows,  # topics touch; only in noise are borders shallower
        full_support=2.5,
        finds_k=True,
        on_embeddings=lambda at: not at.k,
        takes_all_rows=True,
    ),
    Candidate(
        kmeans.FUNCTION, "one cluster", _never, {"k": 1}, finds_k=True, on_embeddings=lambda at: not at.k
    ),
)
METHOD_NAMES = tuple(dict.fromkeys(candidate.method.name for candidate in CANDIDATES))
