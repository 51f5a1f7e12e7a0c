from collections.abc import Mapping
from typing import Any

from dbclust.functions.declarations import OUTLIER_SCORE, Method, Option
from dbclust.functions.methods._search import SEARCH
from dbclust.functions.options import Choice, Relation, Whole
from dbclust.runtime.errors import ArgumentError

_NEIGHBORS = 20
_SETTLED_BY_A_MODEL = (
    "columns",
    "include",
    "partition_by",
    "weight",
    "scale",
    "metric",
    "missing",
    "column_weights",
)


def _check(options: Mapping[str, Any]) -> None:
    given = [name for name in _SETTLED_BY_A_MODEL if options[name] is not None]
    given += ["neighbors"] * (options["neighbors"] != _NEIGHBORS) + ["method"] * (options["method"] == "lof")
    given += ["search"] * (options["search"] != SEARCH.default)
    if options["model"] is not None and given:
        raise ArgumentError(
            f"a model settles how rows are read and scored. Leave out {', '.join(given)}; or leave out model, to "
            "score the rows against each other."
        )


FUNCTION = Method(
    name="outlier_scores",
    summary="Scores how strange each row is, among the others or against a stored model.",
    options=(
        Option("neighbors", Whole(), "How many nearest other rows a row is compared with.", _NEIGHBORS),
        Option(
            "method",
            Choice(("lof", "distance")),
            "By default 'lof': how much sparser a row's place is than its neighbours'. 'distance' is that to the last "
            "of them.",
        ),
        Option("model", Relation(), "A model from `cluster_model`, to score the rows against."),
        SEARCH,
    ),
    outputs=(OUTLIER_SCORE,),
    makes_clusters=False,
    run="dbclust.algorithms.outliers.method:outlier_scores",
    complete="dbclust.models.prediction_calls:complete_prediction",
    check=_check,
    grouped=True,
    row_bytes=480,
    example={},
)
