from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dbclust.functions.declarations import SEED, Method, Option, Output, Report
from dbclust.functions.method_choice import MethodChoice
from dbclust.functions.options import Either, Relation, Whole, WholeList
from dbclust.functions.registry import declared_in
from dbclust.functions.reports._labelled import PROVENANCE, SAMPLE_SIZE, SAMPLING, SCORES
from dbclust.runtime.errors import ArgumentError

_WITH_K = [
    function
    for function in declared_in("methods")
    if isinstance(function, Method)
    and not function.prepares
    and any(option.name == "k" for option in function.options)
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
_OTHER_WAYS_TO_SET_K = ("cut", "min_rho", "min_delta", "max_size", "max_radius")
_CHOICE = MethodChoice.of(_WITH_K, ("k", "k_max", "seed", *_OTHER_WAYS_TO_SET_K), _FIRST)
METHODS = _CHOICE.methods

_MOST_TRIED = 1000
DEFAULT_KS = range(2, 11)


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


def _ends(options: Mapping[str, Any]) -> tuple[int, int]:
    return options["k_min"] or DEFAULT_KS[0], options["k_max"] or DEFAULT_KS[-1]


def ks_to_try(options: Mapping[str, Any]) -> Sequence[int]:
    k_min, k_max = _ends(options)
    return options["k"] or range(k_min, k_max + 1)


def _check(options: Mapping[str, Any]) -> None:
    if options["k"] and (options["k_min"] or options["k_max"]):
        raise ArgumentError("k lists the values to try, so k_min and k_max have no use. Leave them out.")
    k_min, k_max = _ends(options)
    if not k_min <= k_max < k_min + _MOST_TRIED:
        raise ArgumentError(
            f"k_max must be from k_min, which is {k_min}, to {k_min + _MOST_TRIED - 1}, not {k_max}. "
            "Give both, as in k_min := 10, k_max := 30."
        )
    _CHOICE.check(options, k=ks_to_try(options)[-1])


FUNCTION = Report(
    name="choose_k",
    summary="Suggests a number of clusters, by running a method with each k and scoring it.",
    options=(
        Option("k_min", Whole(1), "The least k to try. By default, 2."),
        Option("k_max", Whole(1), "The greatest k to try. By default, 10."),
        Option("method", _CHOICE.kind, "The method to run. Give its options in the same call.", "kmeans"),
        *map(_words_only, _CHOICE.options()),
        SAMPLE_SIZE,
        replace(SEED, help="The seed for the method's and the silhouette's random draws."),
        Option("k", WholeList(_MOST_TRIED), "The values to try, in place of a range.", goes_last=True),
    ),
    outputs=(
        Output("k", "BIGINT", "The k that was asked for."),
        *SCORES,
        Output("suggested", "BOOLEAN", "True for one k in each group."),
        *SAMPLING,
        *PROVENANCE,
        Output("smallest_share", "DOUBLE", "The smallest cluster's share of the rows, or of their weight."),
        Output(
            "clear",
            "BOOLEAN",
            "False, in all of a group's rows, if the evidence for its suggestion is weak.",
        ),
    ),
    run="dbclust.reports.choose_k:list_trials",
    metrics=_CHOICE.metrics,
    check=_check,
    example={"k_max": 3},
)
