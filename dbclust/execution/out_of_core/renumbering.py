"""`previous` for a table over the memory budget. The method works as without it, and only overlaps are held."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.matching.numbers import Renumbering, match_clusters
from dbclust.algorithms.matching.overlaps import Overlaps, merge_overlaps
from dbclust.algorithms.primitives.blocks import Block, ByBlock, ByTile, Group, Records
from dbclust.algorithms.primitives.points import NOISE, Clustering, Ints, Labels
from dbclust.execution.out_of_core.groups import WHOLE_TABLE, GroupSteps
from dbclust.execution.out_of_core.reading import Encoded, TableReader
from dbclust.execution.out_of_core.records import pack, unpack
from dbclust.execution.previous import Highest, cluster_numbers, merge_highest, without_previous
from dbclust.features.dataset import FeatureSpace
from dbclust.functions.calls import Call
from dbclust.runtime.passes import Pass, Passes, through

_BYTES_AN_OVERLAP = 150


def find_highest(reader: TableReader, large: Sequence[int]) -> Passes[tuple[Highest, int]]:
    """Among the rows that no batch of small groups will hold; and the highest of all."""
    step = Pass(partial(_highest, reader.call, large), _merge_highest, "reading the old numbers")
    return through(reader.encoded, _one_pass(step))


def _one_pass(step: Pass) -> Passes[Any]:
    return (yield step)


def _highest(call: Call, large: Sequence[int], rows: Encoded) -> tuple[Highest, int]:
    old = cluster_numbers(rows.auxiliaries["previous"], call)
    if rows.groups is None:
        return Highest.of(np.array([WHOLE_TABLE]), old.max(keepdims=True)), int(old.max())
    counts = (old != NOISE) & (np.isin(rows.groups, large) | (False if rows.usable is None else ~rows.usable))
    return Highest.of(rows.groups[counts], old[counts]), int(old.max())


def _merge_highest(parts: list[tuple[Highest, int]]) -> tuple[Highest, int]:
    by_group, of_all = zip(*parts, strict=True)
    return merge_highest(by_group), max(of_all)


def keeping_numbers(
    call: Call, highest: Highest, steps: GroupSteps, group: Group, space: FeatureSpace
) -> Passes[ByBlock | ByTile]:
    """`steps` label a large group, and number its clusters as they would without `previous`."""
    result: ByBlock | ByTile = yield from through(_as_for_the_method, steps(group, space))
    first_free = highest.first_free(call, space.codes)
    if isinstance(result, ByTile):
        return result._replace(
            route=partial(_route, call, result),
            work=partial(_work, result),
            merge=partial(_merge, result, first_free),
        )
    overlaps = yield Pass(partial(_overlaps, call, result.label), merge_overlaps, "matching")
    return ByBlock(partial(_relabelled, result.label, _match(overlaps, first_free)), numbered=True)


def _as_for_the_method(block: Block) -> Iterator[Block]:
    yield block._replace(auxiliaries=without_previous(block.auxiliaries))


def _match(overlaps: Overlaps, first_free: Ints) -> Renumbering:
    work = f"matching {len(overlaps.new):,} pairs of a new and an old cluster"
    runtime.require_memory(len(overlaps.new) * _BYTES_AN_OVERLAP, work, "ask for fewer, larger clusters")
    return match_clusters(overlaps, np.array([0, overlaps.new.max(initial=NOISE) + 1]), first_free)


def _overlaps(call: Call, label: Callable[[Block], Clustering], block: Block) -> Overlaps:
    old = cluster_numbers(block.auxiliaries["previous"], call)
    return Overlaps.of(label(*_as_for_the_method(block)).labels, old, block.points.weights)


def _relabelled(label: Callable[[Block], Clustering], renumbering: Renumbering, block: Block) -> Clustering:
    return renumbering.applied(label(*_as_for_the_method(block)), block.points.bounds)


def _route(call: Call, tiling: ByTile, block: Block) -> tuple[Ints, Records]:
    """Each of the method's records goes with its row's old number and weight."""
    tiles, records = tiling.route(*_as_for_the_method(block))
    places, old = (
        _places(block.rows, _row_numbers(records)),
        cluster_numbers(block.auxiliaries["previous"], call),
    )
    return tiles, pack({"own": records, "old": old[places], "weight": block.points.weights[places]})


def _work(tiling: ByTile, tile: int, records: Records) -> tuple[Ints, Clustering, Any, Any]:
    own = unpack(records, "own", records.dtype["own"])
    rows, found, summary, onward = tiling.work(tile, own)
    places = _places(_row_numbers(own), rows)
    overlaps = Overlaps.of(found.labels, records["old"][places], records["weight"][places])
    if onward is not None:  # no tile owns these
        tiles, sent = onward
        old, weights = np.full(len(sent), NOISE, np.int32), np.zeros(len(sent))
        onward = tiles, pack({"own": sent, "old": old, "weight": weights})
    return rows, found, (summary, overlaps), onward


def _merge(tiling: ByTile, first_free: Ints, summaries: dict[int, Any]) -> Mapping[int, Labels]:
    by_size = tiling.merge({tile: summary for tile, (summary, _) in summaries.items()})
    parts = [
        own._replace(new=np.append(by_size[tile], NOISE)[own.new]) for tile, (_, own) in summaries.items()
    ]
    # A label that none of the tile's own rows has may be ranked after all the clusters.
    numbers = np.append(_match(merge_overlaps(parts), first_free).numbers, np.int32(NOISE))
    return {tile: numbers.take(ranks, mode="clip") for tile, ranks in by_size.items()}


def _row_numbers(records: Records) -> Ints:
    return records["row"][:, 0].astype(np.int64)


def _places(rows: Ints, wanted: Ints) -> Ints:
    order = rows.argsort(kind="stable")
    return order[np.searchsorted(rows[order], wanted)]
