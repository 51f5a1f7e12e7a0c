"""Lloyd's rounds with bounded sizes (Bradley, Bennett and Demiriz, 2000), on ever larger samples."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.means import onto_sphere
from dbclust.algorithms.limits.evening import Window
from dbclust.algorithms.limits.rounding import Stacks
from dbclust.algorithms.limits.transport import Shares, transport
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Floats, Ints

_GROWTH = 4
_LEAST_ROWS_A_CLUSTER = 48


class PricedCenters(NamedTuple):
    centers: Floats
    prices: Floats
    error: float


def best_trial(
    stacks: Stacks, starts: list[Floats], window: Window, metric: int, max_iter: int, tol: float
) -> PricedCenters:
    """The stacks are in random order, so the first are a sample. A third of the trials go on to each larger one."""
    k, total, counts = len(starts[0]), int(stacks.amounts.sum()), [len(stacks.values)]
    while counts[-1] // _GROWTH >= _LEAST_ROWS_A_CLUSTER * k:
        counts.append(counts[-1] // _GROWTH)

    def sample(count: int) -> tuple[Stacks, Ints, Ints]:
        own = int(stacks.amounts[:count].sum())
        lows, highs = np.full(k, window.low * own // total), np.full(k, -(-window.high * own // total))
        return Stacks(stacks.values[:count], stacks.amounts[:count]), lows, highs

    def priced(centers: Floats) -> PricedCenters:
        """From no prices, most rows must move. A few rows find rough ones sooner."""
        prices = np.zeros(k)
        for count in (counts[-1] // _GROWTH**2, counts[-1] // _GROWTH):
            if count >= 2 * k:
                few, lows, highs = sample(count)
                prices = transport(*few, centers, prices, lows, highs).prices
        return PricedCenters(centers, prices, np.inf)

    trials = runtime.run_each(priced, starts)
    for count in reversed(counts):
        trials = runtime.run_each(partial(_rounds, *sample(count), metric, max_iter, tol), trials)
        trials = sorted(trials, key=lambda trial: trial.error)[: -(-len(trials) // 3)]
    return trials[0]


def _rounds(
    stacks: Stacks, lows: Ints, highs: Ints, metric: int, max_iter: int, tol: float, trial: PricedCenters
) -> PricedCenters:
    centers, prices, error = trial.centers, trial.prices, np.inf
    for _ in range(max_iter):
        shares = transport(*stacks, centers, prices, lows, highs)
        shifts, sizes = np.zeros_like(centers), np.zeros(len(centers))
        before, error = error, _add_up(stacks.values, shares, centers, shifts, sizes)
        centers, prices = onto_sphere(metric, centers + shifts / sizes.clip(1)[:, None]), shares.prices
        saved = float((np.square(shifts).sum(axis=1) / sizes.clip(1)).sum())  # by moving the centres
        if min(before - error, 2 * saved) <= tol * error:
            break
    return PricedCenters(centers, prices, error)


@kernel(_nrt=False)
def _add_up(values: Floats, shares: Shares, centers: Floats, shifts: Floats, sizes: Floats) -> float:
    """The squared error, and each cluster's summed offsets from its centre."""
    error = 0.0
    for piece in range(len(shares.points)):
        point, cluster, amount = shares.points[piece], shares.clusters[piece], shares.amounts[piece]
        sizes[cluster] += amount
        for feature in range(values.shape[1]):
            offset = values[point, feature] - centers[cluster, feature]
            shifts[cluster, feature] += amount * offset
            error += amount * offset * offset
    return error
