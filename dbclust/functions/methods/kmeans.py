from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from dbclust.algorithms.distances.table import METRICS_WITH_MEANS
from dbclust.functions.declarations import SEED, Method, Option, StoredAs
from dbclust.functions.methods._centers import DISTANCE, START_OR_MODEL, K, check_center_count
from dbclust.functions.options import Boolean, Distance, Real, Whole
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.memory import COPIES, LEAST_COPIES

LIMITS = (
    Option("min_size", Real(), "The fewest rows in a cluster, or its least weight.", goes_last=True),
    Option("max_size", Real(), "The most rows in a cluster, or its greatest weight.", goes_last=True),
    Option("balanced", Boolean(), "Make the sizes as even as whole rows allow.", goes_last=True),
    Option("max_radius", Distance(), "No row is farther than this from its centre.", goes_last=True),
)
_CAPS = ("max_size", "max_radius")
_ROW_BYTES_OF_LIMITS = 300


def _limits_in(options: Mapping[str, Any]) -> list[str]:
    return [option.name for option in LIMITS if options.get(option.name)]


def _check(options: Mapping[str, Any]) -> None:
    if options["k"] == "auto" and (given := _limits_in(options)):
        raise ArgumentError(
            f"k := 'auto' does not go with {given[0]}. Give k, or leave it out and give max_size or max_radius."
        )
    if options["k"] is None and isinstance(options["init"], list):
        raise ArgumentError(f"init lists its centres, so give their count too: k := {len(options['init'])}.")
    if options["max_size"] and (options["min_size"] or 0) > options["max_size"]:
        raise ArgumentError(
            f"min_size is {options['min_size']:.12g}, which is over max_size, {options['max_size']:.12g}. Swap them."
        )
    check_center_count(options)


class _KMeans(Method):
    def asked(self, options: Mapping[str, Any]) -> Self:
        """Limits take more memory."""
        if not _limits_in(options):
            return self
        return replace(self, row_bytes=_ROW_BYTES_OF_LIMITS, wide_copies=COPIES)


FUNCTION = _KMeans(
    name="kmeans",
    summary="Makes k round, compact clusters around their means.",
    options=(
        replace(
            K,
            help=f"{K.help} With `max_size` or `max_radius`, leave it out to get as few as can be found.",
            needless_with=_CAPS,
        ),
        Option(
            "init",
            START_OR_MODEL,
            "Where the centres start. 'k-means++' also moves them out of poor local optima; "
            "the others are followed by plain Lloyd. A model's clusters keep their numbers.",
            "k-means++",
        ),
        Option("n_init", Whole(), "How many starts to try; the one with the least error wins.", 1),
        Option("max_iter", Whole(), "The most iterations of Lloyd's algorithm on all rows.", 300),
        Option(
            "tol",
            Real(zero=True),
            "Stop when the centres move, on average, less than this share of the distance to the next centre. "
            "The default is 0.001 with up to 32 features, and rises in proportion to 0.01 at 320.",
        ),
        SEED,
        *LIMITS,
    ),
    outputs=(DISTANCE,),
    run="dbclust.algorithms.limits.method:kmeans",
    complete="dbclust.models.refit_calls:complete_refit",
    metrics=METRICS_WITH_MEANS,
    check=_check,
    wide_copies=LEAST_COPIES,
    blocks="dbclust.algorithms.limits.method:label_in_passes",
    model=StoredAs(
        "dbclust.algorithms.limits.method:MODEL",
        refit=(
            "dbclust.algorithms.limits.method:label_from_model",
            "dbclust.algorithms.limits.method:label_from_model_in_passes",
        ),
    ),
    distinct=False,
    grouped=True,
    example={"k": 3},
)
