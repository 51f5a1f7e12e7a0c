"""The rows on which a choice is made: a group's distinct rows, or an even sample that their values decide."""

import math
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.centers.passes import draw_sample
from dbclust.algorithms.centers.sampling import EVENLY, representatives
from dbclust.algorithms.mixture.samples import marked_block, with_gaps_marked, with_gaps_restored
from dbclust.algorithms.primitives.blocks import Group
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.passes import Passes, through

_WEIGHT_GRID = 2.0**-10


class TrialSample(NamedTuple):
    """is_whole: it has every distinct row with weight. Otherwise a typical row of it weighs 1."""

    points: Points
    is_whole: bool


def sample_of(points: Points, size: int, seed: int) -> TrialSample:
    """Of one group, whose points may have gaps."""
    return _finished(representatives(with_gaps_marked(points), size + 1, EVENLY, seed), size)


def sample_in_passes(group: Group, size: int, seed: int) -> Passes[TrialSample]:
    """The same sample, from passes over `Block`s."""
    return _finished((yield from through(marked_block, draw_sample(group, size + 1, EVENLY, seed))), size)


def _finished(drawn: Points, size: int) -> TrialSample:
    points = with_gaps_restored(drawn)
    if len(points.values) <= size:
        return TrialSample(points, True)
    # It holds no more evidence than its own rows do, and methods take a weight for so many rows.
    typical = max(float(np.median(points.weights)), math.fsum(points.weights) / size**2)
    weights = np.maximum(np.rint(points.weights / typical / _WEIGHT_GRID), 1) * _WEIGHT_GRID
    return TrialSample(points._replace(weights=weights), False)
