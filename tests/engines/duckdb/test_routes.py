"""The quicker ways in and out give what a stream and a join give."""

import duckdb
import pytest

import dbclust
from dbclust.engines.duckdb.planning import planner, routes

ROWS = """SELECT i AS id, if(i % 97 = 0, NULL, i % 7 * 5 + sin(i)) AS x, cos(1.7 * i)::FLOAT AS y, 1 + i % 3 AS w,
    'shop ' || i % 4 AS shop, i % 5 AS a, i % 11 AS b, i % 13 AS c FROM range({}) AS r(i)"""


def plan_of(con, call):
    return con.sql(f"SELECT json_serialize_plan($$FROM {call}$$)").fetchall()[0][0]


def is_streamed(con, call):
    plan = plan_of(con, call)
    return '"_dbclust_receive"' in plan or "_dbclust_predict_distance" in plan


@pytest.mark.parametrize(
    ("count", "call"),
    [
        (300_000, "kmeans('{}', 3, columns := ['x', 'y'], weight := 'w', partition_by := 'shop')"),
        (300_000, "kmeans('{}', 3, columns := ['x', 'y', 'a', 'b', 'c'], scale := 'standard')"),
        (300_000, "cluster_predict('{}', 'm')"),
        (500, "dbscan('{}', 0.5, columns := ['x', 'shop', 'y'])"),
        (500, "choose_eps('{}', columns := ['x', 'y'])"),
        (500, "cluster_model('{}', 'kmeans', 3, columns := ['x', 'y'], partition_by := 'a')"),
    ],
)
def test_a_list_and_a_stream_give_the_same_answer(con, monkeypatch, count, call):
    con.execute(f"SET threads = 4; CREATE TABLE t AS {ROWS.format(count)}; CREATE VIEW v AS FROM t")
    con.execute(
        "CREATE TABLE m AS FROM cluster_model('FROM t LIMIT 3', 'kmeans', 1, columns := 'x', partition_by := 'shop')"
    )
    assert not is_streamed(con, call.format("t"))
    gathered, of_the_view = (con.sql(f"FROM {call.format(source)}").to_arrow_table() for source in "tv")
    monkeypatch.setattr(planner, "most_gathered", lambda request: 0)
    assert is_streamed(con, call.format("t"))
    streamed = con.sql(f"FROM {call.format('t')}").to_arrow_table()
    assert gathered.equals(streamed) and of_the_view.equals(streamed)


@pytest.mark.parametrize("count", [0, 1, 5_000, 5_001])
def test_a_query_goes_one_way_or_the_other_by_its_count(con, monkeypatch, count):
    monkeypatch.setattr(routes, "MOST_VALUES", 10_000)
    rows = f"SELECT range AS id, range % 2 AS x FROM range({count})"
    found = con.execute("SELECT id, cluster FROM dbscan(?, 0.1, 1, columns := 'x')", [rows]).fetchall()
    assert found == [(i, i % 2) for i in range(count)]


def test_a_table_streams_once_it_is_large_for_a_list_or_for_the_memory(con, monkeypatch):
    call = "kmeans('t', 3, columns := ['x', 'y'])"
    con.execute(f"CREATE TABLE t AS {ROWS.format(50_000)}; SET memory_limit = '20MB'")
    assert is_streamed(con, call)
    con.execute("SET memory_limit = '1GB'")
    assert not is_streamed(con, call)
    monkeypatch.setattr(routes, "MOST_VALUES", 149_999)
    assert is_streamed(con, call)


def test_a_parquet_file_and_a_frame_are_known_to_be_small(con, tmp_path, monkeypatch):
    counts, plan_for = [], planner._plan_for
    monkeypatch.setattr(
        planner, "_plan_for", lambda text, count: counts.append(count) or plan_for(text, count)
    )
    con.execute(f"COPY ({ROWS.format(300)}) TO '{tmp_path}/t.parquet'")
    for source in (f"{tmp_path}/t.parquet", con.sql(ROWS.format(300)).to_arrow_table()):
        assert len(dbclust.cluster(source, "kmeans", k=2, columns="y", connection=con).fetchall()) == 300
    assert set(counts) == {300}


def test_a_prepared_statement_follows_a_table_that_outgrows_the_memory(con):
    con.execute(f"CREATE TABLE t AS {ROWS.format(100)}; SET memory_limit = '40MB'; SET threads = 1")
    con.execute("PREPARE sizes AS SELECT count(cluster) FROM kmeans('t', 3, columns := 'y')")
    assert con.execute("EXECUTE sizes").fetchall() == [(100,)]
    con.execute("INSERT INTO t (y) SELECT sin(range) FROM range(300_000)")
    assert con.execute("EXECUTE sizes").fetchall() == [(300_100,)]


@pytest.mark.parametrize(
    "call",
    [
        "dbscan('t', 0.05, columns := ['x', 'y'], partition_by := 'shop')",
        "gaussian_mixture('t', 2, columns := 'x', probabilities := true, max_iter := 2)",
    ],
)
@pytest.mark.parametrize("most_values", [0, routes.MOST_VALUES])
def test_threads_that_ask_for_their_labels_keep_the_rows_in_order(con, monkeypatch, call, most_values):
    monkeypatch.setattr(routes, "MOST_VALUES", most_values)
    con.execute(
        f"SET threads = 4; CREATE TABLE t AS SELECT *, 'row ' || id AS name FROM ({ROWS.format(420_000)})"
    )
    con.execute("DELETE FROM t WHERE id % 4096 > 2 AND id // 2048 % 2 = 0")  # leaves nearly empty batches
    queries = [f"FROM {call}", f"FROM {call} WHERE id % 5 = 0", f"FROM {call} POSITIONAL JOIN range(9)"]
    assert "_dbclust_pull" in plan_of(con, call)
    pulled = [con.sql(query).to_arrow_table() for query in queries]
    con.execute(f"SET threads = 1; CREATE TEMP TABLE joined AS FROM {call}")
    for query, found in zip(queries, pulled, strict=True):
        assert con.sql(query.replace(call, "joined")).to_arrow_table().equals(found)


def test_a_call_whose_labels_are_not_selected_still_refuses(con):
    con.execute(
        f"SET threads = 2; CREATE TABLE t AS SELECT *, 'row ' || id AS name FROM ({ROWS.format(200_000)})"
    )
    call = "kmeans('t', 2, columns := 'x', weight := 'y')"
    assert "_dbclust_pull" in plan_of(con, call)
    with pytest.raises(duckdb.Error, match="cannot be negative"):
        con.sql(f"SELECT count(*) FROM {call}").fetchall()
