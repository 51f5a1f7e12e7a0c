"""Everything that needs a JVM, in one file so that one worker runs it with one.

A call takes Spark some tenths of a second in one task, and seconds in passes. So all of it is in the slow tier,
which runs each shared promise on a quarter of the methods, in turn. DBCLUST_SPARK_MATRIX=1 runs every variant of each
promise on all of them, in passes too.

A test that asks for no kind of session gets a classic or a Connect one, by a hash of its name.
DBCLUST_SPARK_SESSION=classic or =connect gives them all that kind.
"""

import gc
import itertools
import os
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dbclust
from dbclust.algorithms.dbscan.tiling import cut
from dbclust.execution.out_of_core import sizes
from scripts.examples import EXAMPLE, ROOT, TABLES
from tests import test_promises as promises
from tests.engines.spark import applications
from tests.engines.spark.subject import SparkSubject
from tests.helpers import blobs, call, call_sql
from tests.promise_variants import promise_variants
from tests.reports.term_texts import LANGUAGES, messages

WHOLE_MATRIX = os.environ.get("DBCLUST_SPARK_MATRIX") == "1"
PATIENCE = 180  # seconds, after which a call counts as hung

on_both = pytest.mark.parametrize("spark", applications.KINDS, indirect=True)
on_connect = pytest.mark.parametrize("spark", [applications.CONNECT], indirect=True)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    if missing := applications.what_is_missing():
        (pytest.fail if os.environ.get("DBCLUST_REQUIRE_SPARK") == "1" else pytest.skip)(missing)
    settings = {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
    yield lambda master, kind: applications.start(master, applications.QUICK_SETTINGS | settings, kind)
    applications.stop()


@pytest.fixture
def spark(start, request):
    by_name = applications.KINDS[zlib.crc32(request.node.name.encode()) % 2]
    kind = getattr(request, "param", os.environ.get("DBCLUST_SPARK_SESSION", by_name))
    print(f"on a {kind} session")
    return start(applications.LOCAL, kind)


@pytest.fixture
def shrink(monkeypatch):
    """After it is called, a few hundred rows are too many for one task."""

    def shrink(rows=100):
        monkeypatch.setattr(sizes, "for_width", lambda width: sizes.Sizes(rows, rows // 5, rows))
        monkeypatch.setattr(cut, "tile_capacity", lambda form, memory: 400)  # room for a halo

    return shrink


def share(spark, con, values, **others):
    """The table `t`, on both engines."""
    table = pa.table({"x0": values[:, 0].copy(), "x1": values[:, 1].copy(), **others})
    con.register("t", table)
    frame = spark.createDataFrame(table)
    frame.createOrReplaceTempView("t")
    return frame


def columns_of(frame):
    return frame.toArrow().to_pydict()


def sql(spark, query, **args):
    return columns_of(dbclust.spark.sql(spark, query, args))


def held():
    return set(applications.context()._jsc.sc().getPersistentRDDs().keySet().mkString(" ").split())


def wait_until(is_done):
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def collect_garbage(spark):
    """In Python and in the JVM. A Connect server also keeps its last 32 plans, so others take their place."""
    gc.collect()
    for end in range(33):
        assert spark.range(end).columns
    applications.context()._jvm.System.gc()


def in_a_thread(function, *arguments, **options):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments, **options)
    pool.shutdown(wait=False)
    return future


# The shared promises

# Outside the whole matrix, a promise also runs in passes on the method named here.
IN_PASSES = {
    promises.test_groups_are_clustered_apart: "dbscan",
    promises.test_missing_rows_get_null_and_affect_no_other: "bisecting_kmeans",
    promises.test_a_negative_weight_is_refused: "birch",
    promises.test_clusters_are_numbered_from_the_largest_down: "isodata",
}


def promise_cases():
    for turn, (promise, variants) in enumerate(promise_variants().items()):
        if promise is promises.test_threads_change_nothing:  # Spark has no SET threads
            continue
        default = (IN_PASSES.get(promise, "kmeans"), promise in IN_PASSES)
        # In one task, a method runs the same code as on DuckDB.
        paths = [(m, False) for m in (promises.METHODS if WHOLE_MATRIX else promises.METHODS[turn % 4 :: 4])]
        for method in promises.METHODS:
            is_sampled = promise is promises.test_clusters_are_numbered_from_the_largest_down
            if method.blocks and (WHOLE_MATRIX or is_sampled or default == (method.name, True)):
                paths.append((method, True))
        for variant, (method, in_passes) in itertools.product(variants[0 if WHOLE_MATRIX else -1 :], paths):
            words = [promise.__name__.removeprefix("test_"), *variant.values(), method.name]
            name = "-".join(words + ["in-passes"] * in_passes)
            yield pytest.param(promise, variant, method, in_passes, id=name)


@pytest.mark.parametrize(("promise", "variant", "method", "in_passes"), list(promise_cases()))
def test_promise(spark, con, shrink, promise, variant, method, in_passes):
    if in_passes:
        shrink()
    promise(SparkSubject(method, spark, con), **variant)


@pytest.mark.parametrize("method", promises.METHODS, ids=lambda method: method.name)
def test_every_method_answers_as_on_duckdb(spark, con, method):
    values = promises.rough_points()
    values[5, 1] = np.nan
    frame = share(spark, con, values, g=[None, "a", "b"] * 80, w=np.arange(240) % 4)
    options = {**method.example, "partition_by": "g", "weight": "w", "scale": "standard"}
    found = dbclust.spark.cluster(frame, method.name, **options)
    np.testing.assert_equal(columns_of(found), call(con, method.name, **options))


@pytest.mark.parametrize("in_passes", [False, True])
def test_a_mixture_lists_its_probabilities_as_on_duckdb(spark, con, shrink, in_passes):
    values = blobs(9000, spread=0.4)  # more than its sample
    values[::9, 1] = np.nan
    kinds = np.where(values[:, 0] > 0, "a", np.where(np.arange(9000) % 3, "b", None))
    frame = share(spark, con, values, kind=kinds, g=np.arange(9000) < 50)
    options = {"k": 3, "include": "kind", "missing": "impute", "partition_by": "g", "max_iter": 2}
    expected = call(con, "gaussian_mixture", **options, probabilities=True)
    if in_passes:
        shrink(5000)
    found = dbclust.spark.cluster(frame, "gaussian_mixture", **options, probabilities=True)
    np.testing.assert_equal(columns_of(found), expected)
    model = dbclust.spark.cluster(frame, "cluster_model", method="gaussian_mixture", **options)
    predicted = dbclust.spark.cluster(frame, "cluster_predict", model=model, probabilities=True)
    np.testing.assert_equal(columns_of(predicted), expected)


@pytest.mark.parametrize("in_passes", [False, True])
def test_old_numbers_are_kept_as_on_duckdb(spark, con, shrink, in_passes):
    values, rows = promises.rough_points(), np.arange(240)
    values[5, 1] = np.nan
    old = pa.array(np.where(rows == 5, 30, rows % 3), mask=rows % 7 == 0)
    frame = share(spark, con, values, old=old, g=np.where(rows < 160, 0, rows % 3))
    options = {"eps": 0.15, "min_pts": 3, "previous": "old", "partition_by": "g"}
    expected = call(con, "dbscan", **options)
    if in_passes:
        shrink()
    np.testing.assert_equal(columns_of(dbclust.spark.cluster(frame, "dbscan", **options)), expected)
    assert {0, 1, 2, 31} <= set(expected["cluster"])


# Statements


@on_both
def test_calls_stand_in_ctes_and_joins_and_outlive_their_views(spark, con):
    share(spark, con, blobs(200), id=np.arange(200))
    query = """
        WITH kept AS (SELECT * FROM t WHERE id >= 50),
        centred AS (SELECT * FROM kmeans('kept', 1 + 1, columns := ['x0', 'x1'], init => [[0, 0], [1, 1.5]]))
        SELECT id, a.cluster AS first, b.cluster AS second, b.previous_cluster, '{a} {' AS braces
        FROM centred AS a JOIN dbclust.dbscan('SELECT * FROM centred WHERE ''it'' = ''it''', $eps) AS b USING (id)
        ORDER BY id"""
    views = spark.sql("SHOW VIEWS").collect()
    result = dbclust.spark.sql(spark, query.replace("$", ":"), {"eps": 0.2}).select("*")
    gc.collect()  # what is made from a result keeps its checkpoints too
    assert spark.sql("SHOW VIEWS").collect() == views
    assert columns_of(result) == con.sql(query, params={"eps": 0.2}).to_arrow_table().to_pydict()


@on_both
def test_a_view_over_a_call_can_be_read_later(spark):
    source = "VALUES (0), (1), (9) AS given(x)"
    dbclust.spark.sql(spark, f"CREATE OR REPLACE TEMP VIEW later AS FROM dbscan(TABLE({source}), 1, 2)")
    dbclust.spark.sql(spark, f"FROM dbscan(TABLE({source}), 1, 2)").createOrReplaceTempView("also")
    stored = f"stored_{id(spark)}"
    dbclust.spark.sql(spark, f"CREATE TABLE {stored} USING parquet AS FROM dbscan('also', 1, 2)")
    gc.collect()
    for name in ("later", "also", stored):
        assert columns_of(spark.table(name))["cluster"] == [0, 0, -1]


@on_connect
def test_names_stay_names_and_files_are_read(spark, tmp_path):
    names = ["Größe (cm)", "it's", "a`b.c", "select", "row_no"]
    rows = pa.table({name: [0.0, 1.0, 9.0] for name in names})
    spark.createDataFrame(rows).createOrReplaceTempView("`My Points`")
    pq.write_table(rows, tmp_path / "my rows.parquet")
    for source in ("My Points", str(tmp_path / "*.parquet")):
        found = sql(
            spark,
            "FROM dbscan(:source, 3, 2, columns := :names, output := 'a.`b')",
            source=source,
            names=names,
        )
        assert found == rows.to_pydict() | {"a.`b": [0, 0, -1], "a.`b_role": ["core", "core", "noise"]}


@on_connect
def test_spark_types_are_read_as_duckdb_reads_its_own(spark, con):
    frame = spark.sql(
        """SELECT timestamp_seconds(1.71e9 + id * id * 3000.5) AS zoned, CAST(zoned AS TIMESTAMP_NTZ) AS naive,
        CAST(zoned AS DATE) AS day, make_dt_interval(0, id) AS span, id % 2 = 0 AS flag, id * 1.25 AS amount,
        CAST(id % 3 AS STRING) AS word, array(id, -id) AS numbers FROM range(12)"""
    )
    con.register("t", frame.toArrow())
    expected = call(con, "cluster_summary", "FROM t, (SELECT 0 AS cluster)", columns=frame.columns)
    frame = frame.selectExpr("*", "0L AS cluster", "interval 1 month AS months", "map(1, 2) AS pairs")
    assert columns_of(dbclust.spark.cluster(frame, "cluster_summary", columns=frame.columns[:-3])) == expected


@pytest.mark.parametrize("form", ["view", "file", "frame"])
def test_a_refusal_ends_with_a_call_that_runs_on_spark(spark, tmp_path, form):
    cells = [
        (0.5, "(1,200.5)", "05/14/2014 9:07"),
        (0.5, "\u22121200.5", "05/14/2014 09:08:30"),
        (0.5, "<5", None),
    ]
    data = spark.createDataFrame(cells, ["x", "it's", "seen"])
    data.createOrReplaceTempView("untidy")
    data.toPandas().to_csv(path := tmp_path / "untidy.csv", index=False)
    source = "untidy" if form == "view" else path
    with pytest.raises(dbclust.DbclustError, match="for 2 reasons") as refusal:
        if form == "frame":
            dbclust.spark.cluster(data, "dbscan", eps=1, min_pts=2, time="seen", max_gap="2 minutes")
        sql(spark, f"SELECT * FROM dbscan('{source}', 1, 2, time := 'seen', max_gap := INTERVAL 2 MINUTE)")
    closing = str(refusal.value).splitlines()[-1]
    found = columns_of(eval(closing)) if form == "frame" else sql(spark, f"SELECT * FROM {closing}")
    assert (found["it's"], found["cluster"]) == ([-1200.5, -1200.5, None], [0, 0, None])


@on_connect
def test_intervals_and_mllib_vectors(spark):
    from pyspark.ml.functions import array_to_vector

    visits = spark.sql("SELECT 1.0D AS x, timestamp_seconds(60 * col1) AS ts FROM VALUES 0, 5, 30, 35, 39")
    lists = visits.selectExpr("ts", "array(x) AS v")
    lists.withColumn("v", array_to_vector(lists.v)).createOrReplaceTempView("visits")
    found = dbclust.spark.sql(
        spark, "FROM dbscan('visits', 1, 2, time := 'ts', max_gap := INTERVAL 10 MINUTE)"
    )
    assert [row.cluster for row in found.collect()] == [1, 1, 0, 0, 0]
    with pytest.raises(dbclust.ArgumentError, match="max_gap must be a number in its units"):
        dbclust.spark.cluster(visits, "dbscan", eps=1, time="x", max_gap=timedelta(minutes=10))


@on_both
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("kmeans('absent', 3)", "kmeans: Spark cannot read 'absent'"),
        ("kmeans('absent/*.csv', 3)", "kmeans: Spark cannot read 'absent/"),
        ("kmeans('absent/*.parquet', 3)", "kmeans: Spark cannot read 'absent/"),
        ("kmeans('t', 3, metric = 'cosine')", "a single = is a comparison"),
        ("kmeans('t', k := 3, 'cosine')", "needs an option's name"),
        ("kmeans('t', 3, k := 4)", "k is given twice"),
        ("kmeans('t', 3, eps := 4)", "there is no option eps"),
        ("dbscan('t', 1, time := 'x', max_gap := INTERVAL 1 MONTH)", "Give it in days"),
        ("dbscan('t', 1, index := 'ix')", "dbscan: a stored grid serves DuckDB only"),
        ("grid_index('t', 1)", "grid_index: it runs on DuckDB only"),
        ("region_query('ix', [0, 0], 1)", "region_query: it runs on DuckDB only"),
    ],
)
def test_bad_calls_are_refused(spark, query, message):
    with pytest.raises(dbclust.ArgumentError, match=message):
        dbclust.spark.sql(spark, f"SELECT * FROM {query}")


@on_both
def test_what_fits_no_task_is_refused_and_nothing_stays_held(spark):
    before, rows = held(), spark.range(20_000).selectExpr("id / 7 AS x", "string(id) AS text")
    spark.conf.set("spark.dbclust.taskMemory", "1m")
    try:
        with pytest.raises(
            dbclust.TooLargeError, match=r"20,000 rows.*Raise spark.dbclust.taskMemory.*kmeans"
        ):
            dbclust.spark.cluster(rows, "hdbscan", columns="x")
        spark.conf.set("spark.dbclust.taskMemory", "much")
        with pytest.raises(dbclust.ArgumentError, match="must be a size such as '512m'"):
            dbclust.spark.cluster(rows, "hdbscan")
    finally:
        spark.conf.unset("spark.dbclust.taskMemory")
    with pytest.raises(dbclust.DataError, match=r"'text' is text, but holds numbers.*exclude=\['text'\]"):
        dbclust.spark.cluster(rows.limit(30), "hdbscan")
    wait_until(lambda: collect_garbage(spark) or held() <= before)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("cluster_scores", {"truth": "g"}),
        ("cluster_summary", {"partition_by": "g"}),
        ("cluster_profile", {"partition_by": "g"}),
        ("cluster_changes", {"partition_by": "g", "previous": "old"}),
        ("dendrogram", {"partition_by": "g"}),
        ("cluster_features", {}),
    ],
)
def test_reports_are_those_of_duckdb(spark, con, function, options):
    labels = {"cluster": np.arange(60) % 4 - 1}
    if "previous" in options:
        labels = {"cluster": [0, 1, None, -1] * 15, "old": [0, 0, 2, None, 3] * 12}
    frame = share(spark, con, blobs(60), g=["b", None, "a"] * 20, **labels)
    found, expected = (
        columns_of(dbclust.spark.cluster(frame, function, **options)),
        call(con, function, **options),
    )
    if function == "cluster_features":
        expected["column_type"] = ["double", "double", "string", "bigint"]
    assert found == expected


def test_stops_of_many_tracks_and_their_outlines_are_those_of_duckdb(spark, con, shrink):
    step = np.arange(600)
    places = np.column_stack((step // 50 / 100, np.full(600, 13.0))) + blobs(600) / 1e5
    share(spark, con, places, van=step % 5, second=step)
    fit = "FROM stops('t', '50 m', 20, 'second', columns := ['x0', 'x1'], metric := 'haversine', partition_by := 'van')"
    outlines = "SELECT van, cluster, area, hex(st_asbinary(outline)) AS wkb FROM cluster_outlines({})"
    expected = con.sql(outlines.format(f"$${fit}$$")).to_arrow_table().to_pydict()
    assert len(expected["van"]) == 60 and sql(spark, outlines.format(":fit"), fit=fit) == expected
    labels = con.sql(fit).fetchnumpy()["cluster"].tolist()
    shrink(400)
    assert sql(spark, fit)["cluster"] == labels


@on_connect
def test_a_column_of_labels_tells_reports_its_fit(spark, con):
    share(spark, con, blobs(60) * [1, 100], x2=np.arange(60.0))
    fit = "FROM kmeans('t', 3, columns := ['x0', 'x1'], scale := 'standard')"
    assert sql(spark, "FROM cluster_summary(:fit)", fit=fit) == call(con, "cluster_summary", fit)


def test_rules_run_in_sparks_dialect_and_say_the_truth(spark):
    frame = spark.sql(
        r"""SELECT 'kind ' || id % 9 AS cluster, id % 9 AS kind, IF(kind = 0, 0.3F, 0.4F) AS `a``b`,
        IF(kind = 1, 'it\'s \\ $' || '{x}', 'b') AS word, IF(kind = 2, 'e', 'E') COLLATE UTF8_LCASE AS letter,
        DATE '2024-01-01' + IF(kind = 3, 0, 500) AS day, timestamp_seconds(IF(kind = 4, 0, 1800)) AS zoned,
        TIMESTAMP_NTZ '2024-01-01' + make_dt_interval(IF(kind = 5, 0, 3)) AS naive, kind = 6 AS flag,
        make_dt_interval(0, IF(kind = 7, 1, 5)) AS span, IF(kind = 8, NULL, 1.25) AS amount, array(id) AS list
        FROM range(0, 900, 1, 3)"""
    ).drop("kind")
    rules = dbclust.spark.cluster(frame, "cluster_rules", max_conditions=1).collect()
    right = [f"every(coalesce({rule.rule}, false) = (cluster = '{rule.cluster}'))" for rule in rules]
    assert list(frame.selectExpr(*right).first()) == [True] * 9, rules
    assert {(rule.precision, rule.recall, rule.size) for rule in rules} == {(1, 1, 100)}
    assert dbclust.spark.cluster(frame.limit(0), "cluster_rules").collect() == []


def points_as(spark, geometry):
    """Two triangles near Berlin. `geometry` is made from `wkb` and `id`."""
    corners = [(13 + far + x / 1000, 52 + y / 1000) for far in (0, 1) for x, y in ((0, 0), (1, 0), (0, 1))]
    rows = [(place, struct.pack("<BIdd", 1, 1, *corner)) for place, corner in enumerate(corners)]
    return spark.createDataFrame(rows, "id INT, wkb BINARY").selectExpr(f"{geometry} AS place")


@pytest.mark.parametrize(
    ("geometry", "srid"),
    [
        ("st_geomfromwkb(wkb)", 0),
        ("st_setsrid(st_geomfromwkb(wkb), 3857)", 3857),
        ("st_setsrid(st_geomfromwkb(wkb), 4326)", 4326),
        ("st_geogfromwkb(wkb)", 4326),
        ("CAST(st_setsrid(st_geomfromwkb(wkb), 4326) AS GEOMETRY(ANY))", 4326),
        ("CAST(st_setsrid(st_geomfromwkb(wkb), 32633) AS GEOMETRY(ANY))", 32633),
    ],
)
def test_a_points_srid_says_what_it_measures_and_reaches_its_outline(spark, geometry, srid):
    points, options, area = points_as(spark, geometry), {}, 0.001**2 / 2
    if srid == 4326:
        with pytest.raises(dbclust.ArgumentError, match="metric='haversine'"):
            dbclust.spark.cluster(points, "kmeans", k=2)
        options, area = {"metric": "haversine"}, 111.2**2 * np.cos(np.radians(52)) / 2
    outlines = dbclust.spark.cluster(
        dbclust.spark.cluster(points, "kmeans", k=2, **options), "cluster_outlines"
    )
    found = outlines.selectExpr("st_srid(outline)", "area").collect()
    assert list(map(tuple, found)) == [(srid, pytest.approx(area, rel=0.01))] * 2


def test_points_of_several_srids_are_refused(spark):
    points = points_as(spark, "st_setsrid(st_geomfromwkb(wkb), IF(id < 3, 4326, 3857))")
    with pytest.raises(dbclust.DataError, match=r"several coordinate systems \(SRID 3857 and 4326\)"):
        dbclust.spark.cluster(points, "kmeans", k=2)


# Sessions


@on_both
def test_a_call_is_cancelled_by_its_callers_tag(spark, tmp_path):
    from pyspark.sql import is_remote

    started, context = tmp_path / "started", applications.context()
    # A classic session's own tags reach only the thread that set them.
    tag, cancel = (
        (spark.addTag, spark.interruptTag) if is_remote() else (context.addJobTag, context.cancelJobsWithTag)
    )

    def stall(batches):
        started.touch()
        time.sleep(2 * PATIENCE)
        yield from batches

    def tagged_call():
        tag("nightly")
        dbclust.spark.cluster(spark.range(0, 9, 1, 1).mapInArrow(stall, "x LONG"), "kmeans", k=2)

    running = in_a_thread(tagged_call)
    wait_until(started.exists)
    cancel("nightly")
    assert "cancel" in str(running.exception(PATIENCE)).lower()


@on_connect
def test_executors_without_this_version_are_named_as_the_cause(spark, monkeypatch):
    from dbclust.engines.spark import tasks

    class Absent:
        def __call__(self):
            pass

        def __reduce__(self):
            return __import__, ("dbclust_absent",)

    rows = spark.sql("SELECT 0.5 AS x")
    for name, value in (("version", lambda: "99"), ("answer_as_rows", Absent())):
        with (
            monkeypatch.context() as patched,
            pytest.raises(dbclust.DbclustError, match=r"^kmeans: .*Install it"),
        ):
            patched.setattr(tasks, name, value)
            dbclust.spark.cluster(rows, "kmeans", k=1)


@on_connect
def test_a_prediction_follows_its_columns_when_they_change_places(spark):
    spark.sql("FROM VALUES (0.5, 9.5), (9.5, 0.5), (9.5, 0.5) AS given(x, y)").createOrReplaceTempView("t")
    predicted = dbclust.spark.sql(
        spark, "FROM cluster_predict('t', TABLE(FROM cluster_model('t', 'kmeans', k := 2)))"
    )
    spark.sql("SELECT 9.5 AS y, 0.5 AS x").createOrReplaceTempView("t")
    assert predicted.first()[:3] == (0.5, 9.5, 1)


@on_connect
def test_a_second_connect_session_is_served_and_a_long_message_is_refused(spark, con):
    from pyspark.sql.connect.client import DefaultChannelBuilder

    channel = DefaultChannelBuilder(applications.address(), [("grpc.max_send_message_length", 50_000)])
    second = type(spark).builder.channelBuilder(channel).create()
    try:
        rows = share(second, con, blobs(200))
        assert columns_of(dbclust.spark.cluster(rows, "kmeans", k=3)) == call(con, "kmeans", k=3)
        rows = second.range(9000).selectExpr("rand(1) AS x0", "rand(2) AS x1")
        with pytest.raises(dbclust.TooLargeError, match="larger than one message"):
            model = dbclust.spark.cluster(rows, "cluster_model", method="dbscan", eps=0.1)
            dbclust.spark.cluster(rows, "cluster_predict", model=model)
    finally:
        second.stop()


@on_connect
def test_a_session_with_no_settings_and_no_cache_is_served(spark, con, shrink, monkeypatch):
    """These are what Databricks' serverless compute forbids."""
    from pyspark.errors import AnalysisException

    from dbclust.engines.spark import session

    rows, expected = share(spark, con, blobs(300)), call(con, "dbscan", eps=0.2)

    def forbid(*_, **__):
        raise AnalysisException("[CONFIG_NOT_AVAILABLE] or NOT_SUPPORTED_WITH_SERVERLESS")

    for name in ("cache", "persist", "unpersist", "checkpoint", "createGlobalTempView"):
        monkeypatch.setattr(type(rows), name, forbid)
    get = type(spark.conf).get

    def get_sql_setting(conf, key, *default):
        return (get if key.startswith("spark.sql.") else forbid)(conf, key, *default)

    monkeypatch.setattr(type(spark.conf), "get", get_sql_setting)
    monkeypatch.setattr(type(spark.conf), "set", forbid)
    shrink()
    assert columns_of(dbclust.spark.cluster(rows, "dbscan", eps=0.2)) == expected
    assert session.task_memory(spark) == 512 << 20


# Files


def test_a_csv_file_keeps_its_rows_and_its_text(spark, tmp_path):
    texts = {"name": ["#N/A", "b"], "zip": ["12345", "01234"], "day": ["2024-03-04", "2024-3-5"]}
    texts |= {"word": ["yes", "TRUE"], "hex": ["31", "1f"]}
    lines = [["x", *texts], *zip(["0", "0.4"], *texts.values(), strict=True)]
    folder = tmp_path / "x=5"
    folder.mkdir()
    (folder / "run[1].csv").write_text("".join(",".join(line) + "\n" for line in lines))
    (folder / "run1.csv").write_text("x\n7\n")
    found = sql(spark, "FROM dbscan(:path, 1, columns := 'x')", path=str(folder / "run[1].csv"))
    assert {name: found[name] for name in lines[0]} == {"x": [0, 0.4], **texts}
    assert sql(spark, "FROM dbscan(:path, 1)", path=str(folder / "run[12].csv"))["x"] == [7]


def test_a_csv_file_with_hive_folders_and_times(spark, tmp_path):
    (tmp_path / "d.csv" / "g=a").mkdir(parents=True)
    (tmp_path / "d.csv" / "g=a" / "p.csv").write_text(
        "x,seen\n0,2024-03-04T10:00:00\n0,2024-03-04T10:01:00\n"
    )
    call = "FROM dbscan(:path, 1, 2, time := 'seen', max_gap := INTERVAL 1 MINUTE)"
    found = sql(spark, call, path=str(tmp_path / "d.csv"))
    assert (found["g"], found["cluster"]) == (["a", "a"], [0, 0])


@pytest.mark.parametrize(
    ("last", "cause"),
    [("Smith, Inc,3.5,4.5", "Line 3 does not"), ("b,3.5", "Line 3 does not"), ("Total,1,2", "a total")],
)
def test_a_csv_line_that_is_no_row_is_refused(spark, tmp_path, last, cause):
    (tmp_path / "p.csv").write_text(f"name,x,y\na,1,2\n{last}\n")
    with pytest.raises(dbclust.DataError, match=cause):
        sql(spark, "FROM dbscan(:path, 1)", path=str(tmp_path / "p.csv"))


@pytest.mark.parametrize(("rows", "expected"), [("", []), ("a,,2\n", [None])])
def test_a_csv_file_with_no_value_in_a_feature(spark, con, tmp_path, rows, expected):
    path, model = tmp_path / "p.csv", str(tmp_path / "m.parquet")
    con.sql("FROM cluster_model('SELECT 1.5 AS x, 2.5 AS y', 'kmeans', k := 1)").write_parquet(model)
    path.write_text(f"name,x,y\n{rows}")
    for function in ("cluster_predict(:path, :model)", "kmeans(:path, 1)"):
        assert sql(spark, f"FROM {function}", path=str(path), model=model)["cluster"] == expected


# Models


def test_a_model_of_duckdb_predicts_on_spark(spark, con, tmp_path):
    samples = ROOT / "tests" / "models" / "model_formats" / "1"
    # Spark reads a CSV file's times in the session's zone, and the DBSCAN model's have none.
    con.read_csv(samples / "rows.csv").write_parquet(str(tmp_path / "rows.parquet"))
    for method, rows in (("kmeans", samples / "rows.csv"), ("dbscan", tmp_path / "rows.parquet")):
        model = samples / f"{method}.parquet"
        found = sql(spark, f"FROM {call_sql('cluster_predict', str(rows), model=str(model))}")
        assert found["cluster"] == found[method]


def test_outlier_scores_and_joined_noise_are_those_of_duckdb(spark, con):
    share(spark, con, blobs(300, spread=0.3))
    model = "SELECT * FROM cluster_model('t', 'dbscan', eps := 0.2)"
    for function, options in (
        ("outlier_scores", {}),
        ("outlier_scores", {"model": model}),
        ("dbscan", {"eps": 0.1, "noise": "nearest"}),
        ("hdbscan", {"allow_single_cluster": True, "noise": "nearest"}),
    ):
        assert sql(spark, f"FROM {call_sql(function, **options)}") == call(con, function, **options)


def test_a_model_fitted_in_passes_is_that_of_duckdb(spark, con, shrink, tmp_path):
    frame = share(spark, con, blobs(300), g=np.array(["large"] * 8 + ["small", None], object).repeat(30))
    options = {"method": "kmeans", "k": 3, "partition_by": "g"}
    expected = call(con, "cluster_model", **options)
    labels = call(con, "kmeans", k=3, partition_by="g")["cluster"]
    shrink()
    model = dbclust.spark.cluster(frame, "cluster_model", **options)
    model.write.parquet(str(tmp_path / "model"))
    assert columns_of(model) == expected
    assert call(con, "cluster_predict", model=str(tmp_path / "model" / "*.parquet"))["cluster"] == labels


def test_a_refit_and_its_drift_are_those_of_duckdb(spark, con):
    share(spark, con, blobs(300), g=np.array(["a"] * 8 + ["b", None], object).repeat(30))
    stored = con.sql("FROM cluster_model('t', 'agnes', k := 3, partition_by := 'g')").to_arrow_table()
    con.register(old := "old_model", stored)
    spark.createDataFrame(stored).createOrReplaceTempView(old)
    options = {"method": "agnes", "k": 4, "init": f"SELECT *, g || cluster AS name FROM {old}"}
    tonight = "SELECT * FROM t WHERE g = 'a'"
    expected = call(con, "cluster_model", tonight, **options)
    assert sql(spark, f"FROM {call_sql('cluster_model', tonight, **options)}") == expected
    assert expected["name"][:5] == ["a0", "a1", "a2", None, "b0"]
    moved = "SELECT x0 + 1 AS x0, x1, replace(g, 'b', 'c') AS g FROM t"
    for source, model in (
        (moved, old),
        (moved, "cluster_model('t', 'kmeans', k := 3)"),
        (moved + " LIMIT 0", old),
    ):
        options = {"source": source, "model": f"SELECT * FROM {model}"}
        found, expected = (
            sql(spark, f"FROM {call_sql('cluster_drift', **options)}"),
            call(con, "cluster_drift", **options),
        )
        assert found == {name: pytest.approx(values) for name, values in expected.items()}


def test_keys_are_equal_as_their_collation_says(spark):
    rows = "SELECT col1 COLLATE UTF8_LCASE AS g, col2 AS x FROM VALUES ('a', 0.0), ('A', 0.0), ('A', 9.0)"
    model = "cluster_model(:rows, 'kmeans', k := 2, partition_by := 'g')"
    assert sql(spark, "FROM cluster_predict(:rows, :model)", rows=rows, model=model)["cluster"] == [0, 0, 1]


@on_connect
def test_a_refit_keeps_the_numbers_and_a_stream_is_labelled(spark, con, tmp_path):
    frame = share(spark, con, blobs(200), g=np.arange(200) % 2)
    model = dbclust.spark.cluster(frame.limit(30), "cluster_model", method="kmeans", k=3, partition_by="g")
    con.register("model", model.toArrow())
    assert columns_of(dbclust.spark.cluster(frame, "kmeans", k=3, init=model)) == call(
        con, "kmeans", k=3, init="model"
    )

    assert dbclust.spark.cluster(frame.limit(0), "cluster_model", method="birch", partition_by="g").isEmpty()

    stream = spark.readStream.schema(frame.schema).parquet(str(tmp_path))
    assert dbclust.spark.cluster(stream, "cluster_predict", model=model).isStreaming
    with pytest.raises(dbclust.ArgumentError, match="the source is a stream"):
        dbclust.spark.cluster(stream, "kmeans", k=3)


# The distributed plans


def test_groups_are_dealt_to_tasks_and_rows_come_back_in_order(spark, con, monkeypatch):
    from dbclust.engines.spark import source

    monkeypatch.setattr(source, "_FEWEST_ROWS_A_RANGE", 1000)
    frame = share(spark, con, blobs(6000), g=np.arange(6000) % 40, step=np.arange(6000)[::-1].astype(str))
    options = {"k": 3, "order_by": "step", "partition_by": "g"}
    found = dbclust.spark.cluster(frame, "ordered_clusters", **options)
    assert found.selectExpr("spark_partition_id()").distinct().count() == 2
    assert columns_of(found) == call(con, "ordered_clusters", **options)


@on_connect
def test_a_random_source_is_read_once_and_only_it_stays_held(spark, con, shrink, monkeypatch):
    from dbclust.engines.spark import engine

    rows = spark.range(0, 400, 1, 3).selectExpr("double(reflect('java.lang.Math', 'random')) AS x")
    before = held()
    with monkeypatch.context() as tiny:
        tiny.setattr(sizes, "for_width", lambda width: sizes.Sizes(100, 20, 100))
        tiny.setattr(engine, "_MERGED_AT_ONCE", 2)
        found = dbclust.spark.cluster(rows, "kmeans", k=3, max_iter=1)
    wait_until(lambda: collect_garbage(spark) or len(held() - before) == 1)
    con.register("t", found.select("x").toArrow())
    assert columns_of(found) == call(con, "kmeans", k=3, max_iter=1)


@pytest.mark.parametrize("merged_at_once", [1000, 2])
def test_a_refusal_in_a_pass_comes_back_as_itself(spark, monkeypatch, merged_at_once):
    from dbclust.engines.spark import engine, tasks
    from dbclust.runtime.passes import Pass

    def refuse(block):
        raise dbclust.DataError(f"a block of {block} rows")

    monkeypatch.setattr(engine, "_MERGED_AT_ONCE", merged_at_once)
    ours = engine.Engine(spark, "kmeans")
    blocks = ours.hold_output(
        ours.map(spark.range(0, 9, 1, 3), partial(tasks.pack_with, lambda got: len(got[0])))
    )
    assert blocks.partitions == 3
    with pytest.raises(dbclust.DataError, match=r"^kmeans: a block of 3 rows$"):
        ours.run_passes((step for step in [Pass(refuse, sum, "reading")]), blocks)


def test_what_has_no_form_in_blocks_runs_in_one_task_if_it_fits(spark, con, monkeypatch):
    frame, expected = share(spark, con, blobs(300)), call(con, "dbscan", eps="auto")
    monkeypatch.setattr(sizes, "for_width", lambda width: sizes.Sizes(1000, 20, 100))
    assert columns_of(dbclust.spark.cluster(frame, "dbscan", eps="auto")) == expected


@on_both
def test_the_examples_in_the_docs_give_what_they_show(spark, tmp_path, capsys):
    for table in TABLES:
        rows = spark.read.csv(str(ROOT / "examples" / f"{table}.csv"), header=True, inferSchema=True)
        rows.createOrReplaceTempView(table)
    spark.sql("DROP TABLE IF EXISTS segments")
    names = {"spark": spark, "folder": str(tmp_path)}
    for example in EXAMPLE.finditer((ROOT / "docs" / "spark.md").read_text(encoding="utf-8")):
        capsys.readouterr()
        if example["language"] == "python":
            exec(example["code"], names)
        elif (result := dbclust.spark.sql(spark, example["code"])).columns:
            result.show()
        assert capsys.readouterr().out.split() == (example["shown"] or "").split()
    assert "scored" in names


def test_nanoseconds_exactly_max_gap_apart_are_neighbours(spark, con, shrink):
    steps = np.arange(201)
    seen = pa.array(1_700_000_000_123_456_789 + steps * 1000 + (steps >= 120), mask=steps == 200)
    share(spark, con, np.zeros((201, 2)), seen=seen)
    options = "eps := 1, min_pts := 2, columns := 'x0', time := 'seen', max_gap := 1000"
    model = f"SELECT * FROM cluster_model('t', 'dbscan', {options})"
    expected = [0] * 120 + [1] * 80 + [None]
    assert sql(spark, f"WITH m AS ({model}) SELECT * FROM cluster_predict('t', 'm')")["cluster"] == expected
    shrink()
    assert sql(spark, f"SELECT * FROM dbscan('t', {options})")["cluster"] == expected


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("connected_components", {"key": "id", "pairs": "SELECT id, id * 7 % 60 FROM t WHERE id % 3 = 0"}),
        ("dbscan", {"eps": 0.3, "min_pts": 3, "weight": "w", "partition_by": "part", "key": "name"}),
        ("dbscan", {"eps": 0.1, "min_pts": 2, "previous": "w", "partition_by": "part", "key": "name"}),
    ],
)
def test_pairs_give_duckdbs_labels(spark, con, method, options):
    ids = np.random.default_rng(0).permutation(60)
    names = [f"row {i}" if i else None for i in ids]
    frame = share(spark, con, blobs(60), id=ids, name=names, w=ids % 3, part=ids % 2)
    options = {"pairs": "SELECT a.name AS a, b.name AS b, abs(a.x0 - b.x0) FROM t a, t b"} | options
    found = columns_of(dbclust.spark.cluster(frame, method, **options))
    assert found == call(con, method, **options) and 1 in found["cluster"]
    unknown = spark.sql("SELECT 'row 1', 'row 99'")
    with pytest.raises(dbclust.DataError, match="pairs has the key 'row 99'"):
        dbclust.spark.cluster(frame, method, **options | {"pairs": unknown, "key": "name"})


@pytest.mark.parametrize("in_passes", [False, True])
def test_choosing_is_as_on_duckdb(spark, con, shrink, in_passes):
    values = blobs(300) * [1000, 1]
    share(spark, con, values, note=[f"row {row}" for row in range(300)], kind=["a", "b", None] * 100)
    expected = call(con, "auto_cluster")["cluster"], call(con, "kmeans", k="auto", scale="auto")["cluster"]
    if in_passes:
        shrink()
    [text] = sql(spark, "SELECT `call` FROM choose_method('t') WHERE suggested")["call"]
    for source in ("auto_cluster('t')", text):
        assert sql(spark, f"SELECT cluster FROM {source}")["cluster"] == expected[0]
    assert sql(spark, "SELECT cluster FROM kmeans('t', 'auto', scale := 'auto')")["cluster"] == expected[1]


def test_terms_are_duckdbs(spark, con):
    parts = [pa.table(messages(language) | {"language": [language] * 48}) for language in LANGUAGES]
    table = pa.concat_tables(parts).append_column("w", [np.arange(48 * len(parts)) % 5 / 2])
    con.register("t", table)
    options = {"text": "text", "partition_by": "language", "weight": "w"}
    found = columns_of(dbclust.spark.cluster(spark.createDataFrame(table), "cluster_terms", **options))
    assert found == call(con, "cluster_terms", **options) and "信用卡" in found["name"]


# Executors in processes of their own. These come last, since they need another application.


def executors():
    """Those of the application that this process started."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(word.endswith("CoarseGrainedExecutorBackend") for word in child.cmdline()):
                found.append(child)
    return found


@pytest.fixture
def skewed(start, con, shrink, request):
    """A call of dbscan through tiles, a crowd among them, and DuckDB's answer."""
    spark = start(applications.CLUSTER, request.param)
    random = np.random.default_rng(0)
    values = random.permutation(np.vstack([blobs(3000, spread=0.4), random.normal(0.5, 0.002, (3000, 2))]))
    values[::97, 1] = np.nan
    frame = share(spark, con, values, n=random.choice([0, 0.5, 1, 3], 6000))
    expected = call(con, "dbscan", eps=0.05, weight="n")
    shrink(400)
    return partial(dbclust.spark.cluster, frame, "dbscan", eps=0.05, weight="n"), expected


@pytest.fixture
def lose_an_executor(monkeypatch, tmp_path):
    """Its answer is a future of `run()`, in which the first executor to have finished a tile is killed."""
    from dbclust.engines.spark import tasks

    claim = tmp_path / "claim"

    def work_until_killed(*arguments):
        for batch in tasks.work(*arguments):
            yield batch
            with suppress(FileExistsError):
                claim.symlink_to(str(os.getpid()))
                time.sleep(PATIENCE)

    def lose(run):
        with monkeypatch.context() as patched:
            patched.setattr(tasks, "work", work_until_killed)
            running = in_a_thread(run)
            wait_until(lambda: claim.is_symlink() or running.done())
            worker = psutil.Process(int(os.readlink(claim)))
            [executor] = set(executors()) & set(worker.parents())
            executor.kill()
            worker.kill()
            running.exception(PATIENCE)
        return running

    return lose


def failing_once(run, folder):
    """`run`, but that the first attempt at each stage's first task dies after its first batch."""

    def run_or_fail(*arguments):
        from pyspark import TaskContext

        task = TaskContext.get()
        for batch in run(*arguments):
            yield batch
            if task.partitionId() == task.attemptNumber() == 0:
                Path(folder, f"{task.stageId()} {os.getpid()}").touch()
                raise OSError("this task fails once")

    return run_or_fail


@pytest.mark.parametrize("skewed", [applications.CLASSIC], indirect=True)
def test_with_a_checkpoint_folder_a_call_outlives_an_executor(skewed, lose_an_executor, tmp_path):
    run, expected = skewed
    applications.context().setCheckpointDir(str(tmp_path / "checkpoints"))
    try:
        np.testing.assert_equal(columns_of(lose_an_executor(run).result()), expected)
    finally:
        applications.context().setCheckpointDir(None)


@pytest.mark.parametrize("skewed", [applications.CONNECT], indirect=True)
def test_without_one_it_may_fail_and_the_next_call_outlives_failed_tasks(
    skewed, lose_an_executor, monkeypatch, tmp_path
):
    from dbclust.engines.spark import tasks

    run, expected = skewed
    ended = lose_an_executor(lambda: columns_of(run()))
    if ended.exception():
        assert "heckpoint block" in str(ended.exception())
    else:
        np.testing.assert_equal(ended.result(), expected)

    cuts, plan_cut = [], cut.plan_cut
    monkeypatch.setattr(cut, "plan_cut", lambda *given: cuts.append(plan_cut(*given)) or cuts[-1])
    monkeypatch.setattr(tasks, "work", failing_once(lambda *given: tasks.work(*given), tmp_path))
    np.testing.assert_equal(columns_of(run()), expected)
    assert cuts[0].first_region > 0 and len(list(tmp_path.glob("* *"))) == 2
