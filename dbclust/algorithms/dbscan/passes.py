"""DBSCAN over blocks: a pass that samples the rows and measures their order, then `tiling`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan.tiling import cut as cutting
from dbclust.algorithms.dbscan.tiling import slabs
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.dbscan.tiling.tiles import TileResult, TileSummary, cluster_tile, merge_tiles
from dbclust.algorithms.primitives.blocks import Block, ByTile, Group, Records
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints
from dbclust.runtime.memory import working_bytes
from dbclust.runtime.passes import Pass, Passes

_Route = Callable[[Floats], tuple[Ints, Floats]]
_Work = Callable[[int, Floats], TileResult]


class _Survey(NamedTuple):
    """has_weights: whether any weight is not 1. extents: by axis, for those that the rows may be ordered along."""

    sample: Floats
    has_weights: bool
    extents: dict[int, slabs.Extents]


def dbscan(
    group: Group,
    eps: float | str,
    min_pts: int,
    max_gap: float | None,
    noise: str | None = None,
    **columns: Any,
) -> Passes[ByTile]:
    """The options that name columns are of no use here: a block has their values."""
    if (
        noise == "nearest"
    ):  # a tile sees only the rows within a few eps, and the nearest may be any distance away
        work = f"noise := 'nearest' on {group.count:,} rows"
        raise runtime.over_budget(working_bytes(group.count, group.width), work, "leave noise out")
    if isinstance(eps, str):
        work = f"eps := 'auto' on {group.count:,} rows"
        raise runtime.over_budget(working_bytes(group.count, group.width), work, "give eps as a number")
    form = RowFormat(group.metric, eps, min_pts, group.width, group.raw_width, max_gap, weighted=True)
    capacity = cutting.tile_capacity(form, runtime.current_job().memory_budget)

    share = cutting.sample_share(group.count, capacity)
    sample, has_weights, extents = yield Pass(partial(_survey, form, share, capacity), _merge, "sampling")
    if not has_weights:
        form, sample = form._replace(weighted=False), np.delete(sample, 1 + form.place_width, axis=1)
    for axis, along in extents.items():
        if ordered := slabs.plan_slabs(form, axis, along, capacity):
            tiled = _by_tile(form, partial(slabs.route, ordered), partial(slabs.cluster_slab, ordered))
            return tiled._replace(spans=ordered.spans, at_once=ordered.at_once)
    cut = cutting.plan_cut(form, sample, group.count, capacity)
    tiled = _by_tile(form, partial(cutting.route, cut), partial(cluster_tile, cut))
    return tiled._replace(early=cut.first_region)


def _by_tile(form: RowFormat, route: _Route, work: _Work) -> ByTile:
    return ByTile(partial(_route, form, route), partial(_work, work), merge_tiles)


def _pack(form: RowFormat, block: Block) -> Floats:
    return form.pack(block.rows, block.points, block.auxiliaries.get("time"), block.raw)


def _survey(form: RowFormat, share: float, capacity: int, block: Block) -> _Survey:
    drawn = np.flatnonzero(cutting.is_drawn(block.rows, share))
    points = block.points._replace(values=block.points.values[drawn], weights=block.points.weights[drawn])
    auxiliaries = {option: auxiliary[drawn] for option, auxiliary in block.auxiliaries.items()}
    sample = _pack(form, Block(points, block.raw[drawn], auxiliaries, block.rows[drawn]))
    places = {0: block.points.values[:, 0]} | ({form.width: block.auxiliaries["time"]} if form.timed else {})
    extents = {axis: slabs.measure_extents(block.rows, along, capacity) for axis, along in places.items()}
    return _Survey(sample, bool((block.points.weights != 1).any()), extents)


def _merge(surveys: list[_Survey]) -> _Survey:
    samples, has_weights, extents = zip(*surveys, strict=True)
    merged = {axis: slabs.merge_extents([own[axis] for own in extents]) for axis in extents[0]}
    return _Survey(np.vstack(samples), any(has_weights), merged)


def _route(form: RowFormat, route: _Route, block: Block) -> tuple[Ints, Records]:
    return _as_records(*route(_pack(form, block)))


def _as_records(tiles: Ints, rows: Floats) -> tuple[Ints, Records]:
    return tiles, rows.view([("row", np.float64, rows.shape[1:])])[:, 0]


def _work(
    work: _Work, tile: int, records: Records
) -> tuple[Ints, Clustering, TileSummary, tuple[Ints, Records] | None]:
    found = work(tile, records["row"])
    onward = found.onward and _as_records(*found.onward)
    return found.ids, Clustering(found.labels, {"role": found.roles}), found.parts, onward
