"""The UDFs that a database needs. Each is a module-level function: DuckDB may outlive a closure."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dbclust.functions import all_functions

from . import binding, streaming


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
        "_dbclust_plan": Udf(binding.plan, ["VARCHAR"], "VARCHAR", arrow=False),
        "_dbclust_open": Udf(streaming.open_inbox, ["VARCHAR", "BIGINT", "VARCHAR[][]"], "BIGINT"),
        "_dbclust_receive": Udf(streaming.receive, None, "BOOLEAN"),
        **{
            f"_dbclust_{name}": Udf(
                streaming.run_function, ["BIGINT", "BIGINT"], streaming.return_type(function)
            )
            for name, function in all_functions().items()
        },
        # Last, since it is the sign that a database has them all.
        "_dbclust_bind": Udf(binding.bind, ["VARCHAR"], "VARCHAR", arrow=False),
    }
