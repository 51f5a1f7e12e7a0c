import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from dbclust.algorithms.limits.transport import transport


@pytest.mark.parametrize("seed", range(24))
def test_the_shares_cost_what_a_linear_program_finds(seed):
    random = np.random.default_rng(seed)
    count, k, width = random.integers(20, 150), random.integers(2, 9), random.integers(1, 5)
    values, centers = random.normal(size=(count, width)), random.normal(size=(k, width))
    if seed % 3 == 0:  # ties
        values, centers = values.round(), centers.round()
    amounts = random.integers(1, (2, 6, 1000)[seed // 3 % 3], count)
    total, slack = amounts.sum(), random.choice([0, 0.2, 1], 2)
    low, high = int(total // k * (1 - slack[0])), int(-(-total // k) * (1 + slack[1]))
    prices = random.normal(size=k) * (seed % 2)

    shares = transport(values, amounts, centers, prices, np.full(k, low), np.full(k, high))

    costs, by_cluster = cdist(values, centers, "sqeuclidean"), np.tile(np.eye(k), count)
    best = linprog(
        costs.ravel(),
        np.vstack([by_cluster, -by_cluster]),
        [high] * k + [-low] * k,
        np.eye(count).repeat(k, axis=1),
        amounts,
    )
    sizes = np.bincount(shares.clusters, shares.amounts, k)
    assert shares.amounts.min() >= 0
    assert np.array_equal(np.bincount(shares.points, shares.amounts), amounts)
    assert low <= sizes.min() <= sizes.max() <= high
    assert shares.amounts @ costs[shares.points, shares.clusters] == pytest.approx(best.fun, rel=1e-7)
