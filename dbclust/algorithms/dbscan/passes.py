"""DBSCAN over blocks: a pass for the sample that the cut is made from, then `algorithms.tiling`."""

from functools import partial
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.dbscan.tiling import cut as cutting
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.dbscan.tiling.tiles import TileSummary, cluster_tile, merge_tiles
from dbclust.algorithms.primitives.blocks import Block, ByTile, Group, Records
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints
from dbclust.runtime.memory import working_bytes
from dbclust.runtime.passes import Pass, Passes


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
    sample, has_weights = yield Pass(partial(_draw, form, share), _merge_draws, "sampling")
    if not has_weights:
        form, sample = form._replace(weighted=False), np.delete(sample, 1 + form.place_width, axis=1)
    cut = cutting.plan_cut(form, sample, group.count, capacity)
    return ByTile(partial(_route, cut), partial(_work, cut), merge_tiles, early=cut.first_region)


def _pack(form: RowFormat, block: Block) -> Floats:
    return form.pack(block.rows, block.points, block.auxiliaries.get("time"), block.raw)


def _draw(form: RowFormat, share: float, block: Block) -> tuple[Floats, bool]:
    """Also whether any weight is not 1."""
    drawn = np.flatnonzero(cutting.is_drawn(block.rows, share))
    points = block.points._replace(values=block.points.values[drawn], weights=block.points.weights[drawn])
    auxiliaries = {option: auxiliary[drawn] for option, auxiliary in block.auxiliaries.items()}
    sample = _pack(form, Block(points, block.raw[drawn], auxiliaries, block.rows[drawn]))
    return sample, bool((block.points.weights != 1).any())


def _merge_draws(draws: list[tuple[Floats, bool]]) -> tuple[Floats, bool]:
    samples, has_weights = zip(*draws, strict=True)
    return np.vstack(samples), any(has_weights)


def _route(cut: cutting.Tiling, block: Block) -> tuple[Ints, Records]:
    return _as_records(*cutting.route(cut, _pack(cut.form, block)))


def _as_records(tiles: Ints, rows: Floats) -> tuple[Ints, Records]:
    return tiles, rows.view([("row", np.float64, rows.shape[1:])])[:, 0]


def _work(
    cut: cutting.Tiling, tile: int, records: Records
) -> tuple[Ints, Clustering, TileSummary, tuple[Ints, Records] | None]:
    found = cluster_tile(cut, tile, records["row"])
    onward = found.onward and _as_records(*found.onward)
    return found.ids, Clustering(found.labels, {"role": found.roles}), found.parts, onward
