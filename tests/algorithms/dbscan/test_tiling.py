"""DBSCAN in tiny tiles, with a dictionary for an engine, against DBSCAN in one block."""

from collections import defaultdict

import numpy as np
import pytest

from dbclust import runtime
from dbclust.algorithms.dbscan import method
from dbclust.algorithms.dbscan.tiling import slabs
from dbclust.algorithms.dbscan.tiling.cut import is_drawn, plan_cut, route
from dbclust.algorithms.dbscan.tiling.form import RowFormat
from dbclust.algorithms.dbscan.tiling.tiles import cluster_tile, merge_tiles
from dbclust.algorithms.distances import metrics, sphere
from dbclust.algorithms.primitives.numbering import number_by_size
from dbclust.algorithms.primitives.points import Points
from dbclust.runtime.errors import TooLargeError


def in_tiles(form, rows, capacity, share):
    """Labels and roles by id, the cut, and the size of the largest tile."""
    blocks = np.array_split(np.random.default_rng(0).permutation(rows), 3)
    cut = plan_cut(form, rows[is_drawn(rows[:, 0], share)], len(rows), capacity)
    sent, found = defaultdict(list), {}

    def send(tiles, copies):
        for tile in np.unique(tiles).tolist():
            sent[tile].append(copies[tiles == tile])

    for block in blocks:
        send(*route(cut, block))
    for tile in range(cut.first_region + len(cut.low)):
        if tile in sent:
            found[tile] = cluster_tile(cut, tile, np.vstack(sent[tile]))
            if found[tile].onward:
                send(*found[tile].onward)
    return merged(found), cut, max(sum(map(len, pieces)) for pieces in sent.values())


def in_slabs(form, rows, capacity, share):
    """As `in_tiles`, with the rows renumbered in a rough order along the first axis, or in time."""
    random, axis = np.random.default_rng(0), form.width if form.timed else 0
    order = np.argsort(
        form.places(rows)[:, axis] + form.reach()[axis] * random.random(len(rows)) * (share < 1)
    )
    rows = np.column_stack([np.arange(len(rows)) * 3, rows[order, 1:]])
    blocks = [block for block in np.array_split(random.permutation(rows), 3) if len(block)]
    extents = [slabs.measure_extents(b[:, 0].astype(int), b[:, 1 + axis], capacity) for b in blocks]
    if (cut := slabs.plan_slabs(form, axis, slabs.merge_extents(extents), capacity)) is None:
        raise TooLargeError("no slabs")
    tiles, copies = map(np.concatenate, zip(*(slabs.route(cut, block) for block in blocks), strict=True))
    assert (cut.spans[tiles, 0] <= copies[:, 0]).all() and (copies[:, 0] <= cut.spans[tiles, 1]).all()
    assert np.bincount(tiles).max() <= capacity
    found = {tile: slabs.cluster_slab(cut, tile, copies[tiles == tile]) for tile in np.unique(tiles).tolist()}
    return merged({tile: one._replace(ids=order[one.ids // 3]) for tile, one in found.items()}), cut, None


def merged(found):
    numbers = merge_tiles({tile: one.parts for tile, one in found.items()})
    return sorted(
        answer
        for tile, one in found.items()
        for answer in zip(one.ids, np.append(numbers[tile], -1)[one.labels], one.roles, strict=True)
    )


def check(raw, eps, min_pts, capacity, share=1.0, metric=0, weights=None, times=None, gap=None, how=in_tiles):
    embed = {metrics.COSINE: sphere.directions, metrics.HAVERSINE: sphere.from_degrees}.get(metric)
    points, ids = Points.of(embed(raw) if embed else raw, weights, metric), np.arange(len(raw))
    whole = method.run(points, eps, min_pts, times, gap)
    members = raw if times is None else np.column_stack([raw, times])
    labels = number_by_size(whole.labels, members, points.weights, points.bounds)

    widths = (points.values.shape[1], raw.shape[1] if embed else 0)
    form = RowFormat(metric, eps, min_pts, *widths, gap, weights is not None)
    answers, cut, largest = how(form, form.pack(ids, points, times, raw), capacity, share)
    assert answers == list(zip(ids, labels, whole.columns["role"], strict=True))
    return cut, largest, labels


def lumps(random, count, width):
    """Tight lumps, wide ones and noise. Rounding, where there is any, makes copies and distances of exactly 1."""
    lump = random.integers(0, 8, count)
    centers, spreads = random.uniform(0, 9, (8, width)), random.choice([0, 0.02, 0.2, 1, 6], (8, 1))
    values = centers[lump] + spreads[lump] * random.normal(size=(count, width))
    step = random.choice([0, 0.25, 1])
    return np.round(values / step) * step if step else values


def check_random_case(seed, how=in_tiles):
    random = np.random.default_rng(seed)
    count, metric = int(random.integers(1, 900)), seed % 5
    width = 2 if metric == metrics.HAVERSINE else random.integers(1, 4) + (metric == metrics.COSINE)
    raw, eps, options = lumps(random, count, min(width, 3)), float(random.choice([0.25, 0.5, 1])), {}
    if metric == metrics.HAVERSINE:
        raw = np.column_stack([(raw[:, 0] + random.choice([0, 82])).clip(-90, 90), raw[:, 1] + 176])
        eps *= 111_000
    elif metric == metrics.COSINE:
        raw, eps = raw - 4.1, eps / 300
    if random.random() < 0.5:
        options["weights"] = random.choice([0, 0.25, 1, 3], count)
        options["weights"][0] = 1
    if random.random() < 0.3:
        options |= {"times": random.integers(0, 6, count) * 1.0, "gap": float(random.choice([0, 1, 2.5]))}
    min_pts, capacity, share = (
        int(random.choice([1, 2, 5, 12])),
        int(random.choice([60, 150])),
        random.choice([0.3, 1]),
    )
    while True:
        try:
            return check(raw, eps, min_pts, capacity, share, metric, **options, how=how)[0]
        except TooLargeError:
            capacity *= 2


def test_any_cut_gives_the_labels_of_one_block():
    cuts = [check_random_case(seed) for seed in range(120)]
    assert sum(len(cut.low) > 3 for cut in cuts) > 40
    assert sum(len(cut.crowds.colors) > 0 for cut in cuts) > 20
    assert any((cut.guest_shares > 1).any() for cut in cuts)


def test_slabs_of_ordered_rows_give_the_labels_of_one_block():
    cuts = [check_random_case(seed, in_slabs) for seed in range(120)]
    assert sum(len(cut.low) > 1 for cut in cuts) > 40


@pytest.mark.parametrize("seed", range(6))
def test_many_slabs_link_clusters_and_their_border_rows(seed):
    values = np.random.default_rng(seed).uniform(0, (300, 6), (3000, 2)).round(seed % 3)
    cut, _, labels = check(values, 1.0, 6, 200, seed % 2, how=in_slabs)
    assert len(cut.low) > 15 and labels.max() > 5


def test_one_cluster_snakes_through_every_tile():
    turn = np.sqrt(np.linspace(40, 8000, 9000))
    cut, _, labels = check(np.column_stack([turn * np.cos(turn), turn * np.sin(turn)]), 0.5, 3, 200, 0.2)
    assert len(cut.low) > 45 and not labels.any()


@pytest.mark.parametrize("spread", [0, 0.001, 0.2])
def test_half_the_rows_in_one_cell_make_no_large_tile(spread):
    random = np.random.default_rng(1)
    values = np.vstack([random.uniform(0, 100, (10_000, 2)), random.normal(50.3, spread, (10_000, 2))])
    _, largest, _ = check(values, 1.0, 5, 1000, 0.2)
    assert largest < 2500  # witnesses come on top, and count for more in tiles this small


@pytest.mark.parametrize(("width", "eps"), [(2, 2.0), (2, 0.3), (8, 1e3), (2, 1e200)])
def test_an_eps_that_covers_much_makes_no_large_tile(width, eps):
    _, largest, labels = check(np.random.default_rng(2).random((20_000, width)), eps, 5, 1000, 0.2)
    assert largest < 2000 and not labels.any()


def test_two_crowds_that_one_pair_of_rows_joins():
    random = np.random.default_rng(3)
    values = np.vstack([random.uniform(0.1, 0.25, (3000, 2)), random.uniform(1.3, 1.4, (3000, 2))])
    values[:, 1] = 0
    assert check(values, 1.0, 5, 1500, 0.1)[2].max() == 1
    values[[17, 3017], 0] = 0.25, 1.25
    assert check(values, 1.0, 5, 1500, 0.1)[2].max() == 0


def test_heaps_of_equal_rows_just_out_of_reach_do_not_visit_each_other():
    values = np.random.default_rng(3).integers(0, 3, (9000, 2)) * 1.0
    cut, largest, labels = check(values, 0.99, 5, 300, 0.2)
    assert labels.max() == 8 and largest < 600 and (cut.guest_shares == 1).all()


def test_a_cluster_crosses_the_date_line_and_the_pole():
    along = np.arange(-600, 600) / 20
    belt = np.column_stack([np.zeros(1200), (along + 360) % 360 - 180])
    over_the_pole = np.column_stack([90 - np.abs(along), np.where(along < 0, 10, -170)])
    cut, _, labels = check(np.vstack([belt, over_the_pole]), 6000, 3, 100, metric=metrics.HAVERSINE)
    assert len(cut.low) > 20 and labels.tolist() == [0] * 1200 + [1] * 1200


def test_far_values_and_an_empty_sample_change_nothing():
    values = np.random.default_rng(4).normal(size=(2000, 2))
    values[:300], values[300:1000] = 1e15, values[300:1000] + 1.7e9
    check(values, 0.1, 4, 200, 0.5)
    check(values, 0.1, 4, 200, 0.0)


def test_many_dimensions_are_refused_with_need_limit_and_way_out():
    values = np.random.default_rng(5).normal(size=(3000, 40))
    message = r"40 dimensions.* needs about 5\.\d+ MB, and the memory budget is 1 MB.*Raise memory_limit"
    with runtime.running(runtime.Job(memory_budget=10**6)), pytest.raises(TooLargeError, match=message):
        check(values, 6.0, 5, 200)
