"""A good start for rows with many features, at the cost of a few of Lloyd's rounds whatever `k` is.

k-means++ draws the centres in batches. Hartigan's method then moves each row among its nearest few, and clusters are
split wherever that saves more than merging two others costs. Only the draws and the lists of the nearest compare
every row with every centre: on text embeddings, three times in all.
"""

import numpy as np

from dbclust.algorithms.distances.means import onto_sphere
from dbclust.algorithms.kmeans.partition import Assignment, improve, partition_of, price_merges, split_off
from dbclust.algorithms.neighbors.shortlists import Ranker, Shortlists
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Points
from dbclust.algorithms.primitives.segments import sizes_of

_LEAST_WIDTH = 32
_LEAST_CENTERS = 16
_LEAST_WORK = 6_000_000  # rows times centres times features

_SHORTLIST = 8
_MOST_CYCLES = 4
_MOST_TRADES = 6
_MOST_PASSES = 4
_SPLIT_PASSES = 2
# Splits are drawn at random, so where they cost little, several must fail in a row.
_PATIENT_WORK = 1 << 28
_MOST_PATIENCE = 6
# Shares of the error that a step must save to be worth another.
_LEAST_PASS_GAIN = 2e-3
_LEAST_TRADE_GAIN = 5e-3
_LEAST_CYCLE_GAIN = 0.1


def suits_wide_search(points: Points, k: int) -> Flags:
    """By group."""
    width = points.values.shape[1]
    is_large: Flags = sizes_of(points.bounds) * k * width > _LEAST_WORK
    return is_large & (width >= _LEAST_WIDTH and k >= _LEAST_CENTERS)


def wide_search(points: Points, k: int, seed: tuple[int, ...]) -> tuple[Floats, float]:
    """Centres for one group of more than k distinct rows in value order, and about their squared error."""
    random, ranker = np.random.default_rng(seed), Ranker(points.values)
    partition = _seeded(points, ranker, k, random)
    patience = min(max(_PATIENT_WORK // (points.values.size * k), 1), _MOST_PATIENCE)
    choices = _settle(points, ranker, partition)
    for _ in range(_MOST_CYCLES):
        before, failures = _error(points, partition), 0
        for _ in range(_MOST_TRADES * patience):
            partition, choices, gain = _traded(points, partition, choices, random)
            improve(points, partition, choices)
            failures = failures + 1 if gain <= _LEAST_TRADE_GAIN * _error(points, partition) else 0
            if failures == patience:
                break
        choices = _settle(points, ranker, partition)
        if before - _error(points, partition) <= _LEAST_CYCLE_GAIN * before:
            break
    return onto_sphere(points.metric, partition.centers), _error(points, partition)


def _settle(points: Points, ranker: Ranker, partition: Assignment) -> Ints:
    """Returns the clusters that each row chose among."""
    choices = ranker.nearest(partition.centers, _SHORTLIST).centers
    for _ in range(_MOST_PASSES):
        if improve(points, partition, choices) <= _LEAST_PASS_GAIN * _error(points, partition):
            break
    return choices


def _error(points: Points, partition: Assignment) -> float:
    return float((points.weights * partition.squares).sum())


def _seeded(points: Points, ranker: Ranker, k: int, random: np.random.Generator) -> Assignment:
    """Each batch adds a quarter to the centres."""
    values, weights = points.values, points.weights
    centers, nearest, placed = np.empty((k, values.shape[1])), Shortlists.empty(len(values), 1), 0
    while placed < k:
        chances = np.cumsum(weights * nearest.squares[:, 0] if placed else weights)
        draws = chances[-1] * random.random(min(placed // 4 + 1, k - placed))
        rows = np.unique(np.searchsorted(chances[:-1], draws, "right"))
        centers[placed : placed + len(rows)] = values[rows]
        ranker.offer(centers[: placed + len(rows)], placed, nearest)
        placed += len(rows)
    return partition_of(points, nearest.centers[:, 0], centers)


def _traded(
    points: Points, whole: Assignment, choices: Ints, random: np.random.Generator
) -> tuple[Assignment, Ints, float]:
    """Trade the cheapest merges for the best splits, while that pays. No cluster is in two trades.

    Also returns the rows' choices among the new clusters, and the error saved.
    """
    k = len(whole.centers)
    halves = _halved(points, whole, random)
    gains = _merge_costs(points, halves, np.arange(k), np.arange(k) + k)
    neighbors = Ranker(whole.centers).nearest(whole.centers, _SHORTLIST).centers
    firsts, seconds = np.arange(k).repeat(neighbors.shape[1]), neighbors.ravel()
    costs = _merge_costs(points, whole, firsts, seconds)

    cluster_of_half, is_used, saved = np.tile(np.arange(k), 2), [False] * k, 0.0
    merges = iter(np.argsort(costs, kind="stable").tolist())
    for split in np.argsort(-gains, kind="stable").tolist():
        if is_used[split]:
            continue
        is_used[split] = True
        free = (
            m for m in merges if firsts[m] != seconds[m] and not (is_used[firsts[m]] or is_used[seconds[m]])
        )
        if (merge := next(free, None)) is None or costs[merge] >= gains[split]:
            break
        kept, freed = firsts[merge], seconds[merge]
        is_used[kept] = is_used[freed] = True
        cluster_of_half[[freed, freed + k, split + k]] = kept, kept, freed
        saved += gains[split] - costs[merge]
    labels, siblings = cluster_of_half[halves.labels], cluster_of_half[halves.labels - k]
    choices = cluster_of_half[choices]
    choices[:, -1] = np.where(siblings == labels, choices[:, -1], siblings)
    return partition_of(points, labels, whole.centers), choices, saved


def _halved(points: Points, whole: Assignment, random: np.random.Generator) -> Assignment:
    """Cluster c becomes c and c + k. The second grows from a row that is drawn as k-means++ would."""
    k, labels = len(whole.centers), whole.labels
    halves = Assignment(
        np.tile(whole.centers, (2, 1)),
        np.append(whole.masses, np.zeros(k)),
        labels.copy(),
        whole.squares.copy(),
    )
    order = np.lexsort((-points.weights * whole.squares / random.exponential(size=len(labels)), labels))
    drawn = order[np.diff(labels[order], prepend=-1) != 0]
    split_off(points, halves, drawn, labels[drawn] + k)
    choices = np.column_stack([labels, labels + k])
    for _ in range(_SPLIT_PASSES):
        improve(points, halves, choices)
    return halves


def _merge_costs(points: Points, partition: Assignment, firsts: Ints, seconds: Ints) -> Floats:
    costs = np.empty(len(firsts))
    price_merges(points.metric, partition, firsts, seconds, costs)
    return costs
