"""cluster_predict holds no rows: it keeps their order, reads no more than is asked for, and takes any size."""

import pytest

from dbclust.udfs import inboxes
from tests.model_helpers import fit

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


def test_a_limit_ends_an_endless_source(con):
    found = con.execute("SELECT id FROM cluster_predict(?, 'm') LIMIT 3", [ROWS.format(10**15)]).fetchall()
    assert found == [(0,), (1,), (2,)]


def test_more_rows_than_memory(con):
    con.execute("SET memory_limit = '20MB'; SET temp_directory = ''")
    query = "SELECT count_if(cluster = x // 10) FROM cluster_predict(?, 'm')"
    assert con.execute(query, [ROWS.format(2_000_000)]).fetchall() == [(2_000_000,)]


def test_a_reader_may_pause_until_the_model_is_dropped(con):
    result = con.execute("SELECT x, cluster FROM cluster_predict(?, 'm')", [ROWS.format(10**15)])
    before = set(inboxes._entries)
    for _ in range(3):
        assert all(cluster == x // 10 for x, cluster in result.fetchmany(300_000))
        assert inboxes._entries
        for ticket in before | set(inboxes._entries):
            inboxes.remove(ticket)


def test_a_view_follows_its_model(con):
    con.execute("CREATE VIEW v AS SELECT cluster FROM dbclust.cluster_predict('SELECT 11 AS x, 0 AS g', 'm')")
    assert con.sql("FROM v").fetchall() == [(1,)]
    fit(con, "kmeans", "FROM (VALUES (1), (11), (11)) v(x)", k=2)
    assert con.sql("FROM v").fetchall() == [(0,)]
