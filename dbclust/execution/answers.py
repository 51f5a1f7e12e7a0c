"""A function's answer for a source's rows, as Arrow. Every engine's UDF ends here."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from dbclust.execution.request import Request
from dbclust.features.rows import SourceRows
from dbclust.functions.declarations import Function, Method, Report, load
from dbclust.runtime.messages import speaking_for

_ARROW_TYPES = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "VARCHAR": pa.string(),
}


def answer_types(function: Function) -> dict[str, str]:
    """The answer's columns and their SQL types. A choice travels as its position."""
    own = {o.name: "TINYINT" if o.choices else o.sent_as or o.type for o in function.outputs}
    if isinstance(function, Method):
        return {"cluster": "INTEGER", **own}
    marks = {"asks_for_more": "BOOLEAN"} if is_in_parts(function) else {}
    return {"group_row": "BIGINT", "source_row": "BIGINT", **own, **marks}


def is_in_parts(function: Function) -> bool:
    return isinstance(function, Report) and function.in_parts


@cache
def arrow_type(sql_type: str) -> Any:
    if sql_type in _ARROW_TYPES:
        return _ARROW_TYPES[sql_type]
    with duckdb.connect(config={"threads": 1}) as parser:
        return parser.sql(f"SELECT NULL::{sql_type}").to_arrow_table().schema.types[0]


@cache
def numpy_type(type_: Any) -> Any:
    """`to_pandas_dtype` would need pandas, before pyarrow 26."""
    return np.from_dlpack(pa.Array.from_buffers(type_, 1, [None, pa.py_buffer(bytes(8))])).dtype


def answer(request: Request, rows: SourceRows) -> Iterator[tuple[int, dict[str, Any], bool]]:
    """Its parts: the number of the first row, the columns, and whether it is the last. Most have one.

    The last row of any but the last part `asks_for_more`.
    """
    function, types = request.call.function, answer_types(request.call.function)
    run = load("dbclust.execution.in_memory:label_rows" if isinstance(function, Method) else function.run)
    with speaking_for(function.name):
        parts = run(request, rows) if is_in_parts(function) else iter([run(request, rows)])
        first = 0
        part: dict[str, Any] = next(parts, {"group_row": []})
        for following in parts:
            count = len(part["group_row"])
            yield first, to_arrow(part | {"asks_for_more": np.arange(count) == count - 1}, types), False
            first, part = first + count, following
        yield first, to_arrow(part, types), True


def to_arrow(columns: Mapping[str, Any], types: Mapping[str, str]) -> dict[str, Any]:
    """Masked values and NaN become NULL, and so does a column that is left out."""
    count = len(next(iter(columns.values())))
    return {
        name: _to_array(columns[name], arrow_type(type_))
        if name in columns
        else pa.nulls(count, arrow_type(type_))
        for name, type_ in types.items()
    }


def _to_array(column: Any, type_: Any) -> Any:
    if isinstance(column, pa.Array):
        return column.cast(type_)
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf":
        return pa.array(column, type_)
    if column.ndim == 2:
        return _to_lists(np.ma.filled(column, np.nan)).cast(type_)
    values, is_null = (
        (column.data, np.ma.getmaskarray(column)) if isinstance(column, np.ma.MaskedArray) else (column, None)
    )
    if values.dtype.kind == "f":
        is_null = np.isnan(values) if is_null is None else is_null | np.isnan(values)
    validity = None
    if is_null is not None and is_null.any():
        validity = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    if values.dtype != (wanted := numpy_type(type_)):
        with np.errstate(invalid="ignore"):
            values = values.astype(wanted)
    return pa.Array.from_buffers(type_, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values))])


def _to_lists(padded: Any) -> Any:
    """A list of each row's numbers, or NULL where it has none."""
    present = ~np.isnan(padded)
    lengths = present.sum(axis=1)
    ends, numbers = (
        _to_array(np.r_[0, lengths.cumsum()], pa.int64()),
        _to_array(padded[present], pa.float64()),
    )
    validity = pa.py_buffer(np.packbits(lengths > 0, bitorder="little"))
    buffers = [validity, ends.buffers()[1]]
    return pa.Array.from_buffers(pa.large_list(pa.float64()), len(padded), buffers, children=[numbers])
