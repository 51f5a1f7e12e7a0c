"""DBSCAN on every kind of index, against its definition over all pairs."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from dbclust import runtime
from dbclust.algorithms.dbscan import method
from dbclust.algorithms.distances import metrics
from dbclust.algorithms.neighbors.grid import Grid, build_grid
from dbclust.algorithms.neighbors.interface import Reach
from dbclust.algorithms.neighbors.products import build_blocks
from dbclust.algorithms.neighbors.radius import walk_steps
from dbclust.algorithms.neighbors.radius.by_products import RadiusByProducts
from dbclust.algorithms.neighbors.radius.by_sketches import RadiusBySketches
from dbclust.algorithms.neighbors.radius.by_walk import LEAF_SIZE, RadiusByWalk
from dbclust.algorithms.neighbors.reach import axis_radii
from dbclust.algorithms.neighbors.search import radius_search
from dbclust.algorithms.neighbors.tree import KdTree, build_tree
from dbclust.algorithms.primitives import copies
from dbclust.algorithms.primitives.points import Points
from tests.algorithms.density_definitions import in_groups, partition, reduced_matrix

CORE, BORDER, NOISE = range(3)


def on_tree(points, reach):
    return RadiusByWalk.on_tree(build_tree(points, LEAF_SIZE), points, reach)


PATHS = {
    "tree": on_tree,
    "grid": lambda points, reach: RadiusByWalk.on_grid(
        build_grid(points.values, axis_radii(points, reach)), points, reach
    ),
    "products": lambda points, reach: RadiusByProducts(build_blocks(points, reach.limit), reach.limit),
}


@pytest.fixture(params=PATHS)
def path(request, monkeypatch):
    monkeypatch.setattr(
        method, "radius_search", lambda points, reach, *_: PATHS[request.param](points, reach)
    )
    return request.param


def by_definition(points, eps, min_pts, time=None, max_gap=None):
    reduced = reduced_matrix(points)
    near = reduced <= metrics.reduced_radius(points.metric, eps)
    if time is not None:
        near &= np.abs(time[:, None] - time) <= max_gap
    core = (near @ points.weights >= min_pts) & (points.weights > 0)
    labels = np.full(len(core), -1)
    labels[core] = connected_components(near[core][:, core], directed=False)[1]
    for i in np.flatnonzero(~core & near[:, core].any(axis=1)):
        keys = [
            (reduced[i, j], *points.values[j], 0 if time is None else time[j], labels[j])
            for j in np.flatnonzero(near[i] & core)
        ]
        labels[i] = min(keys)[-1]
    return partition(labels), np.where(core, CORE, np.where(labels < 0, NOISE, BORDER)).tolist()


def found(points, *options):
    result = method.run(points, *options)
    return partition(result.labels), result.columns["role"].tolist()


def awkward(seed, widths, metric_codes=range(5), most=700):
    """Points, an eps that is one of their distances, and a min_pts."""
    random = np.random.default_rng(seed)
    metric = random.choice(metric_codes)
    shape = (random.integers(1, most if seed % 9 else 12), random.choice(widths))
    values = [
        random.normal(size=shape) + 5 * random.integers(0, 3, (shape[0], 1)),
        random.integers(1, 3 + int(3000 ** (1 / shape[1])), shape).astype(float),
        random.standard_cauchy(shape),
        random.normal(size=shape)[random.integers(0, 1 + shape[0] // 4, shape[0])],
        random.integers(0, 30, shape) / 10 + 1e9 * random.integers(1, 3, (shape[0], 1)),
    ][seed % 5]
    if metric >= metrics.COSINE:
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    weights = random.choice([[1, 1, 1], [1, 1, 1], [1, 2, 5], [0, 0.25, 1]])[random.integers(0, 3, shape[0])]
    weights[0] = 1
    points = Points.of(values, weights, int(metric))
    rank = min(shape[0] - 1, random.choice([2, 4, 8, 80]))
    reduced = np.sort(np.partition(reduced_matrix(points), rank, axis=1)[:, rank])[shape[0] // 2]
    return points, metrics.true_distance(points.metric, reduced) or 0.5, int(random.choice([1, 3, 5, 9, 70]))


@pytest.mark.parametrize("seed", range(45))
def test_equals_the_definition(path, seed):
    if path == "products":
        points, eps, min_pts = awkward(seed, [2, 7, 40], [metrics.EUCLIDEAN, metrics.COSINE], most=1000)
    else:
        points, eps, min_pts = awkward(seed, [1, 2, 3, 4] if path == "grid" else [1, 2, 3, 9])
    assert found(points, eps, min_pts) == by_definition(points, eps, min_pts)


@pytest.mark.parametrize("path", ["tree", "grid"], indirect=True)
@pytest.mark.parametrize("seed", range(30))
def test_equals_the_definition_with_times(path, seed):
    points, eps, min_pts = awkward(seed, [1, 2, 3])
    time = 1.7e15 + 1e6 * np.random.default_rng(seed).integers(0, 12, len(points.values))
    options = (2 * eps, min_pts, time, [0.0, 1e6, 3e6, 1e300][seed % 4])
    assert found(points, *options) == by_definition(points, *options)


@pytest.mark.parametrize("eps", [1e-150, 1e-9, 1e100])
def test_extreme_radii_and_outliers(path, eps):
    values = np.random.default_rng(0).integers(0, 12, (300, 3)).astype(float)
    values[[7, 8, 200]] = [[1e120, -1e120, 0], [1e120, -1e120, 0], [1e15, 1e15, 1e15]]
    assert found(Points.of(values), eps, 2) == by_definition(Points.of(values), eps, 2)


def test_a_chain_of_steps_of_exactly_eps(path):
    values = np.zeros((3000, 2))
    values[:, 0] = 1.7e9 + 2 * np.random.default_rng(0).permutation(3000)
    assert set(method.run(Points.of(values), 2, 2).labels) != {-1}
    assert len(set(method.run(Points.of(values), 2, 2).labels)) == 1
    assert set(method.run(Points.of(values), np.nextafter(2, 0), 2).labels) == {-1}


def test_groups_large_and_small_are_clustered_apart():
    random = np.random.default_rng(0)
    sizes = [1, 40, 12_000, 300, 7, 11_000, 2]
    groups = [
        Points.of(random.normal(size=(size, 2)) * size**0.5, random.integers(0, 3, size)) for size in sizes
    ]
    for group in groups:
        group.weights[0] = 1
    points = in_groups(groups)
    result = method.run(points, 2.5, 4)
    for number, group in enumerate(groups):
        rows = slice(*points.bounds[number : number + 2])
        assert result.labels[rows].max() < sizes[number]
        assert (partition(result.labels[rows]), result.columns["role"][rows].tolist()) == found(group, 2.5, 4)


@pytest.mark.parametrize(("eps", "min_pts"), [(0.02, 4), (0.3, 500)])
def test_threads_and_indexes_agree_on_many_rows(eps, min_pts, monkeypatch):
    points = Points.of(np.random.default_rng(0).standard_t(3, (200_000, 2)))
    with runtime.running(runtime.Job(threads=8)):
        on_grid = method.run(points, eps, min_pts)
    monkeypatch.setattr(method, "radius_search", lambda points, reach, *_: on_tree(points, reach))
    with runtime.running(runtime.Job(threads=1)):
        by_tree = method.run(points, eps, min_pts)
    assert partition(on_grid.labels) == partition(by_tree.labels)
    assert np.array_equal(on_grid.columns["role"], by_tree.columns["role"])


@pytest.mark.parametrize("seed", range(15))
def test_copies_are_merged_first(seed, monkeypatch):
    monkeypatch.setattr(copies, "_LEAST_ROWS", 100)
    points, eps, min_pts = awkward(seed, [1, 2, 3, 14], most=80)
    rows = np.random.default_rng(seed).integers(0, len(points.values), 1200)
    weights = np.resize(points.weights, 1200) / 4
    points = Points.of(points.values[rows], weights, points.metric)
    assert len(copies.merge_copies(points).points.values) == len(np.unique(points.values, axis=0))
    assert found(points, eps, 4 * min_pts) == by_definition(points, eps, 4 * min_pts)


def test_merging_copies_gives_up_when_the_sample_misleads(monkeypatch):
    points = Points.of(np.arange(60_000)[:, None])
    assert copies.merge_copies(points) is None
    monkeypatch.setattr(copies, "_estimate_distinct", lambda values: 10)
    assert copies.merge_copies(points) is None
    assert len(copies.merge_copies(Points.of([[0.0], [-0.0], [1.0]] * 20_000)).points.values) == 2


def test_a_long_kernel_call_stops_and_is_resumed():
    points = Points.of(np.random.default_rng(0).random((30_000, 2)))
    calls = []

    def counted(*arguments):
        calls.append(walk_steps.weigh(*arguments))
        return calls[-1]

    core, accompanied = np.zeros((2, 30_000), bool)
    on_tree(points, Reach(0.1)).sweep(counted, np.empty(0), 1e9, core, accompanied, name="")
    assert any(stop % 4096 for stop in sorted(calls)[:-1])
    assert accompanied.all()


def kind_of_index(values, eps):
    built = radius_search(Points.of(values), Reach(eps**2))
    return type(getattr(built, "layout", built))


def test_the_data_picks_the_index():
    random = np.random.default_rng(0)
    square = random.random((100_000, 2))
    assert kind_of_index(square, 0.01) is Grid
    assert kind_of_index(square, 1e-100) is Grid
    assert kind_of_index(np.vstack([[1e15, 1e15], square]), 0.01) is Grid
    assert kind_of_index(square, 2) is KdTree
    assert kind_of_index(random.random((20_000, 8)), 0.1) is KdTree
    assert kind_of_index(random.random((5000, 200)), 4) is RadiusByProducts
    assert kind_of_index(random.random((5000, 2)) @ random.random((2, 64)), 0.05) is KdTree
    assert kind_of_index(random.random((5000, 2)) @ random.random((2, 200)), 0.05) is RadiusBySketches


@pytest.mark.parametrize("seed", range(12))
def test_whole_branches_are_weighed_at_once(seed):
    random = np.random.default_rng(seed)
    weights = random.integers(1, 1 + [1, 3][seed % 2], 1500)
    points = Points.of(random.integers(0, 30, (1500, 2)), weights, seed % 3)
    options = (22, int(weights.sum() * 0.5), *([random.integers(0, 9, 1500) * 1.0, 7.0] if seed > 5 else []))
    assert found(points, *options) == by_definition(points, *options)


def test_small_weights_beside_huge_ones(path):
    values = np.r_[np.arange(200) * 10, 5000, 5001, 5002][:, None]
    result = method.run(Points.of(values, [1e15] * 200 + [1, 1, 1]), 1, 3)
    assert result.columns["role"].tolist() == [CORE] * 200 + [BORDER, CORE, BORDER]


@pytest.mark.parametrize("seed", range(4))
def test_clumps_amid_long_runs_of_noise(path, seed):
    random = np.random.default_rng(seed)
    clumps = random.uniform(0, 100, (4, 3))[random.integers(0, 4, 700)] + random.normal(size=(700, 3))
    points = Points.of(np.vstack([clumps, random.uniform(0, 100, (1300, 3))]))
    assert found(points, 2 + 2 * seed, 12) == by_definition(points, 2 + 2 * seed, 12)
