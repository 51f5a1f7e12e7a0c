"""cluster_predict holds no rows: it keeps their order, reads no more than is asked for, and takes any size."""

import pytest

from dbclust.udfs import inboxes, models
from tests.models.helpers import fit

ROWS = "SELECT range AS id, hash(range) % 2 * 10 + range % 3 AS x, range % 5 AS g FROM range({})"


@pytest.fixture
def con(con):
    fit(con, "kmeans", "FROM (VALUES (1), (1), (11)) v(x), range(5) r(g)", k=2, partition_by="g")
    return con


@pytest.mark.parametrize("keeps_order", [True, False])
def test_labels_stay_with_their_rows(con, keeps_order):
    con.execute(f"CREATE TABLE t AS {ROWS.format(600_000)}; SET preserve_insertion_order = {keeps_order}")
    con.execute("SET threads = 4; CREATE TABLE out AS FROM cluster_predict('t', 'm')")
    wrong = f"cluster IS DISTINCT FROM x // 10 OR ({keeps_order} AND id <> rowid)"
    assert con.sql(f"SELECT count(*), count_if({wrong}) FROM out").fetchall() == [(600_000, 0)]


def test_a_filter_that_leaves_some_batches_nearly_empty_keeps_the_order(con):
    con.execute(f"CREATE TABLE t AS {ROWS.format(20_000)}")
    found = con.execute(
        "FROM cluster_predict(?, 'm')", ["FROM t WHERE id % 4096 < 3 OR id // 2048 % 2 = 1"]
    ).fetchall()
    assert found == sorted(found)


def test_a_limit_ends_an_endless_source(con):
    found = con.execute("SELECT id FROM cluster_predict(?, 'm') LIMIT 3", [ROWS.format(10**15)]).fetchall()
    assert found == [(0,), (1,), (2,)]


def test_a_source_that_looks_like_one_row_streams_too(con):
    rows = "SELECT (n % 12)::TINYINT AS x, 0::TINYINT AS g FROM (SELECT unnest(range(100_000)) AS n)"
    rows += " WHERE CASE WHEN n < 90_000 THEN true ELSE error('read too far') END"
    assert con.execute("SELECT x FROM cluster_predict(?, 'm') LIMIT 3", [rows]).fetchall() == [
        (0,),
        (1,),
        (2,),
    ]


def test_more_rows_than_memory(con):
    con.execute("SET memory_limit = '20MB'; SET temp_directory = ''")
    query = "SELECT count_if(cluster = x // 10) FROM cluster_predict(?, 'm')"
    assert con.execute(query, [ROWS.format(2_000_000)]).fetchall() == [(2_000_000,)]


def test_a_reader_may_pause_while_others_predict(con, monkeypatch):
    monkeypatch.setattr(models, "IDLE_SECONDS", 0)
    result = con.execute("SELECT x, cluster FROM cluster_predict(?, 'm')", [ROWS.format(10**15)])
    for _ in range(2):
        assert all(cluster == x // 10 for x, cluster in result.fetchmany(200_000))
        for rows in range(1, 6):
            con.cursor().execute("FROM dbclust.cluster_predict(?, 'm')", [ROWS.format(rows)]).fetchall()


@pytest.mark.parametrize(("limit", "value", "most"), [("MOST_HELD", 3, 3), ("MOST_BYTES_HELD", 1, 1)])
def test_idle_models_make_room(con, monkeypatch, limit, value, most):
    monkeypatch.setattr(models, "IDLE_SECONDS", 0)
    monkeypatch.setattr(models, limit, value)
    before = set(inboxes._entries)
    for rows in range(1, 9):
        con.cursor().execute("FROM dbclust.cluster_predict(?, 'm')", [ROWS.format(rows)]).fetchall()
    assert len(set(inboxes._entries) - before) == most


def test_a_connection_holds_one_statements_model_however_its_statements_end(con):
    before = set(inboxes._entries)
    for rows in range(4):  # with none, the model is never used
        con.execute("FROM cluster_predict(?, 'm')", [ROWS.format(rows % 2)]).fetchall()
    assert len(set(inboxes._entries) - before) == 1


def test_a_view_follows_its_model(con):
    con.execute("CREATE VIEW v AS SELECT cluster FROM dbclust.cluster_predict('SELECT 11 AS x, 0 AS g', 'm')")
    assert con.sql("FROM v").fetchall() == [(1,)]
    fit(con, "kmeans", "FROM (VALUES (1), (11), (11)) v(x)", k=2)
    assert con.sql("FROM v").fetchall() == [(0,)]
