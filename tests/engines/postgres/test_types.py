"""PostgreSQL's types as features, as keys, as passengers and in results; and models, which hold them all."""

import datetime
from decimal import Decimal

import pytest

import dbclust
from dbclust.engines.postgres.server import Server
from tests.engines.postgres.subject import POINTS, ROWS

ODD_TYPES = """CREATE TYPE mood AS ENUM ('sad', 'it''s {ok}?'); CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(8, 3); CREATE DOMAIN net_price AS price; CREATE DOMAIN vec AS price[]"""


def labels(db, source, options=""):
    return db.sql(f"SELECT cluster FROM dbscan('{source}', 0.1, 5 {options}) ORDER BY id")


@pytest.mark.parametrize(
    ("needs", "features"),
    [
        ("", "x::numeric AS a, y::net_price AS b, (id * 1000)::numeric AS shop_id"),
        ("", "ARRAY[x, y]::vec"),
        ("", "point(x, y)"),
        ("vector", "ARRAY[x, y]::ext.vector(2)"),
        ("vector", "ARRAY[x, y]::ext.vector::ext.sparsevec"),
        ("postgis", "ext.ST_Point(x, y)"),
        ("postgis", "ext.ST_Point(x, y, 3857)::ext.geometry(Point, 3857)"),
    ],
)
@pytest.mark.slow
def test_features(needs, features, db, extension):
    if needs:
        extension(needs)
    db.run(f"{ODD_TYPES}; UPDATE points SET x = round(x * 8) / 8, y = round(y * 8) / 8")
    db.run(f"CREATE TABLE t AS SELECT id, {features} FROM points")
    assert labels(db, "t") == labels(db, "points") and len(set(labels(db, "t"))) > 3


@pytest.mark.slow
def test_places(db, extension):
    extension("postgis")
    db.run(
        "CREATE TABLE t AS SELECT id, ext.ST_Point(x, y + 50, 4326) AS place FROM points; "
        "CREATE TABLE g AS SELECT id, place::ext.geography FROM t; "
        "CREATE TABLE n AS SELECT id, x AS lon, y + 50 AS lat FROM points"
    )
    found = [
        db.sql(f"SELECT cluster FROM dbscan('{table}', '5 km', metric := 'haversine')") for table in "tgn"
    ]
    assert found[0] == found[1] == found[2]
    with pytest.raises(dbclust.DbclustError, match="haversine"):
        labels(db, "t")
    db.label("t", metric="haversine")
    covered = "ext.ST_DWithin(outline, place, 1e-9)"
    assert db.sql(f"SELECT count(*) FROM cluster_outlines('t') JOIN t USING (cluster) WHERE {covered}") == [
        (ROWS,)
    ]
    db.run("UPDATE t SET place = ext.ST_SetSRID(place, 3857) WHERE id = 1")
    with pytest.raises(dbclust.DataError, match="mixes the coordinate systems 3857 and 4326"):
        labels(db, "t")


def test_what_is_no_number_is_a_gap(db):
    db.run(
        """CREATE TABLE t (id int, a numeric(5, 1), b numeric, c timestamptz, d date, m money);
        INSERT INTO t SELECT i, 1, 1, now(), '2020-01-01', 1 FROM generate_series(0, 5) AS i;
        UPDATE t SET a = 'NaN' WHERE id = 1; UPDATE t SET b = 'Infinity' WHERE id = 2;
        UPDATE t SET c = 'infinity' WHERE id = 3; UPDATE t SET d = '-infinity' WHERE id = 4"""
    )
    found = db.sql("SELECT cluster FROM dbscan('t', 1, 1, columns := ['a', 'b', 'c', 'd', 'm']) ORDER BY id")
    assert found == [(0,), (None,), (None,), (None,), (None,), (0,)]


@pytest.fixture
def odd(db):
    db.run(
        f"""{ODD_TYPES}; CREATE TABLE odd AS SELECT *, 'secret words ' || id AS note, json '"secret"' AS j,
        (1, 'secret')::pair AS p, 'secret'::bytea AS b, to_tsvector('simple', 'secret') AS v, int4range(1, id + 2) AS r,
        CASE WHEN id > 9 THEN gen_random_uuid() END AS u, 'sad'::mood AS m, now() AS at, interval '1 day' AS i,
        localtime AS clock, current_time AS zoned, true AS flag, ARRAY['secret'] AS tags FROM points"""
    )


@pytest.mark.usefixtures("odd")
def test_other_columns_never_leave_the_server(db, monkeypatch):
    seen, batches = [], Server.batches

    def watched(*arguments, **options):
        for batch in batches(*arguments, **options):
            seen.append(batch.to_pydict())
            yield batch

    monkeypatch.setattr(Server, "batches", watched)
    db.sql(
        "CREATE TABLE kept AS SELECT * FROM kmeans('odd', 3); CREATE TABLE tree AS SELECT * FROM dendrogram('odd')"
    )
    db.label("odd")
    described = {
        name: rest
        for name, *rest in db.sql(
            "SELECT column_name, column_type, missing_rows FROM cluster_features('odd')"
        )
    }
    assert described["u"] == ["uuid", 10] and described["p"] == ["pair", 0]
    assert db.sql("SELECT * FROM cluster_profile('odd', exclude := 'note') WHERE column_name = 'j'")
    assert "secret" not in repr(seen) and repr(POINTS["x"][0].as_py()) in repr(seen)
    assert db.types("kept").items() >= db.types("odd").items() - {("cluster_distance", "double precision")}
    assert db.ask(
        "SELECT count(*) FROM kept JOIN odd USING (id) WHERE (kept.p, kept.r) = (odd.p, odd.r)"
    ) == [(ROWS,)]
    assert db.ask("SELECT count(DISTINCT r) FROM tree") == [(ROWS,)]


KEYS = {
    "numeric": ("100000000000000000001.0", "100000000000000000001", "100000000000000000002"),
    "uuid": ("a" * 32, "A" * 32, "b" * 32),
    "ext.citext": ("Oslo", "OSLO", "Rome"),
    "mood": ("sad", "sad", "it''s {ok}?"),
    "timestamptz": ("2024-01-01 02:00+02", "2024-01-01 00:00Z", "infinity"),
    "inet": ("10.0.0.1", "10.0.0.1", "10.0.0.2"),
    "int[]": ("{1}", "{1}", "{1,2}"),
}


@pytest.mark.parametrize(
    "type_", [pytest.param(type_, marks=() if type_ == "numeric" else pytest.mark.slow) for type_ in KEYS]
)
def test_keys_group_as_on_the_server_and_keep_their_type_in_reports_and_models(type_, db, extension):
    if "citext" in type_:
        extension("citext")
        db.run("SET search_path = public, ext")
    values = ", ".join(f"'{value}'" for value in KEYS[type_])
    db.run(
        f"{ODD_TYPES}; CREATE TABLE t AS SELECT *, (ARRAY[{values}, NULL])[id % 4 + 1]::{type_} AS g FROM points"
    )
    db.sql(
        """CREATE TABLE model AS SELECT * FROM cluster_model('t', 'kmeans', k := 2, partition_by := 'g');
        CREATE TABLE drift AS SELECT * FROM cluster_drift('t', 'model')"""
    )
    for table in ("model", "drift"):
        assert db.types(table)["g"] == db.types("t")["g"]
        sizes = f"SELECT g, sum(size) FROM {table} WHERE cluster >= 0 GROUP BY g"
        assert db.ask(f"SELECT g, count(*) FROM t GROUP BY g EXCEPT {sizes}") == []
    fitted = db.sql("SELECT cluster FROM kmeans('t', 2, partition_by := 'g')")
    assert db.sql("SELECT cluster FROM cluster_predict('t', 'model')") == fitted


@pytest.mark.parametrize(
    "fit",
    [
        "'kmeans', k := 3, columns := ['y', 'Odd \"name\".x', 'v', 'job'], scale := 'auto', missing := 'impute'",
        "'dbscan', eps := 1e-9",
        pytest.param("'gaussian_mixture', k := 3, columns := ['x', 'job']", marks=pytest.mark.slow),
        pytest.param("'hdbscan', min_cluster_size := 20, columns := ['x', 'y']", marks=pytest.mark.slow),
        pytest.param("'auto_cluster'", marks=pytest.mark.slow),
    ],
)
def test_a_model_comes_back_whole(fit, db, con):
    wide = (
        """, x * 1e-30 AS "Odd ""name"".x", ARRAY[x * 1e30, y] AS v, CASE WHEN x > 0 THEN 'a"\\é' END AS job"""
        * ("job" in fit)
    )
    con.register("points", POINTS)
    making = f"CREATE TABLE t AS SELECT * {wide} FROM points; "
    making += f"CREATE TABLE model AS SELECT * FROM cluster_model('t', {fit})"
    db.sql(making), con.execute(making)
    for query in (
        "SELECT checksum FROM model",
        "SELECT cluster, cluster_distance FROM cluster_predict('t', 'model')",
    ):
        query = query.replace(", cluster_distance", "") if "mixture" in fit or "auto_" in fit else query
        assert db.sql(query) == con.sql(query).fetchall()


@pytest.mark.slow
def test_models_are_refitted_checked_and_brought_from_duckdb(db, con, tmp_path):
    db.sql(
        "CREATE TABLE model AS SELECT *, inet '10.0.0.1' + cluster AS host "
        "FROM cluster_model('points', 'kmeans', k := 3)"
    )
    refit = "SELECT cluster, host FROM cluster_model('points', 'kmeans', init := 'model')"
    assert db.sql(refit) == db.sql("SELECT cluster, host FROM model")

    con.register("points", POINTS)
    con.execute(f"COPY (FROM cluster_model('points', 'kmeans', k := 3)) TO '{tmp_path}/m.parquet'")
    predict = "SELECT * FROM cluster_predict('points', '{}')".format
    assert db.sql(predict(f"{tmp_path}/m.parquet")) == db.sql(predict("model"))
    assert db.label(method="cluster_predict", model=con.read_parquet(f"{tmp_path}/m.parquet")).changed == ROWS

    for model, message in [
        ("points", "not a model"),
        ("SELECT * FROM model WHERE cluster < 2", "damaged"),
        ("SELECT * FROM model WHERE false", "has no rows"),
    ]:
        with pytest.raises(dbclust.DbclustError, match=message):
            db.sql(predict(model))
    db.run("""UPDATE model SET signature = signature || '{"layout": 2}'""")
    with pytest.raises(dbclust.DataError, match="Upgrade dbclust"):
        db.sql(predict("model"))


@pytest.mark.parametrize(
    "value",
    [
        "(x * 100)::real",
        "(x * 100)::numeric::money",
        "now() + x * interval '9 days'",
        "x * interval '9 days'",
        "(enum_range(NULL::mood))[(x > 0)::int + 1]",
    ],
)
@pytest.mark.slow
def test_rules_run_on_the_server(value, db):
    db.run(f"{ODD_TYPES}; CREATE TABLE t AS SELECT {value} AS v, (x > 0)::int AS cluster FROM points")
    for cluster, rule, size, recall in db.sql("SELECT cluster, rule, size, recall FROM cluster_rules('t')"):
        assert db.ask(f"SELECT count(*) FROM t WHERE {rule} AND cluster = {cluster}") == [
            (round(size * recall),)
        ]
        assert recall > 0.9


@pytest.mark.slow
def test_results_have_usable_types(db, extension, con):
    extension("vector"), extension("postgis")
    rows = dbclust.postgres.sql(
        db.url,
        """SELECT 1.50 AS a, 'NaN'::numeric AS a, 2::money, inet '10.0.0.1', ROW(1, 2), ARRAY[1.5], '[1,2]'::ext.vector,
        date '2024-01-02', timestamp 'infinity' AS t, date '-infinity' AS d, ext.ST_Point(1, 2, 4326) AS g""",
    )
    assert [column[0].as_py() for column in rows.columns[:8]] == [
        *(
            Decimal("1.5"),
            "nan",
            Decimal(2),
            "10.0.0.1/32",
            "(1,2)",
            ["1.5"],
            [1, 2],
            datetime.date(2024, 1, 2),
        )
    ]
    con.register("result", rows.select(["t", "d", "g"]))
    assert con.sql("SELECT COLUMNS(*)::VARCHAR FROM result").fetchall() == [
        ("infinity", "-infinity", "POINT (1 2)")
    ]
