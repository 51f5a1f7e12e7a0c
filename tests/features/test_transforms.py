"""The fitted transforms against NumPy, in one block and in many."""

import json

import numpy as np
import pytest

from dbclust.algorithms.primitives import tails
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.quantiles import find_quantiles
from dbclust.execution.request import read_request
from dbclust.features.encoding import Encoding, Form
from dbclust.features.transforms.fitting import fit_pipeline
from dbclust.features.transforms.steps import Scale
from dbclust.runtime.passes import drive, over_one, summarize_all


def fitting(width, in_one_block, **options):
    schema = [(f"x{place}", "DOUBLE") for place in range(width)]
    arguments = {"source": "t", "eps": 1, **options}
    request = read_request(
        json.dumps({"function": "dbscan", "arguments": arguments, "schemas": {"source": schema}})
    )
    encoding = Encoding.of(dict.fromkeys(request.selection.features, 1), {}, {})
    return fit_pipeline(request.call, encoding, 1, in_one_block)


def fitted(points, **options):
    return over_one(points, fitting(points.values.shape[1], True, **options))


def in_blocks(points, passes):
    parts = np.array_split(np.random.default_rng(0).permutation(len(points.values)), 9)
    blocks = [Points.of(points.values[rows], points.weights[rows]) for rows in parts]
    return drive(passes, lambda step: summarize_all(step, blocks))


def awkward_points(weighing, gaps):
    random, count = np.random.default_rng(1), 403
    plain, mostly_zero = random.normal(size=count), random.normal(size=count) * (random.random(count) < 0.2)
    values = np.column_stack(
        [plain, plain.round(), plain**9, plain + 1e9, mostly_zero, np.exp(plain), plain * 0 + 7]
    )
    values[random.random(values.shape) < gaps] = np.nan
    weights = {
        "ones": None,
        "whole": random.integers(0, 4, count),
        "fractions": random.integers(0, 99, count) / 64,
    }
    return Points.of(values, weights[weighing])


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust", "auto"])
@pytest.mark.parametrize("weighing", ["ones", "whole", "fractions"])
@pytest.mark.parametrize("missing", ["skip", "impute"])
def test_blocks_give_the_same_to_the_last_bit(scale, weighing, missing):
    points = awkward_points(weighing, gaps=0.1 * (missing == "impute"))
    whole = fitted(points, scale=scale, missing=missing)
    cut = in_blocks(points, fitting(points.values.shape[1], False, scale=scale, missing=missing))
    for step, other in zip(whole.steps, cut.steps, strict=True):
        assert all(map(np.array_equal, step, other))


@pytest.mark.parametrize("weighing", ["ones", "whole"])
def test_quantiles_are_those_of_the_present_values_repeated(weighing):
    points = awkward_points(weighing, gaps=0.3)
    points.values[:, 0] = np.nan
    repeated = points.values.repeat(points.weights.astype(int), axis=0)
    expected = np.nanquantile(repeated[:, 1:], tails.LEVELS, axis=0).T
    for [found] in (
        over_one(points, find_quantiles(tails.LEVELS, True)),
        in_blocks(points, find_quantiles(tails.LEVELS, False)),
    ):
        np.testing.assert_allclose(found[1:], expected, rtol=1e-9, atol=1e-12)
        assert np.isnan(found[0]).all()


@pytest.mark.parametrize("seed", range(5))
def test_scaling_equals_numpy_on_repeated_rows(seed):
    random = np.random.default_rng(seed)
    values = np.column_stack([random.normal(1e9, 1, 60), np.full(60, 3.0), random.random(60) < 0.1])
    values[0, 2] = 1
    weights = np.r_[1, random.integers(0, 4, 59)]
    points, repeated = Points.of(values, weights), values.repeat(weights, axis=0)
    lower, median, upper = np.quantile(repeated, [0.25, 0.5, 0.75], axis=0)
    sigma = np.array([repeated[:, 0].std(), np.inf, repeated[:, 2].std()])
    standard, robust = (fitted(points, scale=scale).step(Scale)[:2] for scale in ("standard", "robust"))
    np.testing.assert_allclose(standard, [[repeated.mean(axis=0)], [sigma]], rtol=1e-9)
    np.testing.assert_allclose(robust, [[median], [np.where(upper > lower, upper - lower, sigma)]], rtol=1e-6)


def shapes(count=3000):
    random = np.random.default_rng(0)
    normal, group = random.normal(size=count), random.choice(3, count, p=[0.6, 0.25, 0.15])
    return {
        "normal": (normal, False),
        "uniform": (random.random(count), False),
        "clusters of unequal size": (normal + 10 * group, False),
        "ratings": (random.choice(5, count, p=[0.05, 0.05, 0.1, 0.2, 0.6]), False),
        "log-normal": (np.exp(normal), True),
        "a tail to the left": (-np.exp(1.5 * normal), True),
        "two tails, which the fences tame": (random.standard_cauchy(count), False),
        "clusters that grow tenfold": (10.0**group * np.exp(0.3 * normal), True),
        "half zeros": (np.exp(1.5 * normal) * (random.random(count) < 0.5), True),
    }


@pytest.mark.parametrize("name", shapes())
def test_auto_bends_long_tails_alone_keeps_the_order_and_can_be_undone(name):
    values, is_long = shapes()[name]
    values = np.sort(values).astype(float)[:, None]
    pipeline = fitted(Points.of(values), scale="auto")
    scaled = pipeline.embed(values, None)
    assert (pipeline.steps[0].curves[0, 0, tails.BEND] > 0) == is_long
    assert np.array_equal(np.diff(scaled[:, 0]) > 0, np.diff(values[:, 0]) > 0)
    assert scaled.std() == pytest.approx(1) and np.abs(scaled).max() < 8
    np.testing.assert_allclose(
        pipeline.restore(scaled, np.zeros(len(values), int)), values, rtol=1e-7, atol=1e-9
    )
    in_other_units = values * 1000 + 17
    np.testing.assert_allclose(
        fitted(Points.of(in_other_units), scale="auto").embed(in_other_units, None), scaled, atol=1e-6
    )


def test_a_stray_value_does_not_take_the_variance():
    values = np.r_[np.random.default_rng(0).normal(size=299), 1e9][:, None]
    assert fitted(Points.of(values), scale="auto").embed(values, None)[:-1].std() > 0.7


@pytest.mark.parametrize("count", [257, 4096, 4097, 10_001])
def test_folded_values_all_differ_and_nearly_all_as_one_hot_ones_do(count):
    first, second = Form.FOLDED.hot_features(np.arange(count), count)
    assert len(set(zip(first, second, strict=True))) == count and second.max() < Form.FOLDED.width(count)
    sharing = sum((np.bincount(digit) * (np.bincount(digit) - 1)).sum() for digit in (first, second))
    assert sharing / (count * (count - 1)) < 0.031
