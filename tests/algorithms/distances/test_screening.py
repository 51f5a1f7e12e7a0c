"""The float32 bounds against the distances that they bound."""

import numpy as np
import pytest

from dbclust.algorithms.distances.screening import Frame, lower_bounds, scale_for
from dbclust.algorithms.primitives.points import Points
from tests.algorithms.density_definitions import reduced_matrix


def bounds_and_distances(values, length):
    frame, rows = Frame(np.median(values, axis=0), scale_for(length)), np.arange(len(values))
    bounds = lower_bounds(frame.left(values, rows), frame.right(values, rows))[:, : len(rows)]
    return bounds.astype(float) * frame.unit, reduced_matrix(Points.of(values))


@pytest.mark.parametrize("width", [1, 12, 300])
@pytest.mark.parametrize("size", [1e-160, 1e-20, 1, 1e100])
def test_no_bound_is_over_its_distance(width, size):
    random = np.random.default_rng(width)
    far_twins = 1e4 * random.normal(size=(1, width)) + 1e-4 * random.normal(size=(40, width))
    values = size * np.vstack([random.standard_cauchy((100, width)) ** 5, far_twins, np.zeros((2, width))])
    for length in (size, size * 1e-15, size * 1e25):
        bounds, reduced = bounds_and_distances(values, length)
        assert (bounds <= reduced).all()


def test_bounds_are_close_where_the_frame_suits_the_points():
    bounds, reduced = bounds_and_distances(np.random.default_rng(0).normal(size=(100, 64)) + 1e9, 1)
    np.testing.assert_allclose(bounds, reduced, atol=0.01)
