"""The UDFs of `sql/model.sql`, `predict.sql` and `drift.sql`. They import the kernels only when they are called."""

import math
import time
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.execution.answers import answer_types, to_arrow
from dbclust.execution.request import read_request
from dbclust.features.rows import as_numpy
from dbclust.functions.stored import cluster_drift
from dbclust.functions.stored.cluster_model import STATE_TYPE
from dbclust.runtime.messages import speaking_for

from . import inboxes, pieces
from .jobs import enter_statement, start_job
from .streaming import numbered_list

KEPT_TYPE = f"STRUCT(place BIGINT, old_group BIGINT, is_kept BOOLEAN, state {STATE_TYPE})[]"
DRIFT_TYPE = (
    f"STRUCT(part BIGINT, {', '.join(f'{o.name} {o.type}' for o in cluster_drift.FUNCTION.outputs)})[]"
)

# Nothing tells a UDF whether its reader has finished or only paused. So a statement's model is kept, until its
# connection's next call, or until it has lain idle for a while and newer ones need the room.
MOST_HELD = 256
MOST_BYTES_HELD = 32_000_000
IDLE_SECONDS = 30.0

_ROWS_A_CHUNK = 1 << 15


@dataclass
class _Loaded:
    """last_used: never, while the statement may still be computing its source."""

    predictor: Any
    types: dict[str, str]
    size: int
    last_used: float = math.inf
    is_filling = False


_predictors: WeakValueDictionary[tuple[str, str], Any] = WeakValueDictionary()  # by request and checksum


def _rows(lists: Any) -> Any:
    return pa.RecordBatch.from_struct_array(lists.chunk(0)[:1].flatten())


def checksum(lists: Any) -> Any:
    from dbclust.models import checksum, signature

    if lists.null_count:
        return pa.nulls(1, pa.string())
    rows = _rows(lists)
    found = signature.read_signature({field.name: field.type for field in rows.schema})
    return pa.array([checksum.checksum(found, dict(zip(rows.schema.names, rows.columns, strict=True)))])


def add_starts(requests: Any, lists: Any, group_lists: Any) -> Any:
    from dbclust.models import refit

    request = read_request(requests[0].as_py())
    codes, *keys = [pa.array([], pa.int64())] if group_lists.null_count else _rows(group_lists).columns
    with speaking_for(request.call.function.name):
        return pa.array([refit.add_starts(request, _rows(lists), keys, codes.to_numpy())])


def keep_groups(requests: Any, lists: Any, replaced: Any) -> Any:
    """For each of the old model's rows: its place from 1, its group, whether a refit keeps it, and then its state."""
    from dbclust.models import refit

    request = read_request(requests[0].as_py())
    with speaking_for(request.call.function.name):
        old = refit.old_rows(request, _rows(lists), np.array(replaced[0].as_py() or [], np.int64))
    states = old.kept["state"].combine_chunks().take(pa.array(old.is_kept.cumsum() - 1, mask=~old.is_kept))
    entries = pa.StructArray.from_arrays(
        [pa.array(np.arange(len(states)) + 1), pa.array(old.groups), pa.array(old.is_kept), states],
        ["place", "old_group", "is_kept", "state"],
    )
    return pieces.in_one_list(entries, 1)


def load_model(requests: Any, lists: Any, connections: Any, queries: Any) -> Any:
    from dbclust.models import loading, predicting

    request, rows = read_request(requests[0].as_py()), _rows(lists)
    name, job = request.call.function.name, start_job(request)
    with runtime.running(job), speaking_for(name):
        model = loading.load_model(rows)
        key = (request.text, model.checksum)
        _predictors[key] = predictor = _predictors.get(key) or predicting.predictor_for(request, model)
    statement = enter_statement(
        request, connections, queries
    )  # only now, as the last may have held this model
    ticket = inboxes.add(
        _Loaded(predictor, answer_types(request.call.function), rows.nbytes), name, job, statement
    )
    _make_room()
    return to_arrow({"ticket": np.array([ticket])}, {"ticket": "BIGINT"})["ticket"]


def _make_room() -> None:
    held = inboxes.holding(_Loaded)
    kept: set[int] = set()
    total, idle_since = 0, time.monotonic() - IDLE_SECONDS
    for newer, (ticket, loaded) in enumerate(reversed(held)):
        size = 0 if id(loaded.predictor) in kept else loaded.size
        is_over = newer >= MOST_HELD or (size and total + size > MOST_BYTES_HELD)
        if is_over and loaded.last_used <= idle_since:
            inboxes.remove(ticket)
        else:
            kept.add(id(loaded.predictor))
            total += size


def predict(*batch: Any) -> Any:
    """Takes a ticket and the columns that a `Predictor` takes."""
    tickets, *columns = (column.chunk(0) for column in batch)
    with inboxes.using(tickets) as loaded:
        fields = to_arrow(loaded.predictor.predict(columns), loaded.types)
        loaded.last_used = time.monotonic()
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def predict_all(tickets: Any, first_numbers: Any, lists: Any) -> Any:
    """Takes one list of all the rows, each with its number. DuckDB's threads may have added them in any order."""
    numbers, *columns = _rows(lists).columns
    with inboxes.working_on(tickets) as loaded:

        def predict_some(start: int, stop: int) -> dict[str, Any]:
            return to_arrow(loaded.predictor.predict([own[start:stop] for own in columns]), loaded.types)

        parts = runtime.run_chunks(predict_some, len(numbers), chunk=_ROWS_A_CHUNK, name="labelling")
        loaded.last_used = time.monotonic()
    fields = {name: pa.concat_arrays([part[name] for part in parts]) for name in loaded.types}
    if (np.diff(places := as_numpy(numbers)) < 0).any():
        order = to_arrow({"order": places.argsort(kind="stable")}, {"order": "BIGINT"})["order"]
        fields = {name: column.take(order) for name, column in fields.items()}
    return numbered_list(fields, first_numbers[0].as_py(), 1)


def report_drift(tickets: Any, lists: Any) -> Any:
    from dbclust.models.drift.report import drift_report

    with inboxes.using(tickets) as loaded:
        fields = drift_report(loaded.predictor.model, _rows(lists))
    inboxes.remove(tickets[0].as_py())
    return pieces.in_one_list(pa.StructArray.from_arrays(list(fields.values()), list(fields)), 1)
