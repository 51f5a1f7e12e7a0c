"""The passes that the centre-based methods share. They give, bit for bit, what the steps give in memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dbclust import runtime
from dbclust.algorithms.centers import lloyd, nearest, sampling
from dbclust.algorithms.centers.lloyd_passes import move_centers
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group, on_points
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.runtime.memory import working_bytes
from dbclust.runtime.passes import Pass, Passes


def by_nearest_center(fit: Passes[Centers]) -> Passes[ByBlock]:
    return ByBlock(on_points(nearest.label_rows, (yield from fit)))


def run_lloyd(group: Group, state: lloyd.State, tol: float) -> Passes[tuple[Floats, Floats]]:
    """The centres that end with weight, and those weights."""
    centers, weights = yield from move_centers(group, state, tol)
    return centers[weights > 0], weights[weights > 0]


def draw_sample(group: Group, size: int, k: int, seed: int, grows: bool = False) -> Passes[Points]:
    rows = min(size, group.count)
    work = f"starting from a sample of {rows:,} rows of {group.width:,} features"
    runtime.require_memory(working_bytes(rows, group.width), work, "use a lower k or fewer features")
    survey = partial(_with_keys, partial(_survey, sampling.Sieve(size)), seed)
    surveyed = yield Pass(survey, partial(sampling.merge_surveys, size=size), "sampling")
    if (whole := sampling.whole_table(surveyed, size)) is not None:
        return whole
    guide = sampling.guide_from(surveyed, k, seed)
    size = sampling.grown_size(surveyed) if grows else size
    draw = partial(_with_keys, partial(_draw, sampling.Sieve(size), guide), seed)
    drawn = yield Pass(draw, partial(sampling.merge_samples, size=size), "sampling")
    return sampling.reweigh(drawn, guide, seed)


def _survey(sieve: sampling.Sieve, points: Points, keys: Floats) -> sampling.PilotSample:
    return sampling.PilotSample(sieve(points, keys), sampling.bucket_weights(points, keys))


def _draw(sieve: sampling.Sieve, guide: sampling.Guide, points: Points, keys: Floats) -> sampling.Sample:
    return sieve(points, sampling.priorities(points, keys, guide))


def _with_keys(step: Callable[[Points, Floats], Any], seed: int, block: Block) -> Any:
    return step(block.points, sampling.random_keys(block.points, seed))
