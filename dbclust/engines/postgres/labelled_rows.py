"""A method's result as a query on the server. Only the labels travel: the rows are read where they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.engines.common.templates import render
from dbclust.engines.duckdb.in_place.runs import KEY
from dbclust.engines.postgres.relations import ServerRelation
from dbclust.engines.postgres.returning import sending
from dbclust.engines.postgres.session import Session
from dbclust.engines.postgres.syntax import identifier
from dbclust.execution.request import Request
from dbclust.execution.result_columns import result_names


def labelled_query(session: Session, request: Request, call: str, source: ServerRelation) -> str:
    """`call` is DuckDB's, on rows that have their ctid as `KEY`."""
    names, width = result_names(request), len(source.columns)
    result = session.store(f"SELECT {KEY}, {', '.join(map(identifier, names[width:]))} FROM {call}")
    rows = session.local.table(result)
    sendings = [
        sending(session, name, type_) for name, type_ in zip(names[width:], rows.types[1:], strict=True)
    ]
    batches = session.local_batches(f"SELECT {KEY}, {', '.join(own.sent for own in sendings)} FROM {result}")
    runs = (_in_runs(batch.column(0).to_numpy(), batch.columns[1:]) for batch in batches)
    arrays = {f"a{place}": f"{own.type}[]" for place, own in enumerate(sendings)}
    table = session.send({"first_key": "bigint", "last_key": "bigint"} | arrays, runs)
    values = [f"found.c{place}" for place in range(width)]
    values += [own.value(f"run.a{place}[found.place]") for place, own in enumerate(sendings)]
    return render(
        "postgres_labelled",
        columns=", ".join(
            f"{value} AS {identifier(name)}" for value, name in zip(values, names, strict=True)
        ),
        arrays=", ".join(f"{name}[:] AS {name}" for name in arrays),
        runs=table,
        source_columns="".join(f", {column.sql} AS c{place}" for place, column in enumerate(source.columns)),
        table=source.rows,
        count=rows.shape[0],
    )


def _in_runs(keys: Any, columns: Sequence[Any]) -> Any:
    """A row for each run of consecutive keys that differ only in their last byte."""
    starts = np.flatnonzero((np.diff(keys, prepend=-2) != 1) | (keys & 255 == 0))
    bounds = np.append(starts, len(keys)).astype(np.int32)
    arrays = {f"a{place}": pa.ListArray.from_arrays(bounds, column) for place, column in enumerate(columns)}
    return pa.record_batch({"first_key": keys[starts], "last_key": keys[bounds[1:] - 1]} | arrays)
