"""The subject of tests/test_promises.py, with every call run by Spark.

The promises write their tables and sources in DuckDB's dialect. So DuckDB makes those rows, and hands them over.
"""

import re
from typing import NamedTuple

import duckdb

import dbclust
from tests.test_promises import Subject

VIEW = "rows_in_spark"


class Result(NamedTuple):
    frame: object

    @property
    def types(self):
        return [field.dataType.typeName().upper() for field in self.frame.schema]

    def to_arrow_table(self):
        return self.frame.toArrow()

    def fetchall(self):
        return [tuple(row) for row in self.frame.collect()]


class Connection:
    """Sends each query to Spark, and keeps the tables in DuckDB."""

    def __init__(self, spark, con):
        self.spark, self.store = spark, con
        self.register, self.unregister = con.register, con.unregister

    def sql(self, query):
        try:
            return Result(dbclust.spark.sql(self.spark, query))
        except dbclust.DbclustError as error:
            raise duckdb.Error(str(error)) from error

    def execute(self, statement):
        if VIEW not in statement:
            return self.store.execute(statement)
        creation, query = re.fullmatch(r"(.* AS) (FROM .*)", statement).groups()
        self.store.register("labelled", self.sql(query).to_arrow_table())
        return self.store.execute(f"{creation} FROM labelled")

    def hand_over(self, source):
        """A source that fails when it is read does so on Spark too."""
        from pyspark.sql.pandas.types import from_arrow_schema  # without PySpark, the tests must still skip

        rows = self.store.sql(f"FROM {source}" if source.isidentifier() else source)
        is_point = {
            name: str(type_) == "GEOMETRY" for name, type_ in zip(rows.columns, rows.types, strict=True)
        }
        rows = rows.project(
            ", ".join(f'ST_AsWKB("{n}") AS "{n}"' if is_point[n] else f'"{n}"' for n in is_point)
        )
        try:
            table = rows.to_arrow_table()
            # Connect infers no schema from an empty table.
            frame = self.spark.createDataFrame(table if len(table) else [], from_arrow_schema(table.schema))
        except duckdb.InvalidInputException:
            nulls = ", ".join(
                f'NULL::{type_} AS "{name}"' for name, type_ in zip(rows.columns, rows.types, strict=True)
            )
            schema = self.spark.createDataFrame(self.store.sql(f"SELECT {nulls}").to_arrow_table()).dtypes
            failing = (f"CAST(raise_error('scanned') AS {type_}) AS `{name}`" for name, type_ in schema)
            frame = self.spark.range(1).selectExpr(*failing)
        if any(is_point.values()):
            frame = frame.selectExpr(
                *(f"st_geomfromwkb(`{n}`) AS `{n}`" if is_point[n] else f"`{n}`" for n in is_point)
            )
        frame.createOrReplaceTempView(VIEW)


class SparkSubject(Subject):
    def __init__(self, method, spark, con):
        super().__init__(method, Connection(spark, con))

    def call(self, source="t", **options):
        self.con.hand_over(source)
        return super().call(VIEW, **options)

    def sql(self, source="t", **options):
        self.con.hand_over(source)
        return super().sql(VIEW, **options)
