from dataclasses import dataclass

from dbclust.functions.declarations import PARTITION_BY, WEIGHT, FunctionKind, Option, Output
from dbclust.functions.options import Column, Whole
from dbclust.functions.reports._labelled import LABELS, MODEL, LabelReport


@dataclass(frozen=True, kw_only=True)
class _OfOneColumn(LabelReport):
    @property
    def shared_options(self) -> tuple[Option, ...]:
        return PARTITION_BY, WEIGHT, LABELS


FUNCTION = _OfOneColumn(
    name="cluster_terms",
    summary="Names each cluster by the words and phrases that mark its text.",
    kind=FunctionKind.TERMS,
    options=(
        Option("text", Column(reading="category"), "The column of text.", required=True),
        Option("max_terms", Whole(1, 100), "The most terms to list for a cluster.", 10),
        Option("max_examples", Whole(1, 100), "The most examples to list for a cluster.", 3),
        MODEL,
    ),
    outputs=(
        Output("name", "VARCHAR", "Its best three terms that do not overlap, or NULL if it has no terms."),
        Output("terms", "VARCHAR[]", "The words and phrases that mark it, best first."),
        Output("examples", "VARCHAR[]", "Different texts of its rows, those richest in its terms first."),
        Output("size", "DOUBLE", "The cluster's rows, or their weight."),
    ),
    by_label=True,
    refuses_guesses=False,
    example={"text": "word"},
)
