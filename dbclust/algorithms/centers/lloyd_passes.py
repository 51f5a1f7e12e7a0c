"""Lloyd's rounds over blocks, most of them without reading the blocks.

A row keeps its cluster while the centres move less than its lead: the distance to the runner-up less that to
its own centre. So a pass sums the rows with a safe lead and hands back the few near a border. Rounds then run
on those alone until the centres have moved too far. Sums are exact, so every round is that of plain Lloyd.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.centers import lloyd
from dbclust.algorithms.centers.nearest import nearest_leads
from dbclust.algorithms.centers.refills import FarRows
from dbclust.algorithms.primitives.blocks import Block, Group
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.algorithms.primitives.segments import Centers, join_groups
from dbclust.algorithms.primitives.sums import Sums, merge_sums, sum_by_label
from dbclust.runtime.passes import Pass, Passes

_LARGEST_SHARE = 0.125

# Far more than rounding can take from a distance, and than the least one whose square keeps its digits.
_RELATIVE_SLACK = 1e-9
_LEAST_LEAD = 1e-140


class _Split(NamedTuple):
    """inner: the sums of the rows whose lead is at least `lead`. border: the other rows."""

    lead: float
    inner: Sums
    border: list[Points]


def move_centers(group: Group, state: lloyd.State, tol: float) -> Passes[tuple[Floats, Floats]]:
    """The centres that the rounds end with, and their clusters' weights."""
    has_empty = False
    while state.rounds_left != lloyd.FINISHED:
        if has_empty:
            summary = yield Pass(partial(_summarize, state.centers), lloyd.merge_summaries, "moving centres")
            state, weights = lloyd.advance(state, summary, group.metric, tol), summary.sums.weights
        else:
            share = min(group.spare_share, _LARGEST_SHARE)
            step = Pass(partial(_split, state.centers, share), _merge_splits, "moving centres")
            state, weights = _rounds_on_border((yield step), state, group.metric, tol)
        has_empty = not weights.all()
    return state.centers, weights


def _summarize(centers: Floats, block: Block) -> lloyd.RoundSummary:
    return lloyd.summarize(block.points, centers)


def _split(centers: Floats, share: float, block: Block) -> _Split:
    values, weights, metric, _ = block.points
    labels, leads = nearest_leads(block.points, Centers.of(centers))
    kept = int(share * len(leads))
    lead = float(np.partition(leads, kept)[kept])
    rows = np.flatnonzero(leads < lead)
    labels[rows] = -1
    border = [Points.of(values.take(rows, axis=0), weights.take(rows), metric)] if len(rows) else []
    return _Split(lead, sum_by_label(values, weights, labels, len(centers)), border)


def _merge_splits(parts: list[_Split]) -> _Split:
    leads, sums, borders = zip(*parts, strict=True)
    return _Split(min(leads), merge_sums(sums), [points for border in borders for points in border])


def _rounds_on_border(
    split: _Split, state: lloyd.State, metric: int, tol: float
) -> tuple[lloyd.State, Floats]:
    """Stops short of a round with an empty cluster, which needs the farthest of all rows."""
    start, held = state.centers, None
    if split.border:
        points = join_groups(split.border)
        split.border.clear()
        held = lloyd.HeldRows(Points.of(points.values, points.weights, metric), start, keep_bounds=True)
    while True:
        runtime.checkpoint()
        sums = split.inner if held is None else merge_sums([split.inner, held.sum_up(state.centers)])
        if not sums.weights.all():
            return state, sums.weights
        state = lloyd.advance(state, lloyd.RoundSummary(sums, FarRows.none(start.shape[1])), metric, tol)
        longest_two = np.sort(np.linalg.norm(state.centers - start, axis=1))[-2:].sum()
        if (
            state.rounds_left == lloyd.FINISHED
            or longest_two * (1 + _RELATIVE_SLACK) + _LEAST_LEAD >= split.lead
        ):
            return state, sums.weights
