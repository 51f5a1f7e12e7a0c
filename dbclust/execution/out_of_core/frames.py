"""Answers as compressed frames, for the way back to their rows. Frames laid end to end can be read again.

Sorting them costs by the byte, and they say little: row numbers count up, and labels repeat.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbclust.algorithms.primitives.blocks import Records

Bytes = NDArray[np.uint8]

_CODEC = "lz4_raw"
_HEADER = 16  # the count of answers, and the bytes that follow


def as_frame(answers: Records) -> Bytes:
    """Field by field, with each `row` as the step from the one before."""
    fields = [
        np.diff(answers[name], prepend=0) if name == "row" else answers[name]
        for name in _names(answers.dtype)
    ]
    plain = np.concatenate([np.ascontiguousarray(field).reshape(-1).view(np.uint8) for field in fields])
    packed = np.frombuffer(pa.compress(plain, _CODEC), np.uint8)
    return np.concatenate([np.array([len(answers), len(packed)], np.int64).view(np.uint8), packed])


def read_frames(frames: Bytes, layout: np.dtype[Any]) -> Iterator[dict[str, NDArray[Any]]]:
    """Each frame's fields."""
    while len(frames):
        count, size = frames[:_HEADER].view(np.int64).tolist()
        packed, frames = np.split(frames[_HEADER:], [size])
        plain, fields, start = pa.decompress(packed, count * layout.itemsize, _CODEC), {}, 0
        for name in _names(layout):
            fields[name] = np.frombuffer(plain, layout[name], count, start)
            start += fields[name].nbytes
        yield fields | {"row": fields["row"].cumsum()}


def _names(layout: np.dtype[Any]) -> list[str]:
    """The widest first, which keeps each field aligned."""
    return sorted(layout.names or (), key=lambda name: -layout[name].base.itemsize)
