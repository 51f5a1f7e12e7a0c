"""The UDFs that a database needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from dbclust.engines.duckdb.planning.inputs import answer_udf, prediction_udf, pulling_udf
from dbclust.functions.declarations import Function, FunctionKind, Output
from dbclust.functions.registry import all_functions, prediction_outputs

from . import binding, boundary, models, pieces, pulling, rounds, streaming


class Udf(NamedTuple):
    """Without `parameters` it takes any. One that is `folded` runs at bind time."""

    function: Callable[..., Any]
    parameters: list[str] | None
    returns: str
    arrow: bool = True
    folded: bool = False


@cache
def all_udfs() -> dict[str, Udf]:
    """Kept for the life of the process: DuckDB may call a function after its connection has let go of it."""
    return {name: udf._replace(function=_guarded(udf)) for name, udf in _declared().items()}


def _guarded(udf: Udf) -> Callable[..., Any]:
    if udf.folded:
        return boundary.at_bind_time(udf.function)
    return boundary.at_run_time(udf.function) if udf.arrow else udf.function


def _declared() -> dict[str, Udf]:
    functions = [
        replace(f, outputs=f.outputs + wanted) for f in all_functions().values() for wanted in f.requests()
    ]
    return {
        "_dbclust_refusal": Udf(boundary.fetch_refusal, [], "VARCHAR", arrow=False),
        "_dbclust_describe": Udf(
            binding.describe, ["VARCHAR", "VARCHAR[]", "VARCHAR[]"], "VARCHAR", arrow=False, folded=True
        ),
        "_dbclust_locate": Udf(binding.locate, ["VARCHAR"], "VARCHAR", arrow=False, folded=True),
        "_dbclust_note_count": Udf(binding.note_count, ["VARCHAR"], "VARCHAR", arrow=False, folded=True),
        "_dbclust_note_comments": Udf(
            binding.note_comments, ["VARCHAR"], "VARCHAR", arrow=False, folded=True
        ),
        "_dbclust_plan": Udf(binding.plan, ["VARCHAR"], "VARCHAR", arrow=False, folded=True),
        "_dbclust_open": Udf(streaming.open_inbox, None, "BIGINT"),
        "_dbclust_receive": Udf(streaming.receive, None, "BLOB"),
        "_dbclust_receive_all": Udf(streaming.receive_all, None, "BIGINT"),
        "_dbclust_hold": Udf(pulling.hold, ["BIGINT"], "BIGINT[]"),
        "_dbclust_summarize": Udf(rounds.summarize, ["BIGINT", "BLOB"], "BOOLEAN"),
        "_dbclust_advance": Udf(rounds.advance, ["BIGINT"], "BOOLEAN"),
        "_dbclust_route": Udf(rounds.route, ["BIGINT", "BLOB", "BIGINT"], f"{pieces.SQL_TYPE}[]"),
        "_dbclust_work": Udf(rounds.work, ["BIGINT", pieces.SQL_TYPE], f"{pieces.SQL_TYPE}[]"),
        "_dbclust_checksum": Udf(models.checksum, None, "VARCHAR"),
        "_dbclust_add_starts": Udf(models.add_starts, None, "VARCHAR"),
        "_dbclust_load_model": Udf(models.load_model, None, "BIGINT"),
        "_dbclust_keep_groups": Udf(models.keep_groups, None, models.KEPT_TYPE),
        "_dbclust_drift": Udf(models.report_drift, None, models.DRIFT_TYPE),
        **{
            prediction_udf(outputs): Udf(models.predict, None, _row_type(_prediction(outputs)))
            for outputs in prediction_outputs().values()
        },
        **{
            prediction_udf(outputs, is_gathered=True): Udf(
                models.predict_all, None, streaming.return_type(_prediction(outputs))
            )
            for outputs in prediction_outputs().values()
        },
        **{
            answer_udf(function): Udf(
                streaming.run_function, ["BIGINT", pieces.SQL_TYPE], streaming.return_type(function)
            )
            for function in functions
        },
        **{
            pulling_udf(function): Udf(pulling.pull, ["BIGINT", "BIGINT"], _row_type(function))
            for function in functions
            if function.kind is FunctionKind.LABELS
        },
        # Last, since it is the sign that a database has them all.
        "_dbclust_bind": Udf(binding.bind, ["VARCHAR"], "VARCHAR", arrow=False, folded=True),
    }


def _row_type(function: Function) -> str:
    return f"STRUCT({streaming.answer_fields(function)})"


def _prediction(outputs: tuple[Output, ...]) -> Function:
    return replace(all_functions()["cluster_predict"], outputs=outputs)
