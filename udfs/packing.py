"""A statement's batches as blocks of records, and the way back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.blocks import Records
from dbclust.algorithms.primitives.points import Ints
from dbclust.execution.out_of_core.records import pack, unpack
from dbclust.execution.request import Request
from dbclust.features.encoding import FREE_TEXT_WIDTH
from dbclust.features.rows import SourceBlock, SourceRows, as_matrix, as_numpy, sent_as, uneven_lengths
from dbclust.features.schema import CATEGORIES

from . import pieces


class Packer:
    """Every round reads the blocks again, perhaps from disk, so each value takes the least room that holds it."""

    def __init__(self, request: Request, count: int, widths: Sequence[int], block_bytes: int) -> None:
        self._selection = selection = request.selection
        self._is_free_text = [
            bool(request.call.function.prepares) and part[0].kind in CATEGORIES and width == FREE_TEXT_WIDTH
            for part, width in zip(selection.parts, widths, strict=True)
        ]
        self._widths = widths
        self._block_bytes = block_bytes
        self._number_type = np.uint32 if count < 2**32 else np.int64
        self._is_single = [all(c.type.startswith("FLOAT") for c in part) for part in selection.parts]
        self._codes: list[dict[str, int]] = [{} for _ in selection.parts]

    def pack(self, row_numbers: Ints, columns: Sequence[Any], size: int) -> Any:
        """Takes what a `RowCollector` takes. Gives `size` BLOBs: the blocks, and then empty ones."""
        selection, count = self._selection, len(row_numbers)
        fields: dict[str, Any] = {"row": row_numbers.astype(self._number_type)}
        for place in range(len(self._widths)):
            fields[f"part {place}"] = (
                _short_texts(columns[place], row_numbers)
                if self._is_free_text[place]
                else self._part(place, columns[place])
            )
        for option, auxiliary in zip(selection.auxiliaries, columns[len(self._widths) :], strict=False):
            fields[f"auxiliary {option}"] = as_numpy(auxiliary)
        if selection.partition:
            fields["group"] = as_numpy(columns[-1])
        records = pack(fields)
        self._layout = records.dtype
        blocks = min(size, -(-records.nbytes // self._block_bytes))
        ends = np.arange(1, blocks + 1) * count // blocks * records.itemsize
        return pieces.blobs(records.view(np.uint8), ends, size)

    def _part(self, place: int, batch: Any) -> Any:
        column, width = self._selection.parts[place][0], self._widths[place]
        if column.kind in CATEGORIES:
            codes, coded = self._codes[place], batch.dictionary_encode()
            own = [codes.setdefault(text, len(codes)) for text in coded.dictionary.to_pylist()]
            return np.array([*own, -1], np.int16)[as_numpy(coded.indices.fill_null(-1))]
        matrix = as_matrix(column, batch)
        if matrix is None:
            matrix = np.full((len(batch), width), np.nan)
        elif matrix.shape[1] != width:
            raise uneven_lengths(column, matrix.shape[1], width)
        return matrix.astype(np.float32 if self._is_single[place] else np.float64, copy=False)

    def records(self, blocks: Any) -> Records:
        return pieces.contents(blocks)[0].view(self._layout)

    def unpack(self, records: Records) -> SourceBlock:
        selection, parts = self._selection, []
        for place, part in enumerate(selection.parts):
            if self._is_free_text[place]:
                parts.append(_as_texts(unpack(records, f"part {place}", np.uint8)))
            elif part[0].kind in CATEGORIES:
                codes = unpack(records, f"part {place}", np.int16)
                texts = pa.array(list(self._codes[place]), pa.large_string())
                parts.append(texts.take(pa.array(codes, mask=codes < 0)))
            else:
                parts.append(unpack(records, f"part {place}"))
        auxiliaries = {
            option: unpack(records, f"auxiliary {option}", sent_as(auxiliary))
            for option, auxiliary in selection.auxiliaries.items()
        }
        groups = unpack(records, "group", np.int64) if selection.partition else None
        return SourceBlock(
            SourceRows(len(records), parts, auxiliaries, groups), unpack(records, "row", np.int64)
        )


def _short_texts(texts: Any, row_numbers: Ints) -> Any:
    """Text with too many values for codes, padded to one length. It can be a feature only if it holds numbers, so a
    longer text need only stay distinct."""
    import pyarrow.compute as pc

    texts, length = texts.cast(pa.string()).fill_null(""), 8 * FREE_TEXT_WIDTH
    stand_ins = pc.ascii_lpad(pa.array(row_numbers).cast(pa.string()), length, "#")
    padded = pc.if_else(pc.greater(pc.binary_length(texts), length), stand_ins, pc.ascii_rpad(texts, length))
    return np.frombuffer(padded.buffers()[2], np.uint8, length * len(texts)).reshape(-1, length)


def _as_texts(padded: Any) -> Any:
    import pyarrow.compute as pc

    cells = pa.Array.from_buffers(pa.binary(padded.shape[1]), len(padded), [None, pa.py_buffer(padded)])
    return pc.ascii_rtrim(cells.cast(pa.large_binary()).cast(pa.large_string()), " ")
