"""`stops` against its definition, and on tracks whose stops are known."""

import duckdb
import numpy as np
import pytest

import dbclust
from dbclust.algorithms.primitives.points import Points
from dbclust.algorithms.stops.method import stops
from tests.helpers import shrink_memory


def labels_of(places, times, radius=50, min_duration=300, max_gap=None, weights=None):
    places = np.asarray(places, float).reshape(len(times), -1)
    return stops(Points.of(places, weights), radius, min_duration, np.asarray(times, float), max_gap).labels


def day_of_a_van(seconds_apart, seed=0, jitter=8):
    """Metres, seconds, and each fix's true stop. It drives at 50 km/h, and its halt of 2 minutes is no stop."""
    rng, times = np.random.default_rng(seed), np.arange(0, 7800, seconds_apart)
    halts = [(0, 900), (1800, 3000), (3900, 4020), (4800, 7200)]
    driven = times - sum(np.clip(times - start, 0, end - start) for start, end in halts)
    places = 13.9 * driven[:, None] * [-0.6, 0.8] + rng.normal(0, jitter, (len(times), 2))
    truth = np.full(len(times), -1)
    for number, (start, end) in enumerate(halts[:2] + halts[3:]):
        truth[(start <= times) & (times <= end)] = number
    return places, times, truth


def assert_found(labels, times, truth, slack=6):
    """But for the seconds that it takes to cross the radius."""
    assert labels.max() == truth.max()
    for number in range(truth.max() + 1):
        assert (labels[truth == number] == number).mean() > 0.98
        found, true = times[labels == number], times[truth == number]
        assert true.min() - slack <= found.min() and found.max() <= true.max() + slack


@pytest.mark.parametrize("seed", range(60))
def test_every_stop_meets_the_definition_and_none_is_left_in_the_movement(seed):
    rng = np.random.default_rng(seed)
    steps = rng.normal(size=(400, 2)) * rng.choice([0.02, 0.2, 1.5], 20).repeat(20)[:, None]
    places = steps.cumsum(axis=0) + rng.normal(0, rng.choice([0.05, 0.4]), (400, 2))
    times, weights = rng.exponential(1, 400).cumsum(), rng.integers(1, 4, 400)
    duration, gap = rng.choice([0.5, 5, 15]), rng.choice([4, 100])
    labels = labels_of(places, times, 1, duration, gap, weights)

    def apart(a, b):
        return np.linalg.norm(places[a] - places[b])

    tame = [0]
    for fix in range(1, 400):
        has_both = fix < 399 and np.diff(times[fix - 1 : fix + 2]).max() <= gap
        if not (has_both and min(apart(fix, tame[-1]), apart(fix, fix + 1)) > 2 >= apart(tame[-1], fix + 1)):
            tame.append(fix)

    def is_stop(run):
        center = np.average(places[run], axis=0, weights=weights[run])
        return (
            np.linalg.norm(places[run] - center, axis=1).max() <= 1
            and times[run[-1]] - times[run[0]] >= duration
            and np.diff(times[run[0] : run[-1] + 1]).max() <= gap
        )

    numbers = labels[labels >= 0]
    assert set(np.diff(numbers, prepend=-1)) <= {0, 1}
    for number in set(numbers):
        run = np.flatnonzero(labels == number)
        assert is_stop(run) and np.diff(np.searchsorted(tame, run)).max() <= 2
    for first in range(len(tame)):
        run = tame[first : np.searchsorted(times[tame], times[tame[first]] + duration) + 1]
        assert (labels[run] >= 0).any() or not is_stop(run)


@pytest.mark.parametrize("seconds_apart", [0.1, 1, 10, 60, 150])
def test_any_rate_of_fixes_gives_the_same_stops(seconds_apart):
    for seed in range(5):
        places, times, truth = day_of_a_van(seconds_apart, seed)
        assert_found(labels_of(places, times), times, truth)


@pytest.mark.parametrize("jump", [90, 400, 1e7])
def test_a_lone_wild_fix_is_left_out_and_splits_nothing(jump):
    places, times, truth = day_of_a_van(5)
    places[7::23, 0] += jump
    truth[7::23] = -1
    labels = labels_of(places, times)
    assert_found(labels, times, truth, slack=11)
    assert (labels[7::23][times[7::23] < 900] == -1).all()


def test_coarse_timestamps_and_unsorted_rows():
    places, times, truth = day_of_a_van(1)
    order, minutes = np.random.default_rng(0).permutation(len(times)), times // 60 * 60
    labels = labels_of(places, minutes)
    assert_found(labels, times, truth)
    assert np.array_equal(labels_of(places[order], minutes[order]), labels[order])


def test_a_silence_is_a_stay_only_in_one_place_and_up_to_max_gap():
    times = [0, 300, 4000, 4300, 4310, 9000, 9010]
    places = [0, 0, 10, 10, 200, 5000, 5200]
    assert labels_of(places, times).tolist() == [0, 0, 0, 0, -1, -1, -1]
    assert labels_of(places, times, max_gap=300).tolist() == [0, 0, 1, 1, -1, -1, -1]


def test_a_stop_is_not_lost_when_longer_ones_nearby_draw_the_mean_away():
    places = np.repeat([0, 45, 85], [400, 4000, 40000])
    assert (labels_of(places, np.arange(len(places))) >= 0).all()


def test_a_weightless_fix_joins_the_stop_around_it_if_it_is_near():
    labels = labels_of([0, 10, 99, 0, 0], [0, 100, 200, 300, 400], weights=[1, 0, 0, 1, 0])
    assert labels.tolist() == [0, 0, -1, 0, -1]


def test_tracks_on_the_date_line_in_sql_and_past_memory(monkeypatch):
    places, times, truth = day_of_a_van(20)
    track = {"lat": places[:, 1] / 111_195, "lon": (places[:, 0] / 111_195) % 360 - 180, "second": times}
    query = """SELECT cluster FROM stops('fixes', '50 m', {}, '{}', metric := 'haversine', partition_by := 'van')
        ORDER BY van, second"""
    with dbclust.connect() as con:
        con.register("track", track)
        con.execute(
            """CREATE TABLE fixes AS SELECT *, TIMESTAMP '2025-05-05' + to_seconds(second) AS ts, epoch_ns(ts) AS ns
            FROM track, range(40) AS vans(van) ORDER BY hash(van, second)"""
        )
        expected = labels_of(places, times)
        assert_found(expected, times, truth)
        for is_past_memory in (False, True):
            if is_past_memory:
                shrink_memory(monkeypatch, 4000, 2000, 4000)
            for duration, time in (("INTERVAL 5 MINUTE", "ts"), (300 * 10**9, "ns")):
                labels = con.sql(query.format(duration, time)).fetchnumpy()["cluster"]
                assert np.array_equal(labels, np.tile(expected, 40))
        with pytest.raises(duckdb.Error, match="min_duration must be an interval"):
            con.sql(query.format(300, "ts"))
