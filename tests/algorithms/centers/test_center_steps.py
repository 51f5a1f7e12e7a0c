"""The steps that the centre-based methods share: sums, nearest centres, samples and Lloyd over blocks."""

import numpy as np
import pytest

from dbclust.algorithms.centers import lloyd, sampling
from dbclust.algorithms.centers.nearest import label_rows, nearest_leads
from dbclust.algorithms.distances import metrics
from dbclust.algorithms.distances.means import means_of
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.algorithms.primitives.sums import merge_sums, sum_by_label
from tests.algorithms.center_definitions import (
    SHAPES,
    blobs,
    cut,
    exact_mean,
    nearest,
    plain_lloyd,
    reduced_matrix,
    unit,
)


@pytest.mark.parametrize("magnitudes", [(0, 0), (-8, 8), (-140, 140)])
@pytest.mark.parametrize("offset", [0, -1.7e9])
@pytest.mark.parametrize("width", [3, 9])
def test_means_are_the_exact_ones_rounded(magnitudes, offset, width):
    random = np.random.default_rng(1)
    values = random.normal(size=(200, width)) * 10 ** random.uniform(*magnitudes, (200, width)) + offset
    values[:20], values[20:40] = -values[40:60], 0
    for weights in (np.ones(200), random.integers(0, 10**6, 200) / 1024):
        parts = [
            sum_by_label(block.values, block.weights, np.zeros(len(block.values), np.int32), 1)
            for block in cut(Points.of(values, weights), 7)
        ]
        assert (
            means_of(merge_sums(parts), metrics.EUCLIDEAN)[0].tolist() == exact_mean(values, weights).tolist()
        )


@pytest.mark.parametrize("metric", [metrics.EUCLIDEAN, metrics.MANHATTAN, metrics.CHEBYSHEV])
@pytest.mark.parametrize(("width", "k"), [(1, 3), (3, 20), (64, 40)])
def test_ties_go_to_the_smallest_centre_in_any_order(metric, width, k):
    random = np.random.default_rng(2)
    values = random.integers(0, 6, (600, width)).astype(float)
    centers = random.permutation(np.unique(values, axis=0))[:k]
    found = label_rows(Points.of(values, metric=metric), Centers.of(centers))
    assert found.labels.tolist() == nearest(values, centers, metric).tolist()


@pytest.mark.parametrize("seed", range(40))
def test_single_precision_only_rules_centres_out(seed):
    """Rows a hair from a border, at any size and offset, beside centres and rows that float32 cannot hold."""
    random = np.random.default_rng(seed)
    width, k = random.choice([1, 2, 3, 8, 17, 70]), random.choice([1, 2, 5, 33])
    centers = random.normal(size=(k, width))
    values = centers[random.integers(k, size=(2, 300))].mean(axis=0)
    values += random.normal(size=values.shape) * 10 ** random.uniform(-17, 0, (300, 1))
    for array in (centers, values):
        array *= np.where(
            random.random((len(array), 1)) < 0.1, 10 ** random.uniform(-40, 40, (len(array), 1)), 1
        )
    size, offset = 10 ** random.uniform(-170, 100), random.choice([0, 1e4, 1e9])
    values, centers = (values + offset) * size, (centers + offset) * size
    labels, leads = nearest_leads(Points.of(values), Centers.of(centers))
    assert labels.tolist() == nearest(values, centers).tolist()
    distances = np.sqrt(np.sort(reduced_matrix(values, np.vstack([centers, np.full(width, np.inf)]))))
    assert (leads <= distances[:, 1] - distances[:, 0]).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("rows", "width", "k"),
    [(200, 2, 4), (900, 3, 30), (6000, 2, 70), (2400, 1, 780), (800, 64, 24), (500, 131, 37)],
)
def test_bounds_never_change_what_plain_lloyd_gives(shape, rows, width, k):
    values = SHAPES[shape](blobs(rows, width))
    start = values[np.sort(np.unique(values, axis=0, return_index=True)[1])[:k]]
    fit = lloyd.lloyd(Points.of(values), Centers.of(start), 6, 0.0)
    centers, labels = plain_lloyd(values, start, 6)
    assert fit.labels.tolist() == labels.tolist()
    np.testing.assert_allclose(fit.centers.values, centers, rtol=1e-13)


@pytest.mark.parametrize("metric", [metrics.EUCLIDEAN, metrics.COSINE])
@pytest.mark.parametrize(
    ("rows", "width", "k"), [(300, 2, 5), (20_000, 3, 40), (1500, 50, 20), (900, 130, 70)]
)
def test_lloyd_over_blocks_equals_one_block(metric, rows, width, k):
    values = blobs(rows, width) if metric == metrics.EUCLIDEAN else unit(blobs(rows, width))
    points = Points.of(values, np.random.default_rng(3).integers(0, 9, rows) / 4, metric)
    start = values[:k].copy()
    start[1:3] = start[0]  # two clusters start empty
    state, blocks = lloyd.State(start, 12), cut(points, 4)
    while state.rounds_left != lloyd.FINISHED:
        summary = lloyd.merge_summaries([lloyd.summarize(block, state.centers) for block in blocks])
        state = lloyd.advance(state, summary, metric, 1e-3)
    fit = lloyd.lloyd(points, Centers.of(start), 12, 1e-3)
    assert fit.centers.values.tolist() == state.centers.tolist()
    assert fit.weights.all()
    assert fit.labels.tolist() == label_rows(points, fit.centers).labels.tolist()


def test_a_sample_of_blocks_of_copies_equals_that_of_the_weighted_rows():
    values, weights = blobs(5000, 2), np.random.default_rng(4).integers(0, 4, 5000)
    blocks = cut(Points.of(values.repeat(weights, axis=0)), 5)
    keys = [sampling.random_keys(block, 7) for block in blocks]
    surveyed = sampling.merge_surveys(
        [sampling.survey(*pair, 300) for pair in zip(blocks, keys, strict=True)], 300
    )
    guide = sampling.guide_from(surveyed, 4, 7)
    drawn = sampling.merge_samples(
        [sampling.draw(*pair, guide, 300) for pair in zip(blocks, keys, strict=True)], 300
    )
    merged, whole = (
        sampling.reweigh(drawn, guide, 7),
        sampling.representatives(Points.of(values, weights), 300, 4, 7),
    )
    assert merged.values.tolist() == whole.values.tolist()
    assert merged.weights.tolist() == whole.weights.tolist()
    assert whole.weights.sum() == pytest.approx(weights.sum(), rel=0.2)


def test_a_sample_holds_a_heavy_row_and_a_far_one():
    values = np.vstack([blobs(50_000, 2), np.full((50_000, 2), 12.5), [[5000.0, 0.0]]])
    sample = sampling.representatives(Points.of(values), 1000, 6, 0)
    assert sample.weights[(sample.values == 12.5).all(axis=1)].tolist() == [50_000]
    assert sample.weights[sample.values[:, 0] == 5000].tolist() == [1]


def test_a_far_row_is_sampled_whether_or_not_the_survey_saw_it():
    points = Points.of(np.vstack([blobs(2000, 2), [[1e6, 0.0]]]))
    for seed in range(30):
        assert sampling.representatives(points, 1000, 7, seed).values.max() == 1e6
