from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dbclust.declarations import SEED, Option, Output, Report
from dbclust.errors import ArgumentError
from dbclust.functions import (
    agnes,
    birch,
    bisecting_kmeans,
    density_peaks,
    diana,
    isodata,
    kmeans,
    kmedoids,
    ordered_clusters,
)
from dbclust.functions._judging import PROVENANCE, SAMPLE_SIZE, SAMPLING, SCORES
from dbclust.options import Choice, Either, Whole

_MODULES = (kmeans, bisecting_kmeans, kmedoids, isodata, birch, agnes, diana, density_peaks, ordered_clusters)
METHODS = {module.FUNCTION.name: module.FUNCTION for module in _MODULES}

_MOST_TRIED = 1000
_OTHER_WAYS_TO_SET_K = ("cut", "min_rho", "min_delta")


def _takers(option_name: str) -> dict[str, Option]:
    """By method, its option of that name."""
    return {
        name: own for name, method in METHODS.items() for own in method.options if own.name == option_name
    }


def _passed_on(name: str) -> Option:
    takers = _takers(name)
    kind = next(iter(takers.values())).kind
    if isinstance(kind, Either):  # of the ways to start, a list of centres or a model would fix k
        kind = next(word for word in kind.kinds if isinstance(word, Choice))
    return Option(name, kind, f"As in {', '.join(f'`{method}`' for method in takers)}.")


_NAMES = dict.fromkeys(option.name for method in METHODS.values() for option in method.options)
_PASSED_ON = tuple(_passed_on(name) for name in _NAMES if name not in ("k", "seed", *_OTHER_WAYS_TO_SET_K))


def method_arguments(options: Mapping[str, Any], k: int) -> dict[str, Any]:
    """The arguments of the chosen method's call with this k."""
    return {option.name: options.get(option.name) for option in METHODS[options["method"]].all_options} | {
        "k": k
    }


def _check(options: Mapping[str, Any]) -> None:
    from dbclust.call import check_call  # which imports this package

    k_min, k_max, method = options["k_min"], options["k_max"], options["method"]
    if not k_min <= k_max < k_min + _MOST_TRIED:
        raise ArgumentError(
            f"k_max must be from k_min, which is {k_min}, to {k_min + _MOST_TRIED - 1}, not {k_max}. "
            "Give both, as in k_min := 10, k_max := 30."
        )
    for option in _PASSED_ON:
        if options[option.name] is not None and method not in (takers := _takers(option.name)):
            raise ArgumentError(
                f"'{method}' has no option {option.name}. Leave it out, or add "
                f"method := {Choice(tuple(takers)).allowed()}."
            )
    check_call(METHODS[method], method_arguments(options, k_max))


FUNCTION = Report(
    name="choose_k",
    summary="Runs a method with each k in a range, scores each result, and suggests one.",
    options=(
        Option("k_min", Whole(1), "The least k to try.", 2),
        Option("k_max", Whole(1), "The greatest k to try.", 10),
        Option(
            "method", Choice(tuple(METHODS)), "The method to run. It takes its own options here.", "kmeans"
        ),
        *_PASSED_ON,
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
    run="dbclust.judging.k:list_trials",
    check=_check,
    example={"k_max": 3},
)
