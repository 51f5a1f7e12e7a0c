"""`cluster_summary` on gaps, categories and very many clusters."""

import subprocess
import sys

import pytest

from dbclust.reports import cluster_summary
from tests.reports.explained import CUSTOMERS, rows_of


@pytest.mark.parametrize("missing", ["skip", "impute"])
def test_every_labelled_row_counts_and_each_column_uses_the_values_it_has(con, missing):
    con.execute(CUSTOMERS.format(rows=600))
    con.execute("UPDATE t SET income = NULL WHERE cluster = 2")
    options = {"columns": ["income", "age"], "weight": "copies", "partition_by": "region", "missing": missing}
    expected = con.sql("""SELECT sum(copies), weighted_avg(age, copies), min(income), max(age),
        sum(income * copies) / sum(copies) FILTER (income IS NOT NULL)
        FROM t WHERE cluster >= 0 AND copies > 0 GROUP BY region, cluster ORDER BY region, cluster""").fetchall()
    rows = [row for row in rows_of(con, "cluster_summary", **options) if row["cluster"] >= 0]
    for row, own in zip(rows, expected, strict=True):
        center, low, high = (dict(row[name]) for name in ("center", "low", "high"))
        assert (row["size"], center["age"], low["income"], high["age"], center["income"]) == pytest.approx(
            own
        )
        assert (row["radius"] is None) == (row["cluster"] == 2 and missing == "skip")


def test_rows_that_all_have_a_gap_are_summarised(con):
    source = "FROM (VALUES (1.5, NULL, 0), (NULL, 4.5, 0)) AS rows(x, y, cluster)"
    [row] = rows_of(con, "cluster_summary", source)
    assert (row["size"], row["center"], row["radius"]) == (2, [("x", 1.5), ("y", 4.5)], None)


def test_distinctive_states_each_fact_once(con):
    con.execute("""CREATE TABLE t AS SELECT (i % 7 = 0)::INTEGER AS cluster, if(cluster = 1, 'yes', 'no') AS records,
        i % 5 + cluster AS age FROM range(100) AS steps(i)""")
    rows = rows_of(con, "cluster_summary", columns=["records", "age"])
    assert [[name for name, _ in row["distinctive"]] for row in rows] == [
        ["records=no", "age"],
        ["records=yes", "age"],
    ]


def test_the_digits_of_a_folded_column_are_not_shown(con):
    source = "SELECT i % 2 AS cluster, i / 9 AS x, 'z' || i % 3000 AS zip FROM range(6000) AS steps(i)"
    row = rows_of(con, "cluster_summary", source, columns=["zip", "x"])[0]
    assert (row["features"], list(dict(row["center"])), row["distinctive"]) == (["zip", "x"], ["x"], [])


def test_an_answer_in_parts_is_the_same(con, monkeypatch):
    con.execute(CUSTOMERS.format(rows=300))
    options = {"columns": ["income", "age"], "partition_by": "region"}
    whole = rows_of(con, "cluster_summary", **options)
    monkeypatch.setattr(cluster_summary, "_ENTRIES_A_PART", 6)
    assert rows_of(con, "cluster_summary", **options) == whole


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_clusters_stay_within_the_memory_bound(tmp_path):
    program = f"""
import re, dbclust
con = dbclust.connect(config={{"memory_limit": "400MB", "threads": 2, "temp_directory": {str(tmp_path)!r}}})
con.execute("CREATE TABLE t AS SELECT sin(i) AS x, cos(i) AS y, i::INTEGER AS cluster FROM range(1000000) AS r(i)")
con.execute("CREATE TABLE summary AS FROM cluster_summary('t')")
assert con.sql("SELECT count(*), sum(size) FROM summary").fetchall() == [(1000000, 1000000)]
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    peak = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert int(peak.split()[-1]) * 1024 < (400 + 200 + 250) * 1e6
