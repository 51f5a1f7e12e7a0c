"""One process's functions shared out: among cursors that fail and are interrupted, and with forked children."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import pytest

import dbclust

pytestmark = pytest.mark.usefixtures("new_con")

TABLES = """
CREATE TABLE t AS SELECT sin(i) + i % 3 * 3 AS x, cos(i * 1.7) AS y, (i % 7)::VARCHAR || 'th' AS g
FROM range(8000) r(i);
CREATE TABLE model AS FROM cluster_model('t', 'kmeans', k := 3);
CREATE TABLE ix AS FROM grid_index('t', 0.05);
"""
QUERIES = [
    f"SELECT cluster FROM dbclust.{call}"
    for call in (
        "dbscan('t', 0.05)",
        "dbscan('t', 0.05, index := 'ix')",
        "kmeans('t', 2, partition_by := 'g', scale := 'standard')",
        "cluster_predict('t', 'model')",
        "cluster_model('t', 'kmeans', k := 4)",
    )
]


def answers(con):
    return [con.sql(query).fetchall() for query in QUERIES]


def test_cursors_that_fail_or_are_interrupted_disturb_no_other(con):
    con.execute(TABLES)
    expected = answers(con)

    def take_turn(turn):
        with dbclust.register(con.cursor()) if turn % 7 == 0 else con.cursor() as cursor:
            if turn % 4 == 1:
                with pytest.raises(duckdb.Error, match="negative"):
                    cursor.sql("FROM dbclust.kmeans('t', 3, weight := 'y')").fetchall()
            if turn % 4 == 2:
                (timer := threading.Timer(turn / 4000, cursor.interrupt)).start()
                with suppress(duckdb.InterruptException):
                    assert answers(cursor) == expected
                timer.join()
            assert cursor.sql(QUERIES[turn % 5]).fetchall() == expected[turn % 5]

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(take_turn, range(80)))


def answers_on_a_new_connection(_):
    with dbclust.connect() as con:
        return answers(con.execute(TABLES))


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_pool_forked_while_the_parent_holds_models_and_threads(con):
    expected = answers(con.execute(TABLES))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(answers_on_a_new_connection, range(3)).get(120) == [expected] * 3
    assert answers(con) == expected
