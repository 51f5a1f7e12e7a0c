"""What the declarations of the functions that judge a clustering share."""

from dataclasses import dataclass

from dbclust.functions.declarations import (
    OUTPUT,
    PARTITION_BY,
    SOURCE,
    WEIGHT,
    FunctionKind,
    Option,
    Output,
    Report,
)
from dbclust.functions.options import Column, Names, Relation, Whole

LABELS = Option("output", Column(reading="category"), "The column of labels. -1 is noise.", OUTPUT.default)
LABELLED = Option("labelled", SOURCE.kind, "A second name for `source`.", same_as=SOURCE.name)
MODEL = Option(
    "model", Relation(), "The model that gave the labels, to take its options from.", goes_last=True
)
SAMPLE_SIZE = Option(
    "sample_size",
    Whole(2),
    "Beyond this many distinct rows in a group, estimate the silhouette from a sample. "
    "By default 10,000, or fewer where that would take long.",
)

SCORES = (
    Output("clusters", "BIGINT", "How many clusters there are."),
    Output("sse", "DOUBLE", "The sum of squared distances to the clusters' means."),
    Output(
        "silhouette", "DOUBLE", "From -1 to 1: how much nearer rows are to their own cluster than the next."
    ),
    Output(
        "davies_bouldin",
        "DOUBLE",
        "The clusters' spread, divided by the distances between them. Lower is better.",
    ),
    Output(
        "calinski_harabasz",
        "DOUBLE",
        "The variance between clusters, divided by that within them. Higher is better.",
    ),
)
SAMPLING = (
    Output("sampled", "BOOLEAN", "Whether the silhouette is estimated from a sample."),
    Output("sample_size", "BIGINT", "How many distinct rows that sample has, or NULL."),
)
PROVENANCE = (
    Output("features", "VARCHAR[]", "The features that were used."),
    Output("scale", "VARCHAR", "How they were scaled."),
    Output("metric", "VARCHAR", "How distance was measured."),
)


@dataclass(frozen=True, kw_only=True)
class LabelReport(Report):
    """A report on rows that have labels already: `output` names the column to read, not one to add.

    The options that a call leaves out are those of the fit, where an engine can tell them: see `reports.fits`.
    """

    complete: str = "dbclust.reports.fits:complete"

    @property
    def shared_options(self) -> tuple[Option, ...]:
        return tuple(LABELS if option is OUTPUT else option for option in super().shared_options)

    @property
    def all_options(self) -> tuple[Option, ...]:
        return (*super().all_options, LABELLED)


@dataclass(frozen=True, kw_only=True)
class Explanation(LabelReport):
    """A report on all columns, features or not, so it measures no distance.

    `run(request, collated)` gives passes over the blocks of `reports.explaining.columns`. They return the result's
    columns, with each row's cluster by its number in `group_row`. `collated` has the positions of the source's
    columns that have a collation.

    compares: the options that name the only columns that it reads. Rows without a label then count too.
    """

    kind: FunctionKind = FunctionKind.EXPLANATION
    by_label: bool = True
    refuses_guesses: bool = False
    compares: tuple[str, ...] = ()

    @property
    def shared_options(self) -> tuple[Option, ...]:
        return (
            Option("columns", Names(may_be_empty=False), "The columns to describe. By default, all."),
            Option("exclude", Names(), "Columns to leave out."),
            PARTITION_BY,
            WEIGHT,
            LABELS,
        )
