"""EM on all the rows of a group that was sampled, as passes that give the same result in any order.

Each term of a sum is rounded to a grid so coarse that the sum is exact (Demmel and Nguyen, 2013). The grid needs
a bound on the sum, which the round before supplies. Sums of squares bound the sums of products, and only grow as
terms are added: so if they end within their bounds, nothing was lost. If not, the pass is run again.
"""

from functools import partial

import numpy as np

from dbclust import runtime
from dbclust.algorithms.mixture.components import LOG_LIKELIHOOD, MAGNITUDE, MEANS, SHARE, TIED, WON, Mixtures
from dbclust.algorithms.mixture.em import rows_per_chunk
from dbclust.algorithms.mixture.expectation import add_moments
from dbclust.algorithms.mixture.maximization import COMMON, DISTINCT, maximize
from dbclust.algorithms.mixture.samples import MixtureSample
from dbclust.algorithms.mixture.tiles import Tile
from dbclust.algorithms.primitives.points import Floats, Points
from dbclust.runtime.passes import Pass, Passes

_HEADROOM = 16.0


def refine(mixture: Mixtures, sample: MixtureSample, max_iter: int, tol: float) -> Passes[Mixtures]:
    """Passes over one group's `Points`, from the mixture of its sample. They stop as EM on a sample does."""
    total = yield Pass(_total_weight, sum, "weighing")
    rows = max(total, sample.sizes[0, DISTINCT])
    sizes = np.array([rows, rows, sample.sizes[0, COMMON]])
    moments = moments_of(mixture, 1.0, np.zeros_like(mixture.components), sample.points)
    trial, before = mixture, -np.inf
    for _ in range(max_iter + 1):
        moments = yield from _exact_moments(trial, total, moments)
        if not moments[:, [SHARE, WON]].all():
            break
        mixture, log_likelihood = trial, moments[:, LOG_LIKELIHOOD].sum()
        if abs(log_likelihood - before) < tol:
            break
        trial, before = mixture._replace(components=mixture.components.copy()), log_likelihood
        maximize(moments.copy(), trial.layout, trial.shapes[0], sample.facts[0], sizes, trial.components)
    return mixture


def _total_weight(points: Points) -> float:
    return float(points.weights.sum())


def _exact_moments(mixture: Mixtures, total: float, earlier: Floats) -> Passes[Floats]:
    width = len(mixture.layout.numbers)
    squares = slice(MEANS + width, MEANS + 2 * width)
    bounding = np.r_[MAGNITUDE, squares]
    least = np.column_stack([np.ones(len(earlier)), mixture.shares[:, None] * mixture.components[:, squares]])
    while True:
        bounds = _power_above(_HEADROOM * np.maximum(earlier[:, bounding], least))
        step = partial(moments_of, mixture, total, _shifts(mixture, bounds))
        moments: Floats = yield Pass(step, sum, "fitting")
        if not (moments[:, bounding] > bounds).any():
            return moments
        earlier, least = moments, bounds / _HEADROOM


def _power_above(values: Floats) -> Floats:
    powers: Floats = np.ldexp(1.0, np.frexp(values)[1])
    return powers


def _shifts(mixture: Mixtures, bounds: Floats) -> Floats:
    """Beside three times a power of two, a term within that power keeps no bit that a sum of them would lose."""
    width, roots = len(mixture.layout.numbers), np.sqrt(bounds[:, 1:])
    limits = np.ones_like(mixture.components)
    limits[:, MAGNITUDE] = bounds[:, 0]
    limits[:, MEANS : MEANS + 2 * width] = np.hstack([roots, bounds[:, 1:]])
    if mixture.shapes[0] >= TIED:
        rows, columns = np.tril_indices(width, -1)
        limits[:, MEANS + 2 * width : mixture.layout.starts[0]] = roots[:, rows] * roots[:, columns]
    return 3 * _power_above(limits)


def moments_of(mixture: Mixtures, total: float, shifts: Floats, points: Points) -> Floats:
    """Of some rows of a group whose weight is `total`."""
    layout, components, _, shapes = mixture

    def sum_chunk(start: int, stop: int) -> Floats:
        moments, tile = np.zeros_like(components), Tile.of(layout, len(components))
        values, shares, none = (
            points.values[start:stop],
            points.weights[start:stop] / total,
            np.empty(0, np.int32),
        )
        add_moments(values, shares, none, layout, components, bool(shapes[0] >= TIED), shifts, moments, tile)
        return moments

    # Each chunk's moments wait for the others, so they must be small beside its rows.
    chunk = max(rows_per_chunk(mixture), components.size)
    moments: Floats = np.sum(
        runtime.run_chunks(sum_chunk, len(points.values), chunk=chunk, name="fitting"), axis=0
    )
    return moments
