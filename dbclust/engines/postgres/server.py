"""One transaction on a PostgreSQL server, through ADBC. No other module knows the driver."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbclust.engines.common.templates import render
from dbclust.engines.postgres.failures import ServerError, failure, said_by_driver
from dbclust.engines.postgres.urls import Url
from dbclust.runtime.errors import DbclustError

_OLDEST_VERSION = 14  # the first that can scan a range of ctids
_ITEM_OIDS = {"int16": 21, "int32": 23, "int64": 20, "double": 701}
_T = TypeVar("_T")


@contextmanager
def transaction(url: Url, isolation: str) -> Iterator["Server"]:
    """It commits if the block succeeds. Closing the connection rolls it back."""
    server = Server(url)
    try:
        server.begin(isolation)
        yield server
        server.execute("COMMIT")
    finally:
        server.close()


class Server:
    """Raises no error of the driver's, even as a cause: libpq's messages may quote the URL."""

    may_copy = False

    def __init__(self, url: Url) -> None:
        if find_spec("adbc_driver_postgresql") is None:
            raise DbclustError(
                "PostgreSQL needs its driver. Install it with: pip install 'dbclust[postgres]'"
            )
        from adbc_driver_postgresql import dbapi

        self._errors = (dbapi.Error, OSError, pa.ArrowException)
        connecting = _in_background(lambda: dbapi.connect(url.secret, autocommit=True))
        if isinstance(error := connecting.exception(), Exception):
            raise ServerError(
                f"cannot connect to PostgreSQL: {url.scrub(said_by_driver(error)).rstrip('.?')}. Check the URL. "
                "In a password there, write @ as %40, / as %2F and % as %25."
            )
        self._connection = connecting.result()
        self._open_cursors: WeakSet[Any] = WeakSet()

    def begin(self, isolation: str) -> None:
        self.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        [(version, self.may_copy, *_)] = self.rows(render("postgres_begin"))
        if version < _OLDEST_VERSION:
            raise ServerError(f"this is PostgreSQL {version}, and dbclust needs {_OLDEST_VERSION} or later.")

    def close(self) -> None:
        for cursor in self._open_cursors:  # of a result that an error left half read
            cursor.close()
        self._connection.close()

    def execute(self, statement: str) -> int:
        """Returns how many rows it wrote."""
        with self._cursor() as cursor:
            cursor.adbc_statement.set_sql_query(statement)
            return int(self._run(cursor.adbc_statement.execute_update, is_commit=statement == "COMMIT"))

    def describe(self, statement: str) -> Any:
        """The Arrow schema of its result. It does not run."""
        with self._cursor() as cursor:
            return self._run(lambda: cursor.adbc_execute_schema(statement))

    def batches(self, query: str, by_copy: bool = True) -> Iterator[Any]:
        """At least one, which may be empty. Only a query that could stand in a CTE can come `by_copy`."""
        with self._cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": str(by_copy).lower()})
            reader = self._run(lambda: cursor.execute(query + "\n").fetch_record_batch())
            yield pa.RecordBatch.from_pylist([], reader.schema)
            while (batch := self._run(lambda: next(reader, None))) is not None:
                yield pa.RecordBatch.from_arrays(
                    list(map(_with_infinities, batch.columns)), schema=batch.schema
                )

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        columns = pa.Table.from_batches(self.batches(query)).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def copy(self, table: str, batch: Any) -> None:
        """Into a temporary table whose columns have the batch's names and types."""
        batch = pa.record_batch(list(map(_packed, batch.columns)), batch.schema.names)
        with self._cursor() as cursor:
            self._run(lambda: cursor.adbc_ingest(table, batch, "append", temporary=True))

    def _cursor(self) -> Any:
        self._open_cursors.add(cursor := self._connection.cursor())
        return cursor

    def _run(self, step: Callable[[], _T], is_commit: bool = False) -> _T:
        """On another thread, so that Ctrl-C reaches this one, which then has the server stop."""
        running = _in_background(step)
        try:
            error = running.exception()
        except BaseException:
            while not running.done():
                with suppress(*self._errors):
                    self._connection.adbc_cancel()
                wait([running], 0.2)
            raise
        if isinstance(error, self._errors):
            status = self._connection.adbc_connection.get_option("adbc.postgresql.transaction_status")
            raise failure(error, status != "unknown", is_commit)
        return running.result()


def _in_background(step: Callable[[], _T]) -> "Future[_T]":
    """A daemon, so that a server which never answers cannot keep the program from ending."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(step())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _packed(column: Any) -> Any:
    """Lists of numbers in PostgreSQL's binary form, which COPY takes as it is. The driver is far slower at that."""
    item_oid = _ITEM_OIDS.get(str(column.type.value_type)) if pa.types.is_list(column.type) else None
    if item_oid is None or column.null_count or column.values.null_count:
        return column
    values, bounds = column.values.to_numpy(), column.offsets.to_numpy()
    items = np.empty(len(values), [("bytes", ">i4"), ("value", values.dtype.newbyteorder(">"))])
    items["bytes"], items["value"] = values.itemsize, values
    # Its dimensions, whether it has NULLs, the items' type, their number, and the first index.
    heads = np.tile(np.array([1, 0, item_oid, 0, 1], ">i4"), (len(column), 1))
    heads[:, 3] = np.diff(bounds)
    buffers = [None, pa.py_buffer(bounds * items.itemsize), pa.py_buffer(items)]
    bodies = pa.Array.from_buffers(pa.binary(), len(column), buffers)
    return pc.binary_join_element_wise(pa.array(list(map(bytes, heads)), pa.binary()), bodies, b"")


def _with_infinities(column: Any) -> Any:
    """The driver moves `infinity` to Unix's epoch like any time, which overflows. This gives it DuckDB's value."""
    if pa.types.is_timestamp(column.type):
        whole, epoch = pa.int64(), 946_684_800_000_000
    elif pa.types.is_date32(column.type):
        whole, epoch = pa.int32(), 10_957
    else:
        return column
    numbers, most = column.view(whole), 2 ** (whole.bit_width - 1) - 1
    for sent, meant in ((epoch - most - 2, most), (epoch - most - 1, -most)):
        numbers = pc.if_else(pc.equal(numbers, sent), pa.scalar(meant, whole), numbers)
    return numbers.view(column.type)
