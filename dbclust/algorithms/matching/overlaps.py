"""How much weight each cluster of one run shares with each cluster of another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Floats, Ints


class Overlaps(NamedTuple):
    """The pairs that share a row, though perhaps no weight, in rising order. -1 stands for no cluster."""

    new: Ints
    old: Ints
    weights: Floats

    @classmethod
    def of(cls, new: Any, old: Any, weights: Floats) -> "Overlaps":
        """From a value of each for every row. Clusters are under 2**31."""
        width = int(old.max(initial=0)) + 2
        keys = np.multiply(new, width, dtype=np.int64)
        keys += old
        keys += width + 1
        sums: Any
        if keys.max(initial=0) < 2 * len(keys):
            pairs = np.flatnonzero(np.bincount(keys))
            sums = np.bincount(keys, weights)[pairs]
        else:
            pairs, sums = _sums_by_hashing(keys, weights)
        return cls(pairs // width - 1, pairs % width - 1, sums)


def merge_overlaps(parts: Sequence[Overlaps]) -> Overlaps:
    return Overlaps.of(*map(np.concatenate, zip(*parts, strict=True)))


def _sums_by_hashing(keys: Ints, weights: Floats) -> tuple[Any, Any]:
    if not len(keys):
        return keys, weights
    coded = pa.Array.from_buffers(pa.int64(), len(keys), [None, pa.py_buffer(keys)]).dictionary_encode()
    distinct = np.from_dlpack(coded.dictionary)
    order = distinct.argsort()
    return distinct[order], np.bincount(np.from_dlpack(coded.indices), weights)[order]
