from dbclust.functions.declarations import SEED, Option, Output
from dbclust.functions.options import Column
from dbclust.functions.reports._labelled import MODEL, PROVENANCE, SAMPLE_SIZE, SAMPLING, SCORES, LabelReport

FUNCTION = LabelReport(
    name="cluster_scores",
    summary="Scores how compact and separate the clusters are, and how well they match known classes.",
    options=(
        Option("truth", Column(reading="category"), "A column of known classes to compare the labels with."),
        SAMPLE_SIZE,
        SEED,
        MODEL,
    ),
    outputs=(
        *SCORES,
        Output(
            "noise_share", "DOUBLE", "The share of the rows that are noise. The scores above leave them out."
        ),
        Output(
            "ari", "DOUBLE", "With `truth`, the clustered rows' adjusted Rand index: 1 at best, 0 by chance."
        ),
        Output("nmi", "DOUBLE", "With `truth`, their normalised mutual information, from 0 to 1."),
        Output("ari_with_noise", "DOUBLE", "`ari` over all rows, with noise as one more label."),
        Output("nmi_with_noise", "DOUBLE", "`nmi` over all rows, in the same way."),
        *SAMPLING,
        *PROVENANCE,
    ),
    run="dbclust.reports.cluster_scores:list_scores",
    example={"truth": "step"},
)
