"""A model's checksum. It is part of the format: it follows the values, not their order or Arrow types."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Ints
from dbclust.models.keys import Key, distinct_keys
from dbclust.models.signature import Signature

_DIGITS = 16
_SUMMED = ("cluster", "size", "center", "method", "format_version", "state")


class RowGroups(NamedTuple):
    """A model's groups in the order of their keys' `texts`, which is the same wherever it is stored."""

    keys: list[Key]
    texts: list[str]
    of_row: Ints

    @classmethod
    def of(cls, signature: Signature, columns: Mapping[str, Any]) -> "RowGroups":
        keys, places = distinct_keys(
            [columns[name] for name in signature.key_columns], len(columns["cluster"])
        )
        texts, firsts, ranks = np.unique(np.array([json.dumps(key) for key in keys], object), True, True)
        return cls([keys[first] for first in firsts.tolist()], list(texts), ranks[places])


def checksum(signature: Signature, columns: Mapping[str, Any], groups: RowGroups | None = None) -> str:
    """`columns` are Arrow arrays by name."""
    _, texts, group_of_row = groups or RowGroups.of(signature, columns)
    order = np.lexsort((columns["cluster"].to_numpy(zero_copy_only=False), group_of_row))
    is_in_order = bool((order[1:] > order[:-1]).all())

    digest = hashlib.sha256(
        json.dumps([list(signature.features), signature.without_hints().as_struct(), texts]).encode()
    )
    digest.update(group_of_row[order].astype("<f8").tobytes())
    for name in _SUMMED:
        for piece in _pieces(columns[name] if is_in_order else columns[name].take(order)):
            digest.update(piece)
    return digest.hexdigest()[:_DIGITS]


def _pieces(column: Any) -> Iterator[Any]:
    """A struct is its fields; a list, its lengths and then its elements; a number, a float64.

    Texts are the distinct ones in order of appearance, then each row's place among them.
    """
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            yield from _pieces(field)
    elif pa.types.is_nested(column.type):
        yield from _pieces(column.value_lengths().fill_null(0))
        yield from _pieces(column.flatten())
    elif "string" in str(column.type):
        encoded = column.cast(pa.large_string()).dictionary_encode()
        yield json.dumps(encoded.dictionary.to_pylist()).encode()
        yield from _pieces(encoded.indices)
    else:
        numbers = column.cast(pa.float64()).fill_null(-np.inf).to_numpy()
        yield (numbers + 0.0).astype("<f8", copy=False)  # adding zero turns -0.0 into 0.0
