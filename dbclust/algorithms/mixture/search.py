"""Choosing each group's count of components and covariance shape by BIC (Fraley and Raftery, 2002)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.mixture.components import (
    DIAGONAL,
    FULL,
    SHAPES,
    SPHERICAL,
    TIED,
    Mixtures,
)
from dbclust.algorithms.mixture.em import MixtureFit, from_labels, replace_fits, resume
from dbclust.algorithms.mixture.floors import VALUES, loosened
from dbclust.algorithms.mixture.maximization import COMMON, DISTINCT
from dbclust.algorithms.mixture.posterior import posterior
from dbclust.algorithms.mixture.samples import MixtureSample
from dbclust.algorithms.mixture.starts import partition, views_of
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels, Points
from dbclust.algorithms.primitives.segments import per_row, select_groups, sizes_of

MOST_CORRELATED = 64  # numbers, for 'auto' to try correlations
_ROUGH_TOL = 1e-3  # candidates are compared at this, and only the winner goes on
_PATIENCE = 3
_FEWEST_OF_A_CATEGORY = 10.0
_LOOSENINGS = (4.0, 64.0, 4096.0)


class MixtureOptions(NamedTuple):
    """The options of `gaussian_mixture`."""

    k: int | str = "auto"
    covariance: str = "auto"
    max_iter: int = 100
    tol: float = 1e-4
    n_init: int = 3
    seed: int = 0
    k_max: int = 20

    @property
    def most_components(self) -> int:
        return self.k if isinstance(self.k, int) else self.k_max

    def shapes(self, numbers: int) -> Sequence[int]:
        """Those worth trying on so many numbers, simplest first."""
        if self.covariance != "auto":
            return [SHAPES.index(self.covariance)]
        if numbers <= 1:
            return [DIAGONAL, TIED][: numbers + 1]
        return [SPHERICAL, DIAGONAL] if numbers > MOST_CORRELATED else [SPHERICAL, DIAGONAL, TIED, FULL]


def fit_sample(sample: MixtureSample, settings: MixtureOptions) -> tuple[MixtureFit, MixtureSample]:
    """The best mixture of each group, and the sample with the floors and sizes that it was finished under."""
    best, facts, sizes = _search(sample, settings), sample.facts.copy(), sample.sizes.copy()
    loose = sample._replace(facts=facts, sizes=sizes)
    # A given k may ask for clusters that the floors, or the pooling of rare categories, cannot tell apart.
    for factor in _LOOSENINGS:
        if not (short := ~best.filled).any():
            break
        facts[short], sizes[short, COMMON] = (
            loosened(sample.facts[short], factor),
            sample.sizes[short, COMMON] / factor,
        )
        again = _search(loose.of_groups(short), settings)
        best = replace_fits(best, np.flatnonzero(short), again, np.ones(short.sum(), np.bool_))
    if not best.filled.all():
        labels = posterior(sample.points, best.mixtures).labels
        best = best._replace(mixtures=best.mixtures.keeping(_wins(best.mixtures, sample.points, labels)))
    sizes[:, COMMON] = np.minimum(sizes[:, COMMON], _FEWEST_OF_A_CATEGORY)
    return resume(loose, best, settings.max_iter, settings.tol), loose


def _search(sample: MixtureSample, settings: MixtureOptions) -> MixtureFit:
    """Counts are tried from the lowest up. A shape drops out once it has stopped gaining, or cannot catch up."""
    shapes, views = settings.shapes(len(sample.layout.numbers)), views_of(sample, settings.seed)
    most = settings.most_components
    fewest = most if isinstance(settings.k, int) else 1
    trying = np.array([_has_rows_for(sample, shape, fewest) | (shape == shapes[0]) for shape in shapes])
    best, scores = _try_count(sample, views, fewest, shapes, trying, settings, None)
    lowest = [scores]  # after each count, each shape's lowest BIC in each group
    for k in range(fewest + 1, most + 1):
        trying &= [_has_rows_for(sample, shape, k) for shape in shapes]
        if len(lowest) > _PATIENCE:
            with np.errstate(invalid="ignore"):
                pace = (lowest[-1 - _PATIENCE] - lowest[-1]) / _PATIENCE
                trying &= lowest[-1] - pace * (most + 1 - k) < best.bic
        if not trying.any():
            break
        best, scores = _try_count(sample, views, k, shapes, trying, settings, best)
        lowest.append(np.minimum(lowest[-1], scores))
    if len(shapes) > 1:
        best = _restart(sample, best, best.mixtures, np.ones(len(best.rows), np.bool_), shapes, settings)
    shrinking = sizes_of(best.mixtures.bounds) > fewest
    while shrinking.any():
        counts = sizes_of(best.mixtures.bounds)
        best = _restart(sample, best, _without_lightest(best.mixtures), shrinking, shapes, settings)
        shrinking = (sizes_of(best.mixtures.bounds) < counts) & (sizes_of(best.mixtures.bounds) > fewest)
    return best


def _restart(
    sample: MixtureSample,
    best: MixtureFit,
    start: Mixtures,
    groups: Flags,
    shapes: Sequence[int],
    settings: MixtureOptions,
) -> MixtureFit:
    """One shape or count often finds clusters that the starts of a better one missed. So try each from those."""
    labels, counts = posterior(sample.points, start).labels, sizes_of(start.bounds)
    groups = (
        groups & best.filled & np.logical_and.reduceat(_wins(start, sample.points, labels), start.bounds[:-1])
    )
    for shape in shapes:
        if (own := groups & (_has_rows_for(sample, shape, counts) | (shape == shapes[0]))).any():
            given, tol = labels[per_row(own, sample.points.bounds)], max(settings.tol, _ROUGH_TOL)
            best = _better(
                best, own, from_labels(sample.of_groups(own), given, shape, settings.max_iter, tol)
            )
    return best


def _wins(mixtures: Mixtures, points: Points, labels: Labels) -> Flags:
    """Which components are the likeliest for some row."""
    return (
        np.bincount(per_row(mixtures.bounds[:-1], points.bounds) + labels, minlength=mixtures.bounds[-1]) > 0
    )


def _without_lightest(mixtures: Mixtures) -> Mixtures:
    bounds, counts = mixtures.bounds, sizes_of(mixtures.bounds)
    keep = np.ones(bounds[-1], np.bool_)
    keep[np.lexsort((mixtures.shares, per_row(np.arange(len(counts)), bounds)))[bounds[:-1]]] = counts == 1
    return mixtures.keeping(keep)


def _better(best: MixtureFit, groups: Flags, fit: MixtureFit) -> MixtureFit:
    """`fit` is of those groups. Fits that differ by rounding alone are one fit, and the first stands."""
    return replace_fits(best, np.flatnonzero(groups), fit, _score(fit) < _score(best)[groups] - 1e-3)


def _has_rows_for(sample: MixtureSample, shape: int, k: int | Ints) -> Flags:
    """Whether each group has twice the distinct rows that it takes for no covariance to be singular."""
    free = (sample.facts[:, :, VALUES] > 2).sum(axis=1)
    needed = {FULL: k * (free + 1), TIED: k + free}.get(shape, k * np.minimum(free + 1, 2))
    enough: Flags = sample.sizes[:, DISTINCT] >= np.where(free > 0, 2 * needed, k)
    return enough


def _try_count(
    sample: MixtureSample,
    views: Sequence[Points],
    k: int,
    shapes: Sequence[int],
    trying: Flags,
    settings: MixtureOptions,
    best: MixtureFit | None,
) -> tuple[MixtureFit, Floats]:
    """`trying` is (shapes, groups). Returns the best fits so far, and the lowest BIC of each that was tried."""
    active = np.asarray(trying.any(axis=0))
    views = [select_groups(points, active) for points in views]
    values, _, _, bounds = views[0]
    scores, tol = np.full(trying.shape, np.inf), max(settings.tol, _ROUGH_TOL)
    places = np.flatnonzero(trying.any(axis=1)).tolist()
    samples = {place: sample.of_groups(trying[place]) for place in places}

    def attempt(number: int) -> list[MixtureFit]:
        labels = partition(views, k, settings.seed, number)

        def fit_shape(place: int) -> MixtureFit:
            own = labels[per_row(trying[place, active], bounds)]
            return from_labels(samples[place], own, shapes[place], settings.max_iter, tol)

        return each(fit_shape, places)

    # Threads would cost a small table more than they save.
    is_small = values.size * k < 1 << 15
    each = (lambda task, items: [*map(task, items)]) if is_small else runtime.run_each
    attempts = range(settings.n_init if k > 1 else 1)
    for first in attempts[::4]:
        for fits in each(attempt, attempts[first : first + 4]):
            for place, fit in zip(places, fits, strict=True):
                own = trying[place]
                scores[place, own] = np.minimum(scores[place, own], _score(fit))
                best = fit if best is None else _better(best, own, fit)
    assert best is not None
    return best, scores


def _score(fit: MixtureFit) -> Floats:
    return np.where(fit.filled, fit.bic, np.inf)
