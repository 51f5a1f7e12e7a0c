from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dbclust.functions.declarations import SEED, Method, Option, Output, Report
from dbclust.functions.method_choice import MethodChoice
from dbclust.functions.options import Either, Relation, Whole
from dbclust.functions.registry import declared_in
from dbclust.functions.reports._labelled import PROVENANCE, SAMPLE_SIZE, SAMPLING, SCORES
from dbclust.runtime.errors import ArgumentError

_WITH_K = [
    function
    for function in declared_in("methods")
    if isinstance(function, Method) and any(option.name == "k" for option in function.options)
]
_FIRST = (
    "kmeans",
    "bisecting_kmeans",
    "kmedoids",
    "isodata",
    "birch",
    "agnes",
    "diana",
    "density_peaks",
    "ordered_clusters",
)
_OTHER_WAYS_TO_SET_K = ("cut", "min_rho", "min_delta")
_CHOICE = MethodChoice.of(_WITH_K, ("k", "k_max", "seed", *_OTHER_WAYS_TO_SET_K), _FIRST)
METHODS = _CHOICE.methods

_MOST_TRIED = 1000


def _words_only(option: Option) -> Option:
    """Of the ways to start, a list of centres or a model would fix k."""
    if not isinstance(option.kind, Either):
        return option
    kinds = tuple(
        kind for kind in option.kind.kinds if not kind.in_feature_space and not isinstance(kind, Relation)
    )
    return replace(option, kind=Either(kinds) if kinds[1:] else kinds[0])


def method_arguments(options: Mapping[str, Any], k: int) -> dict[str, Any]:
    """The arguments of the chosen method's call with this k."""
    return _CHOICE.arguments(options, k=k)


def _check(options: Mapping[str, Any]) -> None:
    k_min, k_max = options["k_min"], options["k_max"]
    if not k_min <= k_max < k_min + _MOST_TRIED:
        raise ArgumentError(
            f"k_max must be from k_min, which is {k_min}, to {k_min + _MOST_TRIED - 1}, not {k_max}. "
            "Give both, as in k_min := 10, k_max := 30."
        )
    _CHOICE.check(options, k=k_max)


FUNCTION = Report(
    name="choose_k",
    summary="Runs a method with each k in a range, scores each result, and suggests one.",
    options=(
        Option("k_min", Whole(1), "The least k to try.", 2),
        Option("k_max", Whole(1), "The greatest k to try.", 10),
        Option("method", _CHOICE.kind, "The method to run. It takes its own options here.", "kmeans"),
        *map(_words_only, _CHOICE.options()),
        SAMPLE_SIZE,
        replace(SEED, help="Settles what the method and the silhouette draw at random."),
    ),
    outputs=(
        Output("k", "BIGINT", "The k that was asked for."),
        *SCORES,
        Output("suggested", "BOOLEAN", "True for one k in each group."),
        *SAMPLING,
        *PROVENANCE,
    ),
    run="dbclust.reports.choose_k:list_trials",
    metrics=_CHOICE.metrics,
    check=_check,
    example={"k_max": 3},
)
