"""The option of the methods that can take their neighbours from the approximate graph."""

from dbclust.functions.declarations import Option
from dbclust.functions.options import Choice

SEARCH = Option(
    "search",
    Choice(("exact", "approximate")),
    "How to find neighbours. 'approximate' is far quicker on many embeddings, and may miss a few neighbours.",
    "exact",
    goes_last=True,
)
