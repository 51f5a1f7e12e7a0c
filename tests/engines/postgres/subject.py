"""What the tests of PostgreSQL share."""

import time

import pyarrow as pa

import dbclust
from dbclust.engines.duckdb.in_place.runs import LabelRun
from scripts.scratch_postgres import url_of
from tests.helpers import blobs

ROWS = 600
POINTS = pa.table({"id": range(ROWS), **dict(zip("xy", blobs(ROWS, count=3, seed=2).T.copy(), strict=True))})


class Database:
    def __init__(self, folder, other):
        self.folder, self.url, self.other = folder, url_of(folder), other

    def sql(self, query, **options):
        """Through dbclust. The rows come as tuples."""
        return rows_of(dbclust.postgres.sql(self.url, query, **options))

    def label(self, table="points", method="kmeans", **options):
        return dbclust.label(self.url, table, method, **({"k": 3} if method == "kmeans" else {}) | options)

    def run(self, statements):
        self.other.execute(statements)

    def ask(self, query):
        return self.other.execute(query).fetchall()

    def make_points(self, name):
        self.run(f"CREATE TABLE {name} (id int, x float8, y float8)")
        with self.other.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows_of(POINTS):
                copy.write_row(row)

    def types(self, table="points"):
        return dict(
            self.ask(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
                f"WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
            )
        )

    def as_role(self, grants=""):
        """The URL of a role with a password, and no privileges but these."""
        if not self.ask("SELECT 1 FROM pg_roles WHERE rolname = 'analyst'"):
            self.run("CREATE ROLE analyst LOGIN PASSWORD 's3cr@t'")
        self.run(f"GRANT USAGE ON SCHEMA public TO analyst; {grants}")
        return url_of(self.folder, "analyst:s3cr%40t")

    def wait_until(self, condition):
        """Of another client's row in `pg_stat_activity`."""
        query = f"SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND {condition}"
        for _ in range(6000):
            if found := self.ask(query):
                return found[0][0]
            time.sleep(0.01)
        raise TimeoutError(condition)


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def while_computing(monkeypatch, action):
    """Has the next `label` do this after it has read the rows, and before it writes."""
    find_labels = LabelRun.find_labels

    def interrupted(*arguments):
        monkeypatch.setattr(LabelRun, "find_labels", find_labels)
        action()
        return find_labels(*arguments)

    monkeypatch.setattr(LabelRun, "find_labels", interrupted)
