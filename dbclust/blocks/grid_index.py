"""What `grid_index` asks of Python, for a table over the memory budget: the refusals, and each group's scaling."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dbclust.blocks import groups, overview
from dbclust.blocks.passes import Group, Pass, Passes, Records, through
from dbclust.blocks.records import joined, pack, unpack
from dbclust.features.dataset import arrange
from dbclust.features.rows import SourceRows
from dbclust.indexing.building import scaling_columns
from dbclust.request import Request

_BATCHES_A_PASS = 2


def fit_scalings(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[dict[str, Any]]:
    """A group's code is its first row."""
    reading = yield from overview.read_table(request, count, text_samples)
    if request.call.scale == "none":
        return scaling_columns([], [])
    layout = yield from groups.lay_out(reading, count)
    outcomes = yield from groups.for_each_group(reading, layout.large, _nothing_more)
    large = {code: outcome.group.space for code, outcome in outcomes.items() if outcome.group}
    codes, spaces = list(large), list(large.values())

    batches = np.setdiff1d(np.r_[layout.bucket_batches, layout.code_batches], groups.LARGE)
    for first in range(0, len(batches), _BATCHES_A_PASS):
        gather = partial(_rows_of, layout, batches[first : first + _BATCHES_A_PASS])
        records = yield from through(reading.encoded, _once(Pass(gather, joined, "scaling")))
        if len(records):
            sides = {option: unpack(records, option) for option in reading.selection.sides}
            rows = SourceRows(len(records), [], sides, unpack(records, "group", np.int64))
            values, usable = unpack(records, "values"), np.ones(len(records), np.bool_)
            dataset = arrange(request.call, rows, values, reading.encoding, usable, reading.weight_step)
            codes += records["group"][dataset.group_rows()].tolist()
            spaces.append(dataset.space)
    return scaling_columns(codes, spaces)


def _nothing_more(group: Group) -> Passes[None]:
    yield from ()


def _once(step: Pass) -> Passes[Any]:
    return (yield step)


def _rows_of(layout: groups.Layout, batches: Any, encoded: overview.Encoded) -> Records:
    values, sides, codes, _, usable = encoded
    assert codes is not None
    rows = np.flatnonzero(np.isin(layout.batches(codes), batches) & (True if usable is None else usable))
    return pack(
        {"group": codes[rows], "values": values[rows]} | {name: side[rows] for name, side in sides.items()}
    )
