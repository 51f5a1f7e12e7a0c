"""The UDFs that a database needs. Each is a module-level function: DuckDB may outlive a closure."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dbclust.functions.registry import all_functions

from . import binding, models, pieces, rounds, streaming


class Udf(NamedTuple):
    """Without `parameters` it takes any. One that is not `arrow` is folded at bind time."""

    function: Callable[..., Any]
    parameters: list[str] | None
    returns: str
    arrow: bool = True


def all_udfs() -> dict[str, Udf]:
    return {
        "_dbclust_describe": Udf(
            binding.describe, ["VARCHAR", "VARCHAR[]", "VARCHAR[]"], "VARCHAR", arrow=False
        ),
        "_dbclust_locate": Udf(binding.locate, ["VARCHAR[]"], "VARCHAR", arrow=False),
        "_dbclust_plan": Udf(binding.plan, ["VARCHAR"], "VARCHAR", arrow=False),
        "_dbclust_open": Udf(
            streaming.open_inbox,
            ["VARCHAR", "BIGINT", "BIGINT", "BIGINT[]", "VARCHAR[][]", "UBIGINT", "UBIGINT"],
            "BIGINT",
        ),
        "_dbclust_receive": Udf(streaming.receive, None, "BLOB"),
        "_dbclust_summarize": Udf(rounds.summarize, ["BIGINT", "BLOB"], "BOOLEAN"),
        "_dbclust_advance": Udf(rounds.advance, ["BIGINT"], "BOOLEAN"),
        "_dbclust_route": Udf(rounds.route, ["BIGINT", "BLOB", "BIGINT"], f"{pieces.SQL_TYPE}[]"),
        "_dbclust_work": Udf(rounds.work, ["BIGINT", pieces.SQL_TYPE], f"{pieces.SQL_TYPE}[]"),
        "_dbclust_checksum": Udf(models.checksum, None, "VARCHAR"),
        "_dbclust_add_starts": Udf(models.add_starts, None, "VARCHAR"),
        "_dbclust_load_model": Udf(models.load_model, None, "BIGINT"),
        "_dbclust_predict": Udf(models.predict, None, models.PREDICTION_TYPE),
        **{
            f"_dbclust_{name}": Udf(
                streaming.run_function, ["BIGINT", pieces.SQL_TYPE], streaming.return_type(function)
            )
            for name, function in all_functions().items()
        },
        # Last, since it is the sign that a database has them all.
        "_dbclust_bind": Udf(binding.bind, ["VARCHAR"], "VARCHAR", arrow=False),
    }
