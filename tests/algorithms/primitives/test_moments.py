"""Ranges and moments are added up in pieces on all threads, wherever the groups' bounds fall."""

import numpy as np

from dbclust.algorithms.primitives import moments
from dbclust.algorithms.primitives.points import Points


def test_pieces_that_cut_groups_change_no_bit(monkeypatch):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(100, 3)), random.integers(1, 4, 100) * 1.0
    points = Points.of(values, weights)._replace(bounds=np.array([0, 1, 7, 14, 15, 60, 100]))
    whole = [*moments.group_ranges(points), *moments.means_and_deviations(points)]
    assert np.allclose(whole[2][4], np.average(values[15:60], axis=0, weights=weights[15:60]))
    assert (whole[0][4] == values[15:60].min(axis=0)).all()
    monkeypatch.setattr(moments, "rows_per_chunk", lambda values: 7)
    assert np.array_equal(whole, [*moments.group_ranges(points), *moments.means_and_deviations(points)])
