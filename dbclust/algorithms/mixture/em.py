"""EM on samples. Their rows are in an order that their values decide, so plain sums repeat exactly."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.mixture.components import LOG_LIKELIHOOD, MEANS, TIED, WON, FeatureLayout, Mixtures
from dbclust.algorithms.mixture.expectation import add_moments
from dbclust.algorithms.mixture.floors import MEDIAN, SPREAD
from dbclust.algorithms.mixture.maximization import ROWS, maximize, spike_credit
from dbclust.algorithms.mixture.samples import MixtureSample
from dbclust.algorithms.mixture.tiles import TILE_ROWS, Tile
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import TASK_WORK, bounds_of, run_groups, sizes_of

# The first of them finds the means, and the second measures deviations from there.
_ROUNDS_ON_LABELS = 2


class MixtureFit(NamedTuple):
    """Each group's mixture, and how well it fits the group's sample.

    log_likelihoods: the mean log density of a row, less any `spike_credit`.
    parameters: how many are free.
    rows: how many the sample counts as.
    filled: whether every component is the likeliest for some row.
    """

    mixtures: Mixtures
    log_likelihoods: Floats
    parameters: Ints
    rows: Floats
    filled: Flags

    @property
    def bic(self) -> Floats:
        """The Bayesian information criterion (Schwarz, 1978). Lower is better."""
        bic: Floats = self.parameters * np.log(self.rows) - 2 * self.rows * self.log_likelihoods
        return bic


class _Progress(NamedTuple):
    log_likelihoods: Floats
    parameters: Ints
    filled: Flags
    done: Flags


def row_work(layout: FeatureLayout, shapes: Ints, counts: Ints) -> Ints:
    """About how many multiplications a round spends on a row of each group."""
    width = len(layout.numbers)
    work: Ints = counts * (16 + width * np.where(shapes >= TIED, 2 + width // 4, 2) + 4 * len(layout.texts))
    return work


def rows_per_chunk(mixtures: Mixtures) -> int:
    work = int(row_work(mixtures.layout, mixtures.shapes, sizes_of(mixtures.bounds)).max())
    return TILE_ROWS * max(1, TASK_WORK // (work + 128) // TILE_ROWS)


def from_labels(sample: MixtureSample, labels: Labels, shape: int, max_iter: int, tol: float) -> MixtureFit:
    """Start from a partition of each group, whose labels run from 0 with none left out."""
    layout, width = sample.layout, len(sample.layout.numbers)
    counts = np.maximum.reduceat(labels, sample.points.bounds[:-1]).astype(np.int64) + 1
    work = f"a mixture of {counts.sum():,} components with {layout.size:,} parameters each"
    runtime.require_memory(
        64 * int(counts.sum()) * layout.size,
        work,
        "use covariance := 'diagonal', a lower k or fewer features",
    )
    components = np.zeros((counts.sum(), layout.size))
    components[:, MEANS : MEANS + width] = sample.facts[:, :, MEDIAN].repeat(counts, axis=0)
    components[:, MEANS + width : MEANS + 2 * width] = sample.facts[:, :, SPREAD].repeat(counts, axis=0) ** 2
    mixtures = Mixtures(layout, components, bounds_of(counts), np.full(len(counts), shape))
    return _run(sample, mixtures, np.zeros(len(counts), np.int64), labels, max_iter, tol)


def resume(sample: MixtureSample, fit: MixtureFit, max_iter: int, tol: float) -> MixtureFit:
    mixtures = fit.mixtures._replace(components=fit.mixtures.components.copy())
    return _run(sample, mixtures, fit.parameters.copy(), np.empty(0, np.int32), max_iter, tol)


def _run(
    sample: MixtureSample, mixtures: Mixtures, parameters: Ints, labels: Labels, max_iter: int, tol: float
) -> MixtureFit:
    groups, counts = len(parameters), sizes_of(mixtures.bounds)
    progress = _Progress(np.empty(groups), parameters, np.zeros(groups, np.bool_), np.zeros(groups, np.bool_))
    work = sizes_of(sample.points.bounds) * row_work(mixtures.layout, mixtures.shapes, counts)
    work += 8 * counts * mixtures.layout.size

    def run(first: int, last: int, given: Labels, rounds: int) -> None:
        k = int(counts[first:last].max())
        room, tile = np.zeros((3, k, mixtures.layout.size)), Tile.of(mixtures.layout, k)
        _run_groups(first, last, sample, given, mixtures, rounds, float(tol), progress, room, tile)

    # Long fits pause now and then for Ctrl-C, which changes no result.
    at_once = max(2, 32 * TASK_WORK // int(work.max()))
    for begun in range(0, max(max_iter, 1), at_once):
        rounds = min(at_once, max_iter - begun)
        run_groups(run, work * min(rounds + 1, 10), labels[:0] if begun else labels, rounds)
        if progress.done.all():
            break
    return MixtureFit(
        mixtures, progress.log_likelihoods, parameters, sample.sizes[:, ROWS].copy(), progress.filled
    )


@kernel(_nrt=False)
def _run_groups(
    first: int,
    last: int,
    sample: MixtureSample,
    labels: Labels,
    mixtures: Mixtures,
    rounds: int,
    tol: float,
    progress: _Progress,
    room: Floats,
    tile: Tile,
) -> None:
    """A group is done when a round gains under `tol`, or before one that would leave a component no row."""
    for group in range(first, last):
        if progress.done[group]:
            continue
        start, stop = sample.points.bounds[group], sample.points.bounds[group + 1]
        values, shares = sample.points.values[start:stop], sample.points.weights[start:stop]
        components = mixtures.components[mixtures.bounds[group] : mixtures.bounds[group + 1]]
        k, layout, shape = len(components), mixtures.layout, mixtures.shapes[group]
        trial, moments, no_shifts = room[0][:k], room[1][:k], room[2][:k]
        _copy(components, trial)
        parameters, before = progress.parameters[group], -np.inf
        for step in range(-_ROUNDS_ON_LABELS if len(labels) else 0, rounds + 1):
            _copy(no_shifts, moments)
            given = labels[start : stop if step < 0 else start]
            add_moments(values, shares, given, layout, trial, shape >= TIED, no_shifts, moments, tile)
            if step >= 0:
                filled, log_likelihood = True, 0.0
                for index in range(k):
                    filled &= moments[index, WON] > 0
                    log_likelihood += moments[index, LOG_LIKELIHOOD]
                if filled or step == 0:
                    _copy(trial, components)
                    progress.log_likelihoods[group] = log_likelihood - spike_credit(
                        trial, shape, sample.facts[group]
                    )
                    progress.parameters[group] = parameters
                    progress.filled[group] = filled
                progress.done[group] = not filled or abs(log_likelihood - before) < tol
                if progress.done[group]:
                    break
                before = log_likelihood
            parameters = maximize(moments, layout, shape, sample.facts[group], sample.sizes[group], trial)


@kernel(_nrt=False)
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        for place in range(source.shape[1]):
            target[index, place] = source[index, place]


def replace_fits(fit: MixtureFit, groups: Ints, others: MixtureFit, chosen: Flags) -> MixtureFit:
    """`others` has a fit for each of those `groups`. The `chosen` among them take the old ones' places."""
    if not chosen.any():
        return fit
    if chosen.all() and len(groups) == len(fit.rows):
        return others
    old, new = fit.mixtures, others.mixtures
    source = np.arange(len(fit.rows))
    source[groups[chosen]] = len(source) + np.flatnonzero(chosen)

    components, shapes = np.concatenate([old.components, new.components]), np.r_[old.shapes, new.shapes]
    both = Mixtures(old.layout, components, np.r_[old.bounds, old.bounds[-1] + new.bounds[1:]], shapes)
    columns = (np.concatenate(pair).take(source) for pair in zip(fit[1:], others[1:], strict=True))
    return MixtureFit(both.of_groups(source)[0], *columns)
