"""`cluster_rules`: its predicates run, say the truth, and are as good as a decision tree's."""

import itertools
import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn import datasets
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

from dbclust.reports.explaining import sampling
from tests.helpers import call, make_table
from tests.reports.explained import CUSTOMERS, assert_rules_are_true, rows_of


def rules_of(con, source="t", **options):
    return rows_of(con, "cluster_rules", source, **options)


def test_every_cluster_has_a_true_rule_without_keys_or_free_text(con):
    con.execute(CUSTOMERS.format(rows=3000))
    rules = rules_of(con)
    assert [rule["cluster"] for rule in rules] == [0, 1, 2, 3]
    assert_rules_are_true(con, rules)
    for rule, telling in zip(rules, ["home", "member", "home", "joined"], strict=True):
        named = set(re.findall(r'"(\w+)"', rule["rule"]))
        assert telling in named
        assert len(named) <= 3 and not named & {"id", "note"}
    assert all(len(set(re.findall(r'"(\w+)"', r["rule"]))) == 1 for r in rules_of(con, max_conditions=1))


def test_a_few_of_thousands_of_categories_are_found_and_none_by_chance(con):
    con.execute("""CREATE TABLE t AS SELECT 'p' || hash(i || 'p') % 3000 AS product, (i % 10 = 0)::INTEGER AS cluster,
        CASE WHEN cluster = 1 AND i % 7 > 0 THEN 40 + i % 3 ELSE hash(i || 's') % 3000 END AS store_id
        FROM range(9000) AS steps(i)""")
    assert [rule["rule"] for rule in rules_of(con)] == [
        '"store_id" NOT IN (40, 41, 42)',
        '"store_id" IN (40, 41, 42)',
    ]


def test_groups_weights_and_text_labels(con):
    con.execute(CUSTOMERS.format(rows=3000))
    con.execute("CREATE OR REPLACE TABLE t AS SELECT * EXCLUDE (cluster), 'it''s ' || cluster AS name FROM t")
    rules = rules_of(con, output="name", partition_by="region", weight="copies")
    assert [rule["region"] for rule in rules] == ["north"] * 5 + ["south"] * 5 + [None] * 5
    assert_rules_are_true(con, rules, "name", "copies", "region")


def test_a_whole_weight_is_that_many_copies(con):
    con.execute(CUSTOMERS.format(rows=350))
    columns = ["income", "age", "home", "member"]
    copied = "SELECT t.* FROM t JOIN range(4) AS steps(step) ON step < copies"
    assert rules_of(con, weight="copies", columns=columns) == rules_of(con, copied, columns=columns)


def test_a_sample_and_scans_give_the_same_true_rules_in_any_order(con, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2000)
    con.execute(CUSTOMERS.format(rows=130_000))
    rules = rules_of(con)
    assert_rules_are_true(con, rules)
    con.execute("SET memory_limit = '80MB'")
    assert rules_of(con, "FROM t ORDER BY age, id DESC") == rules


def test_a_sample_does_not_miss_a_row_that_has_many_copies(con, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 500)
    con.execute("""CREATE TABLE t AS SELECT i % 2 AS cluster, CASE WHEN i % 2 = 1 THEN 100 + i / 1000
        WHEN i % 10 = 0 THEN i / 1000 ELSE 500 END AS x FROM range(20000) AS steps(i)""")
    assert rules_of(con)[0]["f1"] == pytest.approx(2 * 0.8 / 1.8)


@pytest.mark.parametrize("seed", range(5))
def test_one_condition_is_the_best_range(con, seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 15, 80).astype(float)
    labels = (np.abs(values - 8) + random.normal(0, 2, 80) < 3).astype(int)
    values[random.random(80) < 0.15] = np.nan
    con.register("t", pa.table({"x": pa.array(values, from_pandas=True), "cluster": labels}))
    for rule in rules_of(con):
        is_member = labels == rule["cluster"]
        met = [
            (values >= low) & (values <= high) | np.isnan(values) & takes_null
            for low, high, takes_null in itertools.product(range(15), range(15), (False, True))
        ]
        best = max(2 * (rows & is_member).sum() / (rows.sum() + is_member.sum()) for rows in met)
        assert best - 0.004 <= rule["f1"] <= best + 1e-12


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_they_are_as_good_as_a_tree_with_as_many_leaves(con, name):
    values = getattr(datasets, f"load_{name}")().data
    make_table(con, values)
    for k in (2, 5):
        con.execute(f"CREATE OR REPLACE TABLE labelled AS FROM kmeans('t', {k}, scale := 'standard')")
        labels = con.sql("SELECT cluster FROM labelled").fetchnumpy()["cluster"]
        tree = DecisionTreeClassifier(max_leaf_nodes=k, random_state=0).fit(values, labels)
        scores = call(con, "cluster_rules", "labelled")["f1"]
        assert np.mean(scores) >= f1_score(labels, tree.predict(values), average="macro")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("i * 1.0137::DOUBLE + 71.3 * upper", "x < 550"),
        ("(i + 0.5)::DOUBLE * upper", "x <= 0"),
        ("(0.3 + upper / 10)::FLOAT", "x < 0.4"),
        ("(1e-9 * (3 + upper))::FLOAT", "x < '4e-9'::FLOAT"),
        ("1e200 * (3 + upper)", "x < 4e+200"),
        ("(0.3 + upper / 10)::DECIMAL(9, 2)", "x < 0.4"),
        ("CASE WHEN upper THEN 'nan'::DOUBLE ELSE i END", "x < 1000"),
        ("CASE WHEN upper THEN i END", "x IS NULL"),
        ("CASE WHEN upper THEN [i] END", "x IS NULL"),
        ("CASE WHEN upper OR i % 2 = 0 THEN i END", "(x < 500 OR x IS NULL)"),
        ("upper = 1", "x = FALSE"),
        ("DATE '2023-01-10' + i // 10 + 5 * upper", "x < DATE '2023-03-01'"),
        ("CASE WHEN upper THEN 'infinity'::DATE ELSE DATE '2023-05-06' END", "x < DATE '2024-01-01'"),
        (
            "(TIMESTAMP '2024-01-01 03:20' + INTERVAL (i) MINUTE)::TIMESTAMP_S",
            "x < TIMESTAMP '2024-01-01 11:40:00'",
        ),
        (
            "TIMESTAMPTZ '2024-03-01 00:00+00' + INTERVAL (i - 500) HOUR",
            "x < TIMESTAMPTZ '2024-03-01 00:00:00+00:00'",
        ),
        ("make_timestamp_ns(1704067200000000000 + upper)", "x <= TIMESTAMP_NS '2024-01-01'"),
        ("TIME '03:40' + INTERVAL (i) MINUTE", "x < TIME '12:00:00'"),
        ("INTERVAL (i - 20) MINUTE", "x < INTERVAL '8' HOUR"),
        (
            "['a', 'b', 'c', 'd', 'e'][1 + i % 2 + upper * (2 + i // 2 % 2)]::ENUM('e', 'd', 'c', 'b', 'a')",
            "x IN ('a', 'b')",
        ),
        ("CASE WHEN upper THEN 'b' ELSE 'a' || i END", "x <> 'b'"),
        ("['o''x\\', ''''][1 + upper] || chr(0)", "x = ('o''x\\' || chr(0) || '')"),
    ],
)
def test_bounds_are_round_and_written_in_the_columns_type(con, value, expected):
    con.execute(f"""CREATE TABLE t AS SELECT {value} AS x, upper AS cluster
        FROM (SELECT i::INTEGER AS i, (i >= 500)::INTEGER AS upper FROM range(1000) AS steps(i))""")
    rules = rules_of(con)
    assert_rules_are_true(con, rules)
    assert (rules[0]["rule"].replace('"', ""), rules[0]["f1"], rules[1]["f1"]) == (expected, 1, 1)


@pytest.mark.parametrize(
    "value",
    [
        "(1000000000000000000 + (i - 500) // 50 * 100000000000000000 + i % 3 - 1)::BIGINT",
        "((i // 100 / 10)::DECIMAL(9, 1) + (i % 3 - 1) * 0.00000000000000000001)::DECIMAL(38, 20)",
        "(10::HUGEINT ** 20)::HUGEINT * (i // 100) + i % 3 - 1",
    ],
)
def test_numbers_that_no_float_holds_are_counted_as_sql_compares_them(con, value):
    con.execute(f"CREATE TABLE t AS SELECT {value} AS x, i // 200 AS cluster FROM range(1000) AS steps(i)")
    assert_rules_are_true(con, rules_of(con))


@pytest.mark.parametrize("collation", ["nocase", "noaccent"])
def test_a_collation_does_not_change_what_a_rule_matches(con, collation):
    con.execute(f"CREATE TABLE t (x VARCHAR COLLATE {collation}, cluster INTEGER)")
    con.execute("INSERT INTO t SELECT ['e', 'E', 'é'][1 + i % 3], i % 3 FROM range(30) AS steps(i)")
    assert_rules_are_true(con, rules_of(con))


def test_names_and_values_stay_text(con):
    name, texts = 'a" OR 1=1 --', ["'); DROP TABLE t; --", "${x}\n\\'"]
    con.register("t", pa.table({name: texts * 5, "rule": [0, 1] * 5}))
    rules = rules_of(con, output="rule")
    for rule, text in zip(rules, texts, strict=True):
        assert con.sql(f"SELECT DISTINCT #1 FROM t WHERE {rule['rule']}").fetchall() == [(text,)]


def test_many_clusters(con):
    con.execute("""CREATE TABLE t AS SELECT i % 8 + sin(i) / 3 AS x, i // 8 % 6 + cos(i * i) / 3 AS y, i % 48 AS cluster
        FROM range(2000) AS steps(i)""")
    rules = rules_of(con)
    assert_rules_are_true(con, rules)
    assert {rule["f1"] for rule in rules} == {1}


@pytest.mark.parametrize("function", ["cluster_rules", "cluster_profile"])
def test_tables_with_little_to_say_and_bad_calls(con, function):
    for source in ("SELECT 1 AS x, 0 AS cluster LIMIT 0", "SELECT 1 AS x, NULL::INTEGER AS cluster"):
        assert rows_of(con, function, source) == []
    assert rows_of(con, function, "SELECT 1 AS x, 0 AS w, 0 AS cluster", weight="w") == []
    assert len(rows_of(con, function, "SELECT NULL::VARCHAR AS x, 0 AS cluster")) == 1
    assert len(rows_of(con, function, "SELECT 0 AS cluster")) == (function == "cluster_rules")
    with pytest.raises(duckdb.Error, match=f"{function}: weight 'w'.*negative"):
        rows_of(con, function, "SELECT 1 AS x, -1 AS w, 0 AS cluster", weight="w")
    with pytest.raises(duckdb.Error, match="the source has no column 'cluster'"):
        rows_of(con, function, "SELECT 1 AS x")
