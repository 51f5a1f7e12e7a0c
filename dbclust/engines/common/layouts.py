"""Arrow in the layouts that the rest of dbclust reads.

DuckDB builds Arrow by the session's export settings, so the same values may come as views, with 64-bit offsets,
as narrow decimals or as extension types.
"""

from typing import Any

import numpy as np
import pyarrow as pa

_PLAIN = {
    pa.string_view(): pa.string(),
    pa.large_string(): pa.string(),
    pa.binary_view(): pa.binary(),
    pa.large_binary(): pa.binary(),
}
_NUMBERS = {pa.int64().id, pa.float64().id}

_seen_plain: list[Any] = []


def plain_column(column: Any) -> Any:
    """A chunked array as DuckDB gives it under its default settings."""
    if _is_plain(column.type):
        return column
    return pa.chunked_array([_plain_array(chunk) for chunk in column.chunks], _plain_type(column.type))


def _is_plain(type_: Any) -> bool:
    """Asked for every column of every batch. Types are sooner compared than hashed."""
    if type_.id in _NUMBERS or type_ in _seen_plain[:]:
        return True
    if _plain_type(type_) != type_:
        return False
    _seen_plain[:] = [type_, *_seen_plain[:15]]
    return True


def _plain_type(type_: Any) -> Any:
    if isinstance(type_, pa.BaseExtensionType):
        return pa.bool_() if type_ == pa.bool8() else _plain_type(type_.storage_type)
    if pa.types.is_struct(type_):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in type_])
    if _is_list(type_):
        element = type_.value_field.with_type(_plain_type(type_.value_type))
        return pa.list_(element, getattr(type_, "list_size", -1))
    if pa.types.is_decimal(type_) and type_.bit_width < 128:
        return pa.decimal128(type_.precision, type_.scale)
    return _PLAIN.get(type_, type_)


def _is_list(type_: Any) -> bool:
    kinds = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType)
    return isinstance(type_, kinds) and not pa.types.is_map(type_)


def _plain_array(array: Any) -> Any:
    """Nested types are rebuilt by hand, since Arrow's casts from list views lose values."""
    if _is_plain(array.type):
        return array
    type_ = _plain_type(array.type)
    nulls = array.is_null() if array.null_count else None
    if isinstance(array, pa.ExtensionArray):
        return _plain_array(array.storage).cast(type_)
    if pa.types.is_struct(type_):
        return pa.StructArray.from_arrays(
            list(map(_plain_array, array.flatten())), fields=list(type_), mask=nulls
        )
    if pa.types.is_fixed_size_list(type_):
        values = array.values.slice(array.offset * type_.list_size, len(array) * type_.list_size)
        return pa.FixedSizeListArray.from_arrays(_plain_array(values), type=type_, mask=nulls)
    if pa.types.is_list(type_):
        offsets = np.zeros(len(array) + 1, np.int32)
        np.cumsum(np.from_dlpack(array.value_lengths().fill_null(0)), out=offsets[1:])
        bounds = pa.Array.from_buffers(pa.int32(), len(offsets), [None, pa.py_buffer(offsets)])
        return pa.ListArray.from_arrays(bounds, _plain_array(array.flatten()), type_, mask=nulls)
    return array.cast(type_)
