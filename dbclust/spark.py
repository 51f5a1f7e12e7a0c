"""The same functions on Apache Spark. PySpark is imported by the first call, not before."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dbclust.runtime.errors import ArgumentError, DbclustError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

__all__ = ["cluster", "sql"]


def sql(spark: "SparkSession", query: str, args: Mapping[str, Any] | None = None) -> "DataFrame":
    """`spark.sql(query, args)`, with dbclust's functions allowed wherever a table may stand.

    Each call reads its source and fits before this returns. `args` are the values of `:name` markers.
    """
    _require_pyspark()
    from dbclust.engines.spark.statements import run_statement

    return run_statement(spark, query, args)


def cluster(data: "DataFrame", method: str = "auto_cluster", /, **options: Any) -> "DataFrame":
    """Every row of `data` with its cluster. `method` names any of the SQL functions, and `options` are its own.

    An option that names a table, such as `model`, also takes a DataFrame.
    """
    _require_pyspark()
    from pyspark.sql import DataFrame

    from dbclust.engines.common.python_calls import as_keyword, own_errors
    from dbclust.engines.spark.statements import Statement
    from dbclust.functions.registry import find_function

    with own_errors(as_keyword):
        if not isinstance(data, DataFrame):
            raise ArgumentError(
                f"dbclust.spark.cluster takes a Spark DataFrame, not {type(data).__name__}. "
                "For any other rows, use dbclust.cluster."
            )
        if "source" in options:
            raise ArgumentError("the rows come before the method's name. Leave source out.")
        with Statement(data.sparkSession) as statement:
            return statement.call(find_function(method), options | {"source": data})


def _require_pyspark() -> None:
    if find_spec("pyspark") is None:
        raise DbclustError("dbclust.spark needs PySpark. Install it with: pip install 'dbclust[spark]'")
