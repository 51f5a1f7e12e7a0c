"""EM, densities and BIC beside their definitions, and sound fits on the rows that break a plain EM."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from dbclust.algorithms.mixture import em, method, rounds
from dbclust.algorithms.mixture.components import SHAPES, FeatureLayout
from dbclust.algorithms.mixture.method import fit_mixtures
from dbclust.algorithms.mixture.posterior import posterior
from dbclust.algorithms.mixture.samples import prepare_sample, with_gaps_marked
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.passes import drive, summarize_all
from tests.algorithms.mixture import definitions

CATEGORIES = (0, 3, 0, 0, 4, 0)
every_shape = pytest.mark.parametrize("shape", SHAPES)


def mixed_rows(count, gaps, seed=0):
    """Three overlapping classes, with correlated numbers and two texts."""
    random = np.random.default_rng(seed)
    classes = random.integers(0, 3, count)
    mixing = np.eye(6) + 0.3 * random.normal(size=(3, 6, 6))
    values = 2 * random.normal(size=(3, 6))[classes] + np.einsum(
        "nij,nj->ni", mixing[classes], random.normal(size=(count, 6))
    )
    for feature in np.flatnonzero(CATEGORIES):
        values[:, feature] = np.where(
            random.random(count) < 0.5, classes, random.integers(0, CATEGORIES[feature], count)
        )
    values[random.random(values.shape) < gaps] = np.nan
    values[0] = np.nan if gaps else values[0]
    return Points.of(values, random.integers(1, 3, count)), classes


def begun(points, classes, shape):
    sample = prepare_sample(with_gaps_marked(points), 10**9, FeatureLayout.of(CATEGORIES, True))
    start = (np.nan_to_num(sample.points.values[:, 0]).argsort().argsort() * 3 // len(classes)).astype(
        np.int32
    )
    return sample, em.from_labels(sample, start, SHAPES.index(shape), 2, 0.0)


def assert_is_step(found, expected):
    shares, means, covariances, tables = expected
    assert found.shares == pytest.approx(shares, abs=1e-7)
    assert found.means == pytest.approx(means, abs=1e-7)
    assert found.covariances() == pytest.approx(covariances, abs=1e-7)
    for own, table in zip(definitions.tables_of(found), tables, strict=True):
        assert own == pytest.approx(table, abs=1e-7)


@every_shape
@pytest.mark.parametrize("gaps", [0, 0.25])
def test_a_round_is_the_textbook_step(shape, gaps):
    points, classes = mixed_rows(700, gaps)
    sample, fit = begun(points, classes, shape)
    expected = definitions.em_step(fit.mixtures, points.values, points.weights, shape)
    assert_is_step(em.resume(sample, fit, 1, 0.0).mixtures, expected)
    assert_is_step(
        drive(rounds.refine(fit.mixtures, sample, 1, 0.0), lambda step: step.summarize(points)), expected
    )


@every_shape
@pytest.mark.parametrize("gaps", [0, 0.25])
def test_densities_probabilities_and_bic(shape, gaps):
    points, _ = mixed_rows(500, gaps, seed=1)
    fit = fit_mixtures(points, CATEGORIES, k=3, covariance=shape)
    found = posterior(points, fit.mixtures, densities=True, listed=3)
    logs = definitions.log_densities(fit.mixtures, points.values)
    assert found.log_densities == pytest.approx(logs, abs=1e-9)
    assert found.probabilities == pytest.approx(
        definitions.responsibilities(fit.mixtures, points.values), abs=1e-9
    )
    assert np.array_equal(found.labels, found.probabilities.argmax(axis=1))
    assert np.array_equal(found.probability, found.probabilities.max(axis=1))
    spreads = {"full": 30, "tied": 10, "diagonal": 12, "spherical": 3}[shape]
    parameters = 2 + 3 * 4 + spreads + 3 * (2 + 3)
    assert fit.bic[0] == pytest.approx(parameters * np.log(points.weights.sum()) - 2 * points.weights @ logs)


@every_shape
def test_no_round_lowers_the_likelihood(shape):
    sample, fit = begun(*mixed_rows(400, 0.2, seed=2), shape)
    likelihoods = [em.resume(sample, fit, count, 0.0).log_likelihoods[0] for count in range(12)]
    assert np.diff(likelihoods).min() > -1e-5 and likelihoods[-1] > likelihoods[0]


def test_pausing_changes_nothing(monkeypatch):
    points, _ = mixed_rows(400, 0.1)
    whole = fit_mixtures(points, CATEGORIES, k=4).mixtures.components
    monkeypatch.setattr(em, "TASK_WORK", 1)
    assert np.array_equal(fit_mixtures(points, CATEGORIES, k=4).mixtures.components, whole)


@pytest.mark.parametrize("far", [0, 1e3, 1e12])
def test_rounds_on_all_rows_are_exact_in_any_order_and_blocks(far):
    """A far row that the sample lacks overruns the first bounds."""
    points, classes = mixed_rows(3000, 0.1)
    sample, fit = begun(Points.of(points.values[:600], points.weights[:600]), classes[:600], "full")
    points.values[-1, 0] = far
    found = []
    for seed, count in enumerate((1, 7, 30)):
        parts = np.array_split(np.random.default_rng(seed).permutation(3000), count)
        blocks = [Points.of(points.values[rows], points.weights[rows]) for rows in parts]
        passes = rounds.refine(fit.mixtures, sample, 3, 0.0)
        found.append(drive(passes, lambda step, blocks=blocks: summarize_all(step, blocks)).components)
    assert np.isfinite(found[0]).all() and not np.array_equal(found[0], fit.mixtures.components)
    assert np.array_equal(found[0], found[1]) and np.array_equal(found[0], found[2])


def test_a_sampled_group_ends_at_a_fixed_point_of_all_its_rows(monkeypatch):
    monkeypatch.setattr(method, "sample_size", lambda k: 300)
    points, _ = mixed_rows(1500, 0.1, seed=3)
    mixture = fit_mixtures(points, CATEGORIES, k=3, covariance="full", tol=0, max_iter=200).mixtures
    assert_is_step(mixture, definitions.em_step(mixture, points.values, points.weights, "full"))


RANDOM = np.random.default_rng(0)
COUNT = 1200
CLASSES = RANDOM.integers(0, 3, COUNT)
BLOBS = np.array([[0, 0], [7, 0], [0, 7]])[CLASSES] + RANDOM.normal(size=(COUNT, 2))


def beside(*columns):
    return np.column_stack([BLOBS, *columns])


def found_in(values, **options):
    points = Points.of(values)
    fit = fit_mixtures(points, **options)
    found = posterior(points, fit.mixtures, densities=True)
    assert np.isfinite(fit.mixtures.components).all() and np.isfinite(found.log_densities).all()
    assert np.isfinite(fit.bic).all() and set(found.labels) == set(range(len(fit.mixtures.components)))
    return fit, found


AWKWARD = {
    "rounded": (BLOBS / 2).round(),
    "an even flag": beside(RANDOM.random(COUNT) < 0.5),
    "rare flags": beside(RANDOM.random((COUNT, 3)) < 0.05),
    "a constant": beside(np.full(COUNT, 1e9)),
    "a sum": beside(BLOBS.sum(axis=1)),
    "a copy": beside(BLOBS[:, 0]),
    "an empty column": beside(np.full(COUNT, np.nan)),
    "copies, each with gaps": np.where(np.eye(4)[RANDOM.integers(0, 4, COUNT)], np.nan, beside(BLOBS)),
    "far units": BLOBS * [1e100, 1e-100],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns_add_no_cluster(name):
    _, found = found_in(AWKWARD[name])
    assert found.labels.max() == 2 and adjusted_rand_score(CLASSES, found.labels) > 0.98


def test_a_constant_leaves_bic_as_it_is():
    assert found_in(AWKWARD["a constant"])[0].bic == pytest.approx(found_in(BLOBS)[0].bic)


@pytest.mark.parametrize("extra", [np.full((300, 2), 14.0), [[1e12, 3]]], ids=["a pile", "an outlier"])
def test_a_collapsed_component_is_one_cluster(extra):
    _, found = found_in(np.vstack([BLOBS, extra]))
    assert (
        found.labels.max() == 3 and adjusted_rand_score(np.r_[CLASSES, [3] * len(extra)], found.labels) > 0.98
    )


@pytest.mark.parametrize("shape", ["full", "diagonal"])
def test_a_repeated_value_gets_no_spike(shape):
    debts = np.where(RANDOM.random(COUNT) < 0.6, 0, RANDOM.exponential(5, COUNT))
    fit, _ = found_in(beside(debts), k=6, covariance=shape)
    at_zero = fit.mixtures.means[:, 2].argmin()
    assert fit.mixtures.covariances()[at_zero, 2, 2] > 1


@pytest.mark.parametrize("count", [20, 100, 2000])
def test_one_normal_is_one_cluster(count):
    assert found_in(np.random.default_rng(count).normal(size=(count, 5)))[1].labels.max() == 0


@pytest.mark.parametrize("options", [{}, *({"k": 3, "covariance": shape} for shape in SHAPES)])
def test_fewer_rows_than_dimensions(options):
    random = np.random.default_rng(1)
    values = random.normal(size=(30, 50)) + 3 * random.normal(size=(3, 50))[CLASSES[:30]]
    assert adjusted_rand_score(CLASSES[:30], found_in(values, **options)[1].labels) == 1


@every_shape
def test_bic_finds_the_shape_that_made_the_rows(shape):
    random = np.random.default_rng(4)
    mixing = {
        "spherical": np.array([0.5, 1, 2])[:, None, None] * np.eye(3),
        "diagonal": random.uniform(0.3, 2, (3, 3, 1)) * np.eye(3),
        "tied": np.tile(random.normal(size=(3, 3)), (3, 1, 1)),
        "full": random.normal(size=(3, 3, 3)),
    }[shape]
    values = 20 * np.eye(3)[CLASSES] + np.einsum(
        "nij,nj->ni", mixing[CLASSES], random.normal(size=(COUNT, 3))
    )
    mixture = found_in(values)[0].mixtures
    assert (SHAPES[mixture.shapes[0]], len(mixture.components)) == (shape, 3)


@pytest.mark.parametrize("shape", ["full", "tied", "diagonal"])
def test_units_change_nothing(shape):
    points, _ = mixed_rows(600, 0.1, seed=5)
    options = {"categories": CATEGORIES, "covariance": shape}
    _, plain = found_in(points.values, **options)
    _, moved = found_in(points.values * [1e6, 1, 3.7, 1e-5, 1, 0.1] + [5, 0, -80, 0, 0, 1], **options)
    assert adjusted_rand_score(plain.labels, moved.labels) == 1
    assert moved.probability == pytest.approx(plain.probability, abs=1e-6)


def test_long_thin_clusters_side_by_side():
    values = np.column_stack([10 * RANDOM.normal(size=COUNT), 2 * CLASSES + 0.2 * RANDOM.normal(size=COUNT)])
    assert adjusted_rand_score(CLASSES, found_in(values @ [[1, 1], [-1, 1]])[1].labels) > 0.98


def test_thousands_of_categories_hide_no_cluster():
    _, found = found_in(beside(RANDOM.integers(0, 5000, COUNT)), categories=(0, 0, 5000))
    assert found.labels.max() == 2 and adjusted_rand_score(CLASSES, found.labels) > 0.98


def test_categories_alone_make_latent_classes():
    answers = np.where(RANDOM.random((COUNT, 6)) < 0.75, CLASSES[:, None], RANDOM.integers(0, 4, (COUNT, 6)))
    _, found = found_in(answers, categories=(4,) * 6)
    assert found.labels.max() == 2 and adjusted_rand_score(CLASSES, found.labels) > 0.9


@every_shape
def test_a_given_k_parts_what_the_floors_would_not(shape):
    assert found_in(np.repeat([[0.0], [1.0]], [1000, 1], axis=0), k=2, covariance=shape)[1].labels.max() == 1
    assert found_in(np.arange(6)[:, None], categories=(6,), k=3, covariance=shape)[1].labels.max() == 2


@pytest.mark.parametrize("seed", range(12))
def test_any_small_table_gets_a_finite_fit(seed):
    random = np.random.default_rng(seed)
    count, width = random.integers(1, 40), random.integers(1, 6)
    values = (random.standard_t(1, (count, width)) * 10.0 ** random.integers(-1, 3, width)).round()
    values[random.random(values.shape) < seed % 3 / 4] = np.nan
    for shape in ("auto", *SHAPES):
        for k in ("auto", 2, 25):
            found_in(values, k=k, covariance=shape, n_init=1)
