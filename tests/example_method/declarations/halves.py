from dbclust.algorithms.distances.table import EUCLIDEAN, Metric
from dbclust.functions.declarations import Method, Output, StoredAs

MARGIN = Output("margin", "DOUBLE", "How far the row lies from the cut.")
CUBIC = Metric(
    "cubic",
    "euclidean",
    is_squared=True,
    project="tests.example_method.halves:cube",
    unproject="numpy:cbrt",
)

FUNCTION = Method(
    name="halves",
    summary="Cuts the rows in two at the middle of the first feature's range.",
    outputs=(MARGIN,),
    run="tests.example_method.halves:run",
    blocks="tests.example_method.halves:label",
    model=StoredAs("tests.example_method.halves:MODEL", outputs=(MARGIN,)),
    metrics=(EUCLIDEAN, CUBIC),
    example={},
)
