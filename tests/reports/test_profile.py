"""`cluster_profile`, against plain SQL."""

import duckdb
import pytest

import dbclust
from dbclust.reports.explaining import survey
from tests.reports.explained import CUSTOMERS, rows_of


def profile_of(con, source="t", **options):
    return rows_of(con, "cluster_profile", source, **options)


@pytest.mark.parametrize("options", [{}, {"partition_by": "region", "weight": "copies"}])
def test_means_shares_and_gaps_are_those_of_sql(con, options):
    con.execute(CUSTOMERS.format(rows=500))
    con.execute("CREATE OR REPLACE MACRO mean_of(x, w) AS sum(x * w) / sum(w) FILTER (x IS NOT NULL)")
    weight, group = options.get("weight", "1"), options.get("partition_by", "NULL")
    profile = profile_of(con, max_categories=3, **options)
    assert {row["cluster"] for row in profile} == {-1, 0, 1, 2, 3}
    for row in profile:
        name, category = row["column_name"], row["category"]
        value = {"joined": "epoch(joined)", "id": "NULL", "note": "NULL", "embedding": "NULL"}.get(name, name)
        value = f"({name} = '{category}')" if category else "NULL" if name == "town" else value
        [(mean, overall, rest, gaps, square)] = con.execute(
            f"""SELECT mean_of(if(own, x, NULL), w), mean_of(x, w), mean_of(if(own, NULL, x), w),
                count(*) FILTER (own AND is_gap), mean_of(x * x, w)
            FROM (SELECT {value}::DOUBLE AS x, {weight} AS w, cluster = $1 AS own, {name} IS NULL AS is_gap FROM t
                WHERE cluster IS NOT NULL AND {group} IS NOT DISTINCT FROM $2 AND w > 0)""",
            [row["cluster"], row.get(group)],
        ).fetchall()
        assert (row["value"], row["overall"], row["missing_rows"]) == pytest.approx((mean, overall, gaps)), (
            row
        )
        if mean is not None:
            deviation = max((square - overall**2) ** 0.5, 0.3 * bool(category or name == "member"))
            assert row["contrast"] == pytest.approx((mean - rest) / deviation, abs=1e-9), row
            assert row["lift"] == (None if name == "joined" else pytest.approx(mean / overall))


def test_the_planted_facts_rank_first_and_every_column_has_a_row(con):
    con.execute(CUSTOMERS.format(rows=20_000))
    profile = profile_of(con, "SELECT *, 1.5 AS cluster_distance FROM t", exclude="copies")
    firsts = [(row["column_name"], row["category"]) for row in profile if row["rank"] == 1]
    assert firsts[1:] == [("income", None), ("member", None), ("home", "own"), ("town", "town 7")]
    own = [row for row in profile if row["cluster"] == 2]
    assert next(row["category"] for row in own if row["column_name"] == "town") == "town 7"
    assert [row["rank"] for row in own] == list(range(1, len(own) + 1))
    counts = {row["column_name"]: sum(r["column_name"] == row["column_name"] for r in own) for row in own}
    lone = ["id", "income", "age", "joined", "member", "note", "embedding"]
    assert counts == {"home": 3, "region": 2, "town": 50} | dict.fromkeys(lone, 1)


def test_it_is_the_same_in_any_order_and_past_memory(con, monkeypatch):
    monkeypatch.setattr(survey, "MOST_VALUES", 1000)
    con.execute(CUSTOMERS.format(rows=130_000))
    profile = profile_of(con, weight="income")
    assert {row["category"] for row in profile if row["column_name"] == "town"} == {"town 7"}
    con.execute("SET memory_limit = '80MB'")
    assert profile_of(con, "FROM t ORDER BY age, id DESC", weight="income") == profile


def test_values_in_words_gaps_as_a_fact_and_numbered_categories(con):
    con.execute("""CREATE TABLE t AS SELECT *, 0.1::DOUBLE AS same FROM (VALUES
        ('a', 1234.5, DATE '2024-03-01', 7, NULL, 1e300), ('a', 1234.7, DATE '2024-03-03', 7, NULL, 'inf'::DOUBLE),
        ('b', 9000, DATE '2020-01-01', 7, 1, -1e300), ('b', 1, DATE '2020-01-01', 8, 2, 1e300)
    ) AS rows(cluster, spend, day, store_id, debt, huge)""")
    first = [row for row in profile_of(con) if row["cluster"] == "a"]
    said = {(row["column_name"], row["category"]): row["value_text"] for row in first}
    assert said == {
        ("spend", None): "1235",
        ("day", None): "2024-03-02",
        ("store_id", "7"): "100%",
        ("store_id", "8"): "0%",
        ("debt", None): None,
        ("huge", None): "1e+300",
        ("same", None): "0.1",
    }
    assert (first[0]["column_name"], first[-1]["contrast"]) == ("debt", 0)
    assert profile_of(con, columns="store_id")[1]["value"] == 7.5


def test_a_frame_from_python(con):
    con.execute(CUSTOMERS.format(rows=300))
    frame = con.sql("FROM t").to_arrow_table()
    assert dbclust.cluster(
        frame, "cluster_profile", connection=con
    ).to_arrow_table().to_pylist() == profile_of(con)


def test_a_profile_too_large_to_hold_is_refused(con):
    con.execute("SET memory_limit = '100MB'")
    with pytest.raises(duckdb.Error, match=r"a profile of 150,000 clusters.*Raise memory_limit"):
        profile_of(con, "SELECT i AS cluster, i AS x FROM range(150000) AS steps(i)")
