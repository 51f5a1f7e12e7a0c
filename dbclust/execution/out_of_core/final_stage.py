"""The last stage of a method over blocks: from the rows to their answers, by way of tiles where need be."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbclust import runtime
from dbclust.algorithms.matching.numbers import require_room_for_lists
from dbclust.algorithms.primitives.blocks import Block, ByTile, Records
from dbclust.algorithms.primitives.points import NOISE, Clustering, Ints, Labels
from dbclust.execution import in_memory
from dbclust.execution.answers import answer_types, arrow_type, numpy_type
from dbclust.execution.out_of_core.groups import LARGE, GroupBatches, GroupFit, blocks_by_group, embedded
from dbclust.execution.out_of_core.reading import Encoded, TableReader
from dbclust.execution.out_of_core.records import joined, opaque, pack, split, unpack
from dbclust.execution.previous import Highest
from dbclust.features.dataset import Dataset, arrange
from dbclust.features.rows import SourceBlock, SourceRows

# A tile's key counts its large group from 1 in the bits above these. Below are the batches of small groups.
_TILE_BITS = 32
_FINAL = -1


@dataclass(frozen=True)
class FinalStage:
    """An engine calls `route` on each block, `work` on each tile, `merge` once, then `columns`.

    Answers are records of `row`, `cluster` and the method's columns, with the type's least value for NULL. An
    answer from a method's tile also holds that `tile`, until `columns` gives it its final number.

    highest, old_count: under `previous`, what a batch cannot see of the old numbers, and how many there may be.
    """

    reader: TableReader
    layout: GroupBatches
    outcomes: Mapping[int, GroupFit]
    _: KW_ONLY
    highest: Highest | None = None
    old_count: int = 0

    @property
    def has_tiles(self) -> bool:
        """If not, `route` answers for all of a block's rows, in their order."""
        return bool(self.reader.selection.partition) or self._renumbers

    @cached_property
    def _renumbers(self) -> bool:
        return any(isinstance(outcome.result, ByTile) for outcome in self.outcomes.values())

    @cached_property
    def _codes(self) -> list[int]:
        return sorted(self.outcomes)

    @cached_property
    def _no_answer(self) -> Records:
        call = self.reader.call
        types = answer_types(call.function)
        shapes = {
            o.name: (1, self.old_count + o.longest(call.options)) for o in call.function.outputs if o.longest
        }
        if shapes and self.old_count:
            require_room_for_lists(self.reader.sizes.block_rows, self.old_count)
        fields = {"row": np.int64} | {name: _held_as(type_) for name, type_ in types.items()}
        columns = {
            name: np.full(shapes.get(name, 1), _null(np.dtype(kind)), kind) for name, kind in fields.items()
        }
        return pack(columns | ({"tile": np.full(1, _FINAL)} if self._renumbers else {}))

    def no_answers(self, count: int) -> Records:
        """So many answers, all NULL."""
        return opaque(self._no_answer).repeat(count).view(self._no_answer.dtype)

    def _answers(self, rows: Ints, columns: Mapping[str, Any]) -> Records:
        answers = self.no_answers(len(rows))
        answers["row"] = rows
        for name, column in columns.items():
            field = answers[name] if np.ndim(column) < 2 else answers[name][:, : column.shape[1]]
            if field.dtype.kind != "f" and np.asarray(column).dtype.kind == "f":
                column = np.ma.masked_invalid(column)
            with np.errstate(invalid="ignore"):
                field[:] = np.ma.getdata(column)
            if np.ma.is_masked(column):
                field[column.mask] = _null(field.dtype)
        return answers

    def route(self, block: SourceBlock) -> tuple[Records, list[tuple[int, Records]]]:
        """The answers that need no other rows, and records for tiles, by key."""
        answers, tiles = [], []
        for encoded in self.reader.encoded(block):
            for key, records in self._route(encoded):
                if key == _FINAL:
                    answers.append(records)
                else:
                    tiles.append((key, records))
        given = joined(answers or [self.no_answers(0)])
        if not self.has_tiles and not np.array_equal(given["row"], block.numbers):
            in_order = np.empty_like(given)
            opaque(in_order)[np.argsort(block.numbers)] = opaque(given)[np.argsort(given["row"])]
            given = in_order
        return given, tiles

    def _route(self, encoded: Encoded) -> Iterator[tuple[int, Records]]:
        if encoded.usable is not None and not encoded.usable.all():
            yield _FINAL, self._answers(encoded.numbers[~encoded.usable], {})
        yield from self.batches(encoded)
        if self._codes:
            for code, block in blocks_by_group(self.reader, self._codes, encoded).items():
                yield from self._route_group(code, block)

    def batches(self, encoded: Encoded) -> Iterator[tuple[int, Records]]:
        """The usable rows of small groups, as tiles."""
        values, auxiliaries, groups, numbers, usable = encoded
        if groups is not None:
            batches = self.layout.batches(groups)
            if usable is not None:
                batches[~usable] = LARGE
            columns = {"row": numbers, "group": groups, "values": values}
            records = pack(
                columns | {f"auxiliary {option}": auxiliary for option, auxiliary in auxiliaries.items()}
            )
            yield from ((batch, own) for batch, own in split(batches, records) if batch != LARGE)

    def _route_group(self, code: int, unscaled: Block) -> Iterator[tuple[int, Records]]:
        pipeline, result, is_weightless = self.outcomes[code]
        if pipeline is None:
            noise = in_memory.noise_columns(self.reader.call) if is_weightless else {}
            yield _FINAL, self._answers(unscaled.rows, noise)
            return
        left_out = unscaled.rows
        for block in embedded(pipeline, unscaled):
            left_out = left_out[:0] if block.rows is left_out else np.setdiff1d(left_out, block.rows)
            if isinstance(result, ByTile):
                first = (self._codes.index(code) + 1) << _TILE_BITS
                yield from ((first + tile, records) for tile, records in split(*result.route(block)))
            else:
                yield _FINAL, self._answers(block.rows, _named(result.label(block)))
        if len(left_out):
            yield _FINAL, self._answers(left_out, {})

    def work(self, key: int, records: Records) -> tuple[Records, Any, list[tuple[int, Records]]]:
        """The answers for a tile's own rows, its summary, and from an early tile, records for later ones."""
        runtime.checkpoint()
        place, tile = divmod(key, 1 << _TILE_BITS)
        if place == 0:
            return self._cluster_batch(records), None, []
        rows, found, summary, onward = self.outcomes[self._codes[place - 1]].result.work(tile, records)
        sent = [] if onward is None else [(key - tile + later, own) for later, own in split(*onward)]
        return self._answers(rows, _named(found) | {"tile": key}), summary, sent

    def is_early(self, key: int) -> bool:
        """Such tiles must be worked before the others. Working in the order of the keys sees to that."""
        place, tile = divmod(key, 1 << _TILE_BITS)
        return place > 0 and tile < self.outcomes[self._codes[place - 1]].result.early

    def span_of(self, key: int) -> Ints | None:
        """The first and last row that a tile may need, if they are so close that a `Sweep` can save the shuffle."""
        place, tile = divmod(key, 1 << _TILE_BITS)
        spans = self.outcomes[self._codes[place - 1]].result.spans if place else None
        return None if spans is None else spans[tile]

    @cached_property
    def tiles_at_once(self) -> int:
        """How many such tiles fit in memory together. It is 0 if there are none."""
        results = (outcome.result for outcome in self.outcomes.values())
        return min((r.at_once for r in results if isinstance(r, ByTile) and r.spans is not None), default=0)

    def dataset(self, records: Records) -> Dataset:
        """Of a batch of small groups."""
        reader, call = self.reader, self.reader.call
        auxiliaries = {
            option: unpack(records, f"auxiliary {option}") for option in reader.selection.auxiliaries
        }
        rows = SourceRows(len(records), [], auxiliaries, unpack(records, "group", np.int64))
        values, usable = unpack(records, "values"), np.ones(len(records), np.bool_)
        return arrange(call, rows, values, reader.encoding, usable, reader.weight_step)

    def _cluster_batch(self, records: Records) -> Records:
        call, dataset = self.reader.call, self.dataset(records)
        previous = None if self.highest is None else unpack(records, "auxiliary previous")
        return self._answers(records["row"], in_memory.label_dataset(call, dataset, previous, self.highest))

    def merge(self, summaries: Mapping[int, Any]) -> dict[int, Labels]:
        """By a tile's key, the final number for each of its labels."""
        numbers: dict[int, Labels] = {}
        for place, code in enumerate(self._codes, 1):
            first, result = place << _TILE_BITS, self.outcomes[code].result
            own = {key - first: summary for key, summary in summaries.items() if key >> _TILE_BITS == place}
            if own:
                numbers |= {first + tile: final for tile, final in result.merge(own).items()}
        return numbers

    def columns(
        self, answers: Records | Mapping[str, NDArray[Any]], numbers: Mapping[int, Labels]
    ) -> dict[str, NDArray[Any]]:
        """`cluster` and the method's columns. NULL is masked, or NaN."""
        types = answer_types(self.reader.call.function)
        columns = {name: answers[name].copy() for name in types}
        if self._renumbers:
            labels, tiles = columns["cluster"], answers["tile"]
            local = np.flatnonzero((tiles != _FINAL) & (labels > NOISE))
            for key, rows in split(tiles[local], local):
                labels[rows] = numbers[key][labels[rows]]
        return {name: _with_nulls(column, types[name]) for name, column in columns.items()}


def _named(found: Clustering) -> dict[str, Any]:
    return {"cluster": found.labels, **found.columns}


def _held_as(sql_type: str) -> Any:
    """A type with a value to spare for NULL."""
    return np.int8 if sql_type == "BOOLEAN" else numpy_type(arrow_type(sql_type.removesuffix("[]")))


def _with_nulls(column: NDArray[Any], sql_type: str) -> NDArray[Any]:
    if column.dtype.kind == "f":
        return column
    return np.ma.masked_array(column > 0 if sql_type == "BOOLEAN" else column, column == _null(column.dtype))


def _null(dtype: np.dtype[Any]) -> Any:
    return np.nan if dtype.kind == "f" else np.iinfo(dtype).min
