from dbclust.functions.declarations import MODEL_DISTANCE, OUTPUT, FunctionKind, Method, Option
from dbclust.functions.options import Relation
from dbclust.functions.stored.cluster_model import METHODS

ON_REQUEST = tuple(
    dict.fromkeys(
        output for method in METHODS.methods.values() for output in method.on_request if not output.asked_by
    )
)


class _Prediction(Method):
    @property
    def shared_options(self) -> tuple[Option, ...]:
        """The model settles the others."""
        return (OUTPUT,)


FUNCTION = _Prediction(
    name="cluster_predict",
    summary="Labels rows with the clusters of a stored model.",
    options=(
        Option("model", Relation(), "A model from `cluster_model`.", required=True),
        *(output.option() for output in ON_REQUEST),
    ),
    outputs=(MODEL_DISTANCE,),
    kind=FunctionKind.PREDICTION,
    complete="dbclust.models.prediction_calls:complete_prediction",
    example={"model": "FROM cluster_model('t', 'kmeans', k := 3, columns := ['x0'])"},
)
