"""The methods that `auto_cluster` tries. One more line here adds another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbclust.functions.declarations import Method
from dbclust.functions.methods import agnes, gaussian_mixture, hdbscan, kmeans, kmedoids, mst_clusters


class Situation(NamedTuple):
    """One way of preparing one group.

    is_mixed: categories are among its features, and the metric is one that the mixtures take.
    has_means: under its metric.
    """

    k_is_given: bool
    width: int
    is_mixed: bool
    has_means: bool


def _numbers(at: Situation) -> bool:
    """Every category would be a gap to a method that follows gaps."""
    return not at.is_mixed


@dataclass(frozen=True)
class Candidate:
    """A method with some options. It is tried wherever it `suits` and takes the metric.

    least_depth: without k, the depth of gap (see `scores.gaps`) from which a cluster counts in its favour. A method
        that seeks out gaps finds deeper ones by chance, and one that has tested its own clusters needs less.
    credit: with k, its cut is divided by this. A method that does not look for gaps, or was not told k, has shown more.
    finds_k: it runs once and settles the count, though the call that is suggested may give that as `k`.
    """

    method: Method
    finds: str
    suits: Callable[[Situation], bool] = _numbers
    options: Mapping[str, Any] = field(default_factory=dict)
    least_depth: float = 0.3
    credit: float = 1.0
    finds_k: bool = False

    @property
    def takes_k(self) -> bool:
        return any(option.name == "k" for option in self.method.options)


def _mixture(covariance: str, finds: str, suits: Callable[[Situation], bool]) -> Candidate:
    """One start, from k-means. Others often raise the likelihood by giving a cluster to a few odd rows."""
    options = {"covariance": covariance, "n_init": 1}
    return Candidate(gaussian_mixture.FUNCTION, finds, suits, options, -0.4, 2, finds_k=covariance == "auto")


_NARROW = 64  # features; more leave too few rows for each correlation

# Of candidates that score alike, the first is taken.
CANDIDATES = (
    Candidate(kmeans.FUNCTION, "round clusters", lambda at: at.k_is_given or _numbers(at)),
    Candidate(kmedoids.FUNCTION, "compact clusters", lambda at: not at.has_means),
    _mixture("tied", "ellipsoids of one shape", lambda at: at.k_is_given and at.width <= _NARROW),
    _mixture("diagonal", "ellipsoids along the axes", lambda at: at.k_is_given),
    _mixture(
        "full", "ellipsoids of any shape", lambda at: at.k_is_given and at.width <= _NARROW and _numbers(at)
    ),
    _mixture("auto", "ellipsoids, counted by BIC", lambda at: not at.k_is_given),
    Candidate(
        agnes.FUNCTION,
        "compact clusters",
        lambda at: at.has_means and not at.k_is_given and _numbers(at),
        {"linkage": "ward"},
    ),
    Candidate(mst_clusters.FUNCTION, "clusters of any shape", least_depth=0.6),
    Candidate(
        hdbscan.FUNCTION,
        "dense clusters of any shape",
        _numbers,
        {"noise": "nearest"},
        least_depth=-1,
        credit=5,
        finds_k=True,
    ),
)
METHOD_NAMES = tuple(dict.fromkeys(candidate.method.name for candidate in CANDIDATES))
