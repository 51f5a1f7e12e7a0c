"""A transaction on the server, a DuckDB connection beside it, and the way that rows take between the two."""

import atexit
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from dbclust.engines.duckdb import templates as duckdb_sql
from dbclust.engines.duckdb.connection import connect
from dbclust.engines.postgres.columns import Reading
from dbclust.engines.postgres.server import Server, transaction
from dbclust.engines.postgres.syntax import literal
from dbclust.engines.postgres.urls import Url
from dbclust.runtime.errors import TooLargeError

ROWS_A_BATCH = 1 << 20
_LONGEST_INLINE = 256 << 20

Config = Mapping[str, Any] | None


@contextmanager
def session(url: Url, isolation: str, config: Config) -> Iterator["Session"]:
    database = _database(os.getpid(), json.dumps(dict(config or {}), sort_keys=True, default=str))
    with database.cursor() as local, transaction(url, isolation) as server:
        local.execute("SET search_path = 'memory.main,dbclust.main'; SET enable_progress_bar = false")
        opened = Session(server, local)
        try:
            yield opened
        except KeyboardInterrupt:
            local.interrupt()
            raise
        opened.drop_temporaries()


@cache
def _database(process: int, config_json: str) -> duckdb.DuckDBPyConnection:
    """It is kept, since registering takes longer than a small call. A session's tables go with its cursor."""
    spill = tempfile.mkdtemp(prefix="dbclust-")
    atexit.register(shutil.rmtree, spill, ignore_errors=True)
    return connect(config={"temp_directory": spill} | json.loads(config_json))


class Session:
    def __init__(self, server: Server, local: duckdb.DuckDBPyConnection) -> None:
        self.server, self.local = server, local
        self._numbers = itertools.count()
        self._drops: list[str] = []

    def _new_name(self) -> str:
        return f"__dbclust_{next(self._numbers)}"

    def create_temporary(self, kind: str, definition: str) -> str:
        """A TABLE or a VIEW on the server. Returns its name, which no table of the user's can hide."""
        name = self._new_name()
        self.server.execute(f"CREATE TEMP {kind} {name} {definition}")
        self._drops.append(f"DROP {kind} pg_temp.{name}")
        return f"pg_temp.{name}"

    def drop_temporaries(self) -> None:
        """Behind a pooler, the server's session outlives ours."""
        while self._drops:
            self.server.execute(self._drops.pop())

    def fetch(self, rows: str, readings: Mapping[str, Reading]) -> str:
        """The name of a local view with these columns. `rows` follows FROM. What has nothing `sent` is NULL."""
        table, view = self._new_name(), self._new_name()
        aliases = {name: f"c{place}" for place, (name, own) in enumerate(readings.items()) if own.sent}
        sent = ", ".join(f"{readings[name].sent} AS {alias}" for name, alias in aliases.items()) or "true"
        received = (
            ", ".join(f"{readings[name].value(alias)} AS {alias}" for name, alias in aliases.items())
            or "true"
        )
        for number, batch in enumerate(self.server.batches(f"SELECT {sent} FROM {rows}")):
            self.local.register("__dbclust_batch", batch)
            into = f"INSERT INTO {table}" if number else f"CREATE TEMP TABLE {table} AS"
            self.local.execute(f"{into} SELECT {received} FROM __dbclust_batch")
        self.local.unregister("__dbclust_batch")
        values = (
            f"{aliases.get(n) or own.value('NULL')} AS {duckdb_sql.identifier(n)}"
            for n, own in readings.items()
        )
        self.local.execute(f"CREATE TEMP VIEW {view} AS SELECT {', '.join(values)} FROM {table}")
        return view

    def store(self, query: str) -> str:
        """The name of a local table with its rows. An error would lose its type if it came from a stream."""
        table = self._new_name()
        self.local.execute(f"CREATE TEMP TABLE {table} AS {query}")
        return table

    def local_batches(self, query: str) -> Iterator[Any]:
        with self.local.sql(query).to_arrow_reader(ROWS_A_BATCH) as reader:
            yield from reader

    def send(self, types: Mapping[str, str], batches: Iterable[Any]) -> str:
        """SQL for these rows on the server, to follow FROM. `types` are PostgreSQL's, by name."""
        columns = ", ".join(f"{name} {type_}" for name, type_ in types.items())
        if not self.server.may_copy:
            return f"(SELECT * FROM json_to_recordset({literal(_as_json(batches))}) AS sent({columns}))"
        # Rows of up to a page are not worth compressing.
        table = self.create_temporary("TABLE", f"({columns}) WITH (toast_tuple_target = 8000)")
        for batch in batches:
            self.server.copy(table.removeprefix("pg_temp."), batch)
        return table


def _as_json(batches: Iterable[Any]) -> str:
    """With all values as text, since JSON has no infinity."""
    pieces, length = [], 0
    for batch in batches:
        texts = [
            (f.name, pa.list_(pa.string()) if pa.types.is_list(f.type) else pa.string()) for f in batch.schema
        ]
        hexed = [
            pa.array([f"\\x{value.hex()}" for value in column.to_pylist()], pa.string())
            if pa.types.is_binary(column.type)
            else column
            for column in batch.columns
        ]
        rows = pa.record_batch(hexed, batch.schema.names).cast(pa.schema(texts)).to_pylist()
        pieces.append(json.dumps(rows, separators=(",", ":"), ensure_ascii=False)[1:-1])
        if (length := length + len(pieces[-1])) > _LONGEST_INLINE:
            raise TooLargeError(
                "without a temporary table, the result must go back inside the statement, and it is over "
                f"{_LONGEST_INLINE >> 20} MB. Connect to the primary, as a role with the TEMPORARY privilege."
            )
    return f"[{','.join(filter(None, pieces))}]"
