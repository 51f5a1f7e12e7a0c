"""The UDFs of `sql/model.sql` and `sql/predict.sql`. They import the kernels only when they are called."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust import runtime
from dbclust.answers import to_arrow
from dbclust.call import speaking_for
from dbclust.request import read_request

from . import inboxes
from .jobs import start_job

PREDICTION_TYPE = "STRUCT(cluster INTEGER, distance DOUBLE)"
_FIELDS = {"cluster": "INTEGER", "distance": "DOUBLE"}

# The tickets of the latest statements. Nothing says when one ends, so each new one drops an old one's model.
_latest: deque[int] = deque()
_MOST_HELD = 4


class _Loaded(NamedTuple):
    """It can be loaded again, so it is dropped as soon as one that is filling would be."""

    predictor: Any
    is_filling: bool = True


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
    from dbclust.models import loading, refit

    request = read_request(requests[0].as_py())
    codes, *keys = [pa.array([], pa.int64())] if group_lists.null_count else _rows(group_lists).columns
    with speaking_for(request.call.function.name):
        return pa.array([refit.add_starts(request, loading.load_model(_rows(lists)), keys, codes.to_numpy())])


def load_model(requests: Any, tickets: Any, lists: Any) -> Any:
    """Under a new ticket, unless one is given."""
    from dbclust.models import loading, predicting

    request = read_request(requests[0].as_py())
    name, job = request.call.function.name, start_job(request)
    with runtime.running(job), speaking_for(name):
        loaded = _Loaded(predicting.Predictor(request, loading.load_model(_rows(lists))))
    ticket = inboxes.add(loaded, name, job, tickets[0].as_py())
    inboxes.renew(ticket)
    if tickets.null_count:
        _latest.append(ticket)
        if len(_latest) > _MOST_HELD:
            inboxes.remove(_latest.popleft())
    return to_arrow({"ticket": np.full(len(tickets), ticket)}, {"ticket": "BIGINT"})["ticket"]


def is_first(tickets: Any) -> Any:
    return pa.array(np.arange(len(tickets)) == 0)


def predict(*batch: Any) -> Any:
    """Takes a ticket and the columns that a `Predictor` takes. All NULL if the model is no longer held."""
    tickets, *columns = (column.chunk(0) for column in batch)
    if not inboxes.renew(tickets[0].as_py()):
        return pa.nulls(len(tickets), pa.struct({"cluster": pa.int32(), "distance": pa.float64()}))
    with inboxes.using(tickets) as loaded:
        fields = to_arrow(loaded.predictor.predict(columns), _FIELDS)
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))
