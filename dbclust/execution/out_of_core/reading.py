"""The first passes over a table: how its rows become a matrix, and whether they must be refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.execution.out_of_core import sizes
from dbclust.execution.request import Request
from dbclust.features.checks import Matrix, check_rows
from dbclust.features.choice import Selection
from dbclust.features.encoding import Encoding, fit_encoding
from dbclust.features.rows import SourceBlock, SourceRows, held_width
from dbclust.functions.calls import Call
from dbclust.runtime.passes import Passes, through


class Encoded(NamedTuple):
    """Some rows' features in the user's units, and their numbers in the table. `usable` is None where every row is."""

    values: Floats
    auxiliaries: Mapping[str, Floats]
    groups: Ints | None
    numbers: Ints
    usable: Flags | None


@dataclass(frozen=True)
class TableReader:
    """How to read any block of a table.

    weight_step: the grid that weights are rounded to.
    all_usable: known to be so, which saves looking.
    """

    call: Call
    selection: Selection
    count: int
    encoding: Encoding
    sizes: sizes.Sizes
    weight_step: float = 1.0
    all_usable: bool = False

    def encoded(self, block: SourceBlock) -> Iterator[Encoded]:
        for own, matrix in zip(self._slices(block), self.matrices(block), strict=True):
            rows, usable = matrix.rows, None if self.all_usable else matrix.usable
            yield Encoded(matrix.values, rows.auxiliaries, rows.groups, block.numbers[own], usable)

    def matrices(self, block: SourceBlock) -> Iterator[Matrix]:
        for own in self._slices(block):
            yield Matrix.of(self.call, self.selection, block.rows.take(own), self.encoding)

    def _slices(self, block: SourceBlock) -> list[slice]:
        """A few rows at a time, since one-hot encoding can make a block far larger than it came."""
        count = block.rows.count
        step = -(-count // -(-count // self.sizes.block_rows))
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def read_table(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[TableReader]:
    call, selection = request.call, request.selection
    encoding = yield from through(_rows, fit_encoding(call, selection, count))
    reader = TableReader(call, selection, count, encoding, sizes.for_width(held_width(call, encoding.width)))
    checked = yield from through(reader.matrices, check_rows(call, selection, encoding, count, text_samples))
    return replace(reader, weight_step=checked.weight_step, all_usable=checked.usable_count == count)


def _rows(block: SourceBlock) -> Iterator[SourceRows]:
    yield block.rows
