from itertools import permutations

import numpy as np
import pytest

from dbclust.algorithms.matching.assignment import heaviest_matching
from dbclust.algorithms.matching.numbers import HIGHEST_NUMBER, match_rows
from dbclust.algorithms.matching.overlaps import Overlaps
from dbclust.algorithms.primitives.points import Clustering
from dbclust.runtime.errors import DataError


def matched_weight(table):
    rows, columns = np.nonzero(table)
    starts = np.searchsorted(rows, np.arange(len(table) + 1))
    found = heaviest_matching(starts, columns.copy(), table[rows, columns])
    taken = np.flatnonzero(found >= 0)
    assert len(set(found[taken])) == len(taken)
    assert table[taken, found[taken]].all()
    return table[taken, found[taken]].sum()


def renumbered(labels, previous, bounds=None, first_free=(100,)):
    labels, bounds = np.array(labels, np.int32), np.array(bounds or [0, len(labels)])
    found = match_rows(labels, np.array(previous), np.ones(len(labels)), bounds, np.array(first_free))
    return found.applied(Clustering(labels), bounds).labels.tolist()


def test_no_assignment_is_heavier():
    random = np.random.default_rng(0)
    orders = np.array(list(permutations(range(6))))
    for _ in range(400):
        table = random.integers(0, random.choice([2, 4, 50]), (6, 6)) * (
            random.random((6, 6)) < random.random()
        )
        assert matched_weight(table / 8) == table[np.arange(6), orders].sum(axis=1).max() / 8


def test_larger_tables_agree_with_a_dense_assignment():
    optimize = pytest.importorskip("scipy.optimize")
    random = np.random.default_rng(1)
    for _ in range(60):
        shape = random.integers(1, 200, 2)
        table = random.integers(1, random.choice([2, 5, 1000]), shape) * (
            random.random(shape) < random.random() ** 3
        )
        assert (
            matched_weight(table * 1.0) == table[optimize.linear_sum_assignment(table, maximize=True)].sum()
        )


@pytest.mark.parametrize("highest", [3, HIGHEST_NUMBER])
def test_overlaps_list_every_pair_that_shares_a_row(highest):
    random = np.random.default_rng(2)
    new, old = random.choice([-1, 0, 2, highest], (2, 300))
    weights = random.integers(0, 3, 300) * (new != 2) * 1.0
    pairs = sorted(set(zip(new, old, strict=True)))
    expected = [(a, b, weights[(new == a) & (old == b)].sum()) for a, b in pairs]
    assert list(zip(*Overlaps.of(new, old, weights), strict=True)) == expected


def test_the_largest_overlap_gives_way_where_more_rows_then_keep_their_numbers():
    assert renumbered([0] * 9 + [1] * 4, [7] * 5 + [3] * 4 + [7] * 4) == [3] * 9 + [7] * 4


def test_ties_go_to_the_first_cluster_and_the_lowest_number():
    assert renumbered([1, 0], [5, 5]) == [100, 5]
    assert renumbered([0, 0], [8, 5]) == [5, 5]


def test_groups_are_matched_apart_and_noise_stays():
    labels, previous = [0, 1, -1, -1, 0, 1, 2], [4, -1, 2, 0, -1, 4, -1]
    assert renumbered(labels, previous, [0, 3, 4, 7], [5, 1, 9]) == [4, 5, -1, -1, 9, 4, 10]


def test_numbers_do_not_wrap_around():
    with pytest.raises(DataError, match="Number afresh"):
        renumbered([0, 1], [HIGHEST_NUMBER, -1], first_free=[HIGHEST_NUMBER + 1])
