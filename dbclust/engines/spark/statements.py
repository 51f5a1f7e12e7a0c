"""Running a statement: each call in it is replaced by a name for that call's DataFrame."""

import logging
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from pyspark.errors import AnalysisException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import YearMonthIntervalType

from dbclust.engines.common.call_sites import Argument, CallSite, by_name, replace_calls
from dbclust.engines.common.csv_columns import Needs, needs_of
from dbclust.engines.common.python_calls import plain
from dbclust.engines.common.source_text import as_query, as_subquery, is_query, name_parts
from dbclust.engines.spark import plans, session
from dbclust.engines.spark.columns import identifier, type_name
from dbclust.engines.spark.files import ENDING, files_sql, read_files
from dbclust.engines.spark.session import MEMORY_SETTING
from dbclust.engines.spark.syntax import SPARK, defines_a_view
from dbclust.features.schema import Schema
from dbclust.functions.calls import check_call
from dbclust.functions.declarations import Function
from dbclust.functions.options import Relation
from dbclust.functions.spelling import Caller
from dbclust.runtime.errors import ArgumentError, DbclustError
from dbclust.runtime.messages import show, speaking_for

_QUOTED_NAME = re.compile(r"((\w+|`([^`]|``)+`)(\.|$))+")

# The shared code gives its advice in DuckDB's terms.
_IN_SPARK_TERMS = {
    "half of memory_limit": MEMORY_SETTING,
    "Raise memory_limit": f"Raise {MEMORY_SETTING}",
    "USING SAMPLE": "TABLESAMPLE",
}


def run_statement(spark: SparkSession, text: str, args: Mapping[str, Any] | None) -> DataFrame:
    with Statement(spark, args) as statement:
        return (statement.define if defines_a_view(text) else statement.run)(statement.rewrite(text))


class Statement:
    """The calls of one statement. On leaving, it puts an error of ours in Spark's terms."""

    def __init__(self, spark: SparkSession, args: Mapping[str, Any] | None = None) -> None:
        if not hasattr(spark, "createDataFrame"):  # the two kinds of session have no class in common
            raise ArgumentError(
                "dbclust.spark takes a SparkSession first, as in dbclust.spark.sql(spark, query)."
            )
        if not isinstance(args, Mapping | None):
            raise ArgumentError("args must be a dict. Write :name in the query where a value goes.")
        self._spark, self._args = spark, dict(args or {})
        self._results: dict[str, DataFrame] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._results.clear()  # or a traceback would keep them held
        if isinstance(error, DbclustError):
            for duckdb_words, spark_words in _IN_SPARK_TERMS.items():
                error.args = (str(error).replace(duckdb_words, spark_words),)

    def run(self, text: str) -> DataFrame:
        return session.query(self._spark, text, self._named_in(text), self._args or None)

    def define(self, text: str) -> DataFrame:
        """Spark reads a view's text again at each use, so its calls become views for the session."""
        with ExitStack() as unless_defined:
            for name, result in self._named_in(text).items():
                result.createTempView(name)
                unless_defined.callback(self._spark.catalog.dropTempView, name)
            defined = self._spark.sql(text, self._args or None)
            unless_defined.pop_all()
        return defined

    def rewrite(self, text: str, outer_ctes: tuple[str, ...] = ()) -> str:
        return replace_calls(
            text, SPARK, lambda site: self._name_for(site._replace(ctes=outer_ctes + site.ctes))
        )

    def call(self, function: Function, arguments: Mapping[str, Any], ctes: tuple[str, ...] = ()) -> DataFrame:
        """An argument may be a DataFrame wherever it may name a table."""
        frames = {name: value for name, value in arguments.items() if isinstance(value, DataFrame)}
        values = {
            name: f"__dbclust_{name}" if name in frames else plain(value) for name, value in arguments.items()
        }
        call = check_call(function, values)
        relations = call.given_as(Relation)
        with speaking_for(function.name):
            for name in frames.keys() - relations.keys():
                raise ArgumentError(f"{name} takes no DataFrame.")
            plans.check_served(function, relations)
            source = values["source"]
            caller = Caller("python", "spark") if "source" in frames else _caller_in_sql(source)
            # The source comes last, since a model says how a CSV file's columns are to be read.
            for name in sorted(relations.keys() - frames.keys(), key=lambda name: name == "source"):
                schemas = {
                    o: Schema.of((f.name, type_name(f.dataType)) for f in frames[o].schema) for o in frames
                }
                frames[name] = self._read(relations[name], ctes, needs_of(call, schemas))
            return plans.run(function, values | {"source": caller.sign(source)}, frames)

    def _named_in(self, text: str) -> dict[str, DataFrame]:
        return {name: result for name, result in self._results.items() if name in text}

    def _name_for(self, site: CallSite) -> str:
        with speaking_for(site.function.name):
            named = by_name(site)
            values = {name: self._value(name, argument) for name, argument in named.items()}
        name = f"__dbclust_{site.function.name}_{uuid.uuid4().hex}"
        self._results[name] = self.call(site.function, values, site.ctes)
        return name

    def _value(self, name: str, argument: Argument) -> Any:
        """Spark evaluates it, on the driver, so that it means what it would anywhere else in the statement."""
        if argument.is_table:
            return argument.sql
        try:
            with _unlogged():
                value = self.run(f"SELECT ({argument.sql}\n) FROM VALUES (0)")
        except AnalysisException as error:
            raise ArgumentError(
                f"{name} must be a constant, not {argument.sql}. Put a table's or a column's name in quotes, and "
                "name an option with := or =>, as in metric := 'cosine'; a single = is a comparison."
            ) from error
        if isinstance(value.schema[0].dataType, YearMonthIntervalType):
            raise ArgumentError(f"{name} is in months or years, whose lengths vary. Give it in days.")
        return value.collect()[0][0]

    def _read(self, source: str, ctes: tuple[str, ...], needs: Needs) -> DataFrame:
        if is_query(source):
            query = self.rewrite(as_query(source).rstrip().rstrip(";"), ctes)
            return self._select(f"({query}\n)", ctes)
        try:
            with _unlogged():
                return self._select(_table_sql(source), ctes)
        except AnalysisException as error:
            if "/" in source or ENDING.search(source):
                return read_files(self._spark, source, needs)
            raise ArgumentError(f"Spark cannot read {show(source)}. {error.getMessage()}") from error

    def _select(self, table: str, ctes: tuple[str, ...]) -> DataFrame:
        for clause in reversed(ctes):
            table = f"({clause}\nSELECT * FROM {table})"
        return self.run(f"SELECT * FROM {table}")


def _table_sql(source: str) -> str:
    is_quoted = "`" in source and _QUOTED_NAME.fullmatch(source)
    return source if is_quoted else ".".join(map(identifier, name_parts(source)))


def _caller_in_sql(source: str) -> Caller:
    if is_query(source):
        relation = as_subquery(as_query(source))
    else:
        relation = files_sql(source) if "/" in source or ENDING.search(source) else _table_sql(source)
    return Caller("sql", "spark", source=source, relation=relation)


@contextmanager
def _unlogged() -> Iterator[None]:
    """PySpark logs each AnalysisException with its JVM stack, even one that is caught."""
    logger = PySparkLogger.getLogger("SQLQueryContextLogger")

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
