from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from tests.helpers import blobs, call, make_table


def changes(con, flows, **options):
    """`flows` count the rows by their old and new label."""
    old, new = zip(*(pair for pair, count in flows.items() for _ in range(count)), strict=True)
    con.register(
        "t", pa.table({"previous_cluster": pa.array(old, pa.int32()), "cluster": pa.array(new, pa.int64())})
    )
    return {row[0]: row[1:] for row in zip(*call(con, "cluster_changes", **options).values(), strict=True)}


def test_each_kind_of_change(con):
    kept, new, gone = (
        {(0, 0): 9, (0, 1): 1, (None, 0): 2},
        {(None, 7): 3, (-1, 7): 1},
        {(4, -1): 2, (4, None): 1},
    )
    split, merged = {(1, 1): 6, (1, 8): 4, (None, 8): 1}, {(2, 2): 5, (3, 2): 4, (3, -1): 1}
    assert changes(con, kept | new | gone | split | merged | {(-1, -1): 5}) == {
        0: ("kept", 10, 11, 2, 1, None, 1),
        1: ("split", 10, 7, 1, 4, 0, 8),
        2: ("merged", 5, 9, 4, 0, 3, None),
        3: ("merged", 5, 0, 0, 5, None, 2),
        4: ("gone", 3, 0, 0, 3, None, None),
        7: ("new", 0, 4, 4, 0, None, None),
        8: ("split", 0, 5, 5, 0, 1, None),
    }


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        ({(0, 0): 9, (0, 1): 1, (None, 1): 9}, ["kept", "new"]),
        ({(0, 0): 9, (1, 0): 1, (1, -1): 9}, ["kept", "gone"]),
        ({(0, 1): 9}, ["gone", "new"]),
        ({(0, 1): 4, (0, 2): 4}, ["split"] * 3),
        ({(0, 2): 4, (1, 2): 4}, ["merged"] * 3),
        ({(0, 0): 9, (0, 2): 5, (1, 0): 2}, ["split", "merged", "split"]),
        ({(None, -1): 2, (None, None): 1}, []),
    ],
)
def test_a_few_rows_make_no_split_or_merge(con, flows, expected):
    assert [row[0] for row in changes(con, flows).values()] == expected


def test_sizes_are_those_of_sql_in_groups_and_by_weight(con):
    con.execute("""CREATE TABLE t AS SELECT nullif(i % 3, 0) AS g, i % 4 / 2 AS w,
        nullif((hash(i) % 5000)::INTEGER - 1, 7) AS segment, (hash(i // 2 * 2) % 5100)::INTEGER AS previous_segment
        FROM range(150_000) AS r(i)""")
    expected = con.sql("""SELECT g, number, sum(w * (previous_segment = number)::INTEGER), sum(w * is_now::INTEGER),
            sum(w * (is_now AND previous_segment <> number)::INTEGER)
        FROM (SELECT *, number IS NOT DISTINCT FROM segment AS is_now
            FROM t, unnest(list_distinct([segment, previous_segment])) AS u(number))
        WHERE w > 0 AND number >= 0 GROUP BY ALL ORDER BY ALL""")
    found = con.sql("""SELECT g, cluster, size_before, size_now, rows_came
        FROM cluster_changes('t', partition_by := 'g', weight := 'w', output := 'segment')""")
    assert found.fetchall() == expected.fetchall()


def test_it_takes_its_groups_from_the_call_that_it_reads(con):
    make_table(con, blobs(200), g=np.arange(200) % 2)
    con.execute("CREATE TABLE old AS FROM kmeans('t', 2, partition_by := 'g')")
    found = call(con, "cluster_changes", "FROM kmeans('old', 3, partition_by := 'g', previous := 'cluster')")
    assert (found["g"], found["cluster"]) == ([0, 0, 0, 1, 1, 1], [0, 1, 2] * 2)
    assert Counter(found["change"]) == {"split": 4, "kept": 2}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("1 AS cluster", "no column 'previous_cluster'"),
        ("1 AS previous_cluster", "no column 'cluster'"),
        ("1.5 AS cluster, 1 AS previous_cluster", "output names 'cluster', which holds 1.5"),
        ("'gold' AS cluster, 'gold' AS previous_cluster", "must be a number"),
    ],
)
def test_what_holds_no_two_runs_is_refused(con, columns, message):
    with pytest.raises(duckdb.Error, match=message):
        call(con, "cluster_changes", f"SELECT {columns}")


def test_no_rows_give_no_rows(con):
    assert call(con, "cluster_changes", "SELECT 1 AS cluster, 1 AS previous_cluster LIMIT 0")["change"] == []
