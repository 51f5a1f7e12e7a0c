from dbclust.functions.declarations import Output, Report
from dbclust.functions.methods.auto_cluster import FUNCTION as AUTO_CLUSTER

FUNCTION = Report(
    name="choose_method",
    summary="Lists the candidates that `auto_cluster` tries, each with the call that gives its labels.",
    options=AUTO_CLUSTER.options,
    outputs=(
        Output("method", "VARCHAR", "The candidate's method."),
        Output("k", "BIGINT", "How many clusters it makes."),
        Output("score", "DOUBLE", "Higher is better. Scores compare only within one group of one call."),
        Output("suggested", "BOOLEAN", "True for the one in each group that `auto_cluster` takes."),
        Output("clear", "BOOLEAN", "False if no empty space separates its clusters."),
        Output("reason", "VARCHAR", "What it looks for, and the evidence for it."),
        Output("call", "VARCHAR", "A call that can follow FROM and gives its labels."),
    ),
    run="dbclust.reports.choose_method:list_candidates",
    blocks="dbclust.reports.choose_method:in_passes",
    prepares=AUTO_CLUSTER.prepares,
    refuses_guesses=False,
    takes_categories=True,
    check=AUTO_CLUSTER.check,
    example={"k": 3},
)
