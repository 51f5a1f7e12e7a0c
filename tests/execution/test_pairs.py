"""`pairs` and `key` through SQL, Python, the command line and `label`."""

import itertools

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import dbclust
from dbclust.cli.commands import main
from tests.helpers import blobs, call, call_sql, make_table, same_partition

METHODS = [
    ("connected_components", {}),
    ("dbscan", {"eps": 0.5, "min_pts": 3}),
    ("dbscan", {"eps": 0.3, "min_pts": 3, "noise": "nearest"}),
    ("hdbscan", {}),
    ("hdbscan", {"min_cluster_size": 3, "noise": "nearest"}),
    ("agnes", {"k": 30}),
    ("agnes", {"cut": 0.5, "linkage": "complete"}),
    ("leiden", {}),
    ("leiden", {"k": 40}),
]
NEAR = "SELECT a.id, b.id, sqrt((a.x0 - b.x0) ** 2 + (a.x1 - b.x1) ** 2) AS d FROM t a, t b"


def make_graph(con, rows=300, pairs=500):
    """Distances tie. A third of the weights are 0, and a few are NULL."""
    con.execute(f"""
        CREATE OR REPLACE TABLE t AS
        SELECT i AS id, 'g' || i // 100 AS part, CASE WHEN i % 50 > 0 THEN i % 3 END AS w FROM range({rows}) r(i);
        CREATE OR REPLACE TABLE p AS
        SELECT i % {rows} AS a, (a + hash(i) % 9)::BIGINT % {rows} AS b,
            (1 + hash(i, 1) % 4) / 4 AS d FROM range({pairs}) r(i)
    """).fetchall()


def by_id(con, method, source="t", pairs="p", key="id", **options):
    text = call_sql(method, source, pairs=pairs, key=key, **options)
    return con.sql(f"SELECT id, COLUMNS('^cluster') FROM {text} ORDER BY id").fetchall()


@pytest.mark.parametrize("key", ["i", "i * 3 - 70000", "(hash(i) >> 1)::BIGINT", "md5(i::VARCHAR)"])
def test_components_of_many_rows_equal_scipys(con, key):
    count = 130_000
    first, second = np.random.default_rng(0).integers(0, count, (2, 90_000))
    con.register("links", pa.table({"a": first, "b": second}))
    con.execute(f"""CREATE OR REPLACE MACRO coded(i) AS {key};
        CREATE TABLE t AS SELECT i, coded(i) AS id FROM range({count}) r(i) ORDER BY hash(i, 2)""").fetchall()
    found = call(con, "connected_components", pairs="SELECT coded(a), coded(b) FROM links", key="id")
    expected = connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)))[1]
    assert found["i"] == [i for (i,) in con.sql("SELECT i FROM t").fetchall()]
    assert same_partition(found["cluster"], expected[found["i"]].tolist())
    assert (np.diff(np.bincount(found["cluster"])) <= 0).all()


@pytest.mark.parametrize("weighted", [{}, {"weight": "w"}])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("dbscan", {"eps": 0.1}),
        ("dbscan", {"eps": 0.1, "noise": "nearest"}),
        ("hdbscan", {"min_cluster_size": 8}),
        ("agnes", {"k": 6, "linkage": "single"}),
        ("agnes", {"k": 6, "linkage": "complete"}),
    ],
)
def test_all_pairs_give_what_the_features_do(con, method, options, weighted):
    rows = np.arange(240)
    make_table(con, blobs(240), id=rows, w=rows % 3, part=rows % 2)
    shared = {"partition_by": "part", **options, **weighted}
    expected = call(con, method, columns=["x0", "x1"], **shared)
    found = call(con, method, pairs=NEAR, key="id", **shared)
    assert same_partition(
        *(list(zip(rows % 2, one.pop("cluster"), strict=True)) for one in (found, expected))
    )
    assert found.pop("cluster_strength", []) == pytest.approx(expected.pop("cluster_strength", []))
    assert found == expected


@pytest.mark.parametrize("shared", [{}, {"weight": "w", "partition_by": "part"}])
@pytest.mark.parametrize(("method", "options"), METHODS)
def test_order_repeats_and_the_keys_type_change_nothing(con, method, options, shared):
    make_graph(con)
    expected = by_id(con, method, **options, **shared)
    assert len({row[1] for row in expected}) > 2
    worse = "d / 2" if method == "leiden" else "d + 1"
    untidy = f"""FROM (SELECT b, a, d FROM p UNION ALL SELECT a, b, {worse} FROM p UNION ALL SELECT id, id, 0.1 FROM t
        UNION ALL VALUES (NULL, 3, 0), (3, NULL, 0), (3, 200, NULL), (3, 200, 'nan'::DOUBLE)) ORDER BY hash(a, b, d)"""
    assert by_id(con, method, "FROM t ORDER BY hash(id)", untidy, **options, **shared) == expected
    named = "SELECT *, format('{:04}', id) AS name FROM t ORDER BY hash(id)"
    as_text = f"SELECT format('{{:04}}', a), format('{{:04}}', b), d FROM ({untidy})"
    assert by_id(con, method, named, as_text, "name", **options, **shared) == expected


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_each_group_is_clustered_as_if_alone(con, method, options):
    make_graph(con)
    alone = "FROM p WHERE a // 100 = 1 AND b // 100 = 1"
    expected = by_id(con, method, "FROM t WHERE part = 'g1'", alone, weight="w", **options)
    assert by_id(con, method, partition_by="part", weight="w", **options)[100:200] == expected
    assert expected[0][1] is None


@pytest.mark.parametrize(
    ("key", "paired"),
    [
        ("i::UBIGINT + 18446744073709551000", None),
        ("i::HUGEINT << 100", None),
        ("i + 9223372036854775000", None),
        ("i::INTEGER", "i::DOUBLE"),
        ("i::VARCHAR", "i"),
        ("i", "i::VARCHAR"),
        ("DATE '2020-01-01' + i::INTEGER", "TIMESTAMP '2020-01-01' + to_days(i::INTEGER)"),
        ("('00000000-0000-0000-0000-00000000000' || i)::UUID", None),
        ("{'shop': 1, 'no': i}", None),
        ("[i, 1]", None),
        ("encode(i::VARCHAR)", None),
        ("i::VARCHAR::ENUM('0', '1', '2', '3', '4')", "i::VARCHAR"),
        ("('a' || i) COLLATE NOCASE", "'A' || i"),
    ],
)
def test_keys_may_be_of_any_type(con, key, paired):
    ends = ", ".join(f"(SELECT {paired or key} FROM (SELECT {end}::BIGINT AS i))" for end in "ab")
    source = f"SELECT {key} AS k FROM (VALUES (4::BIGINT), (3), (2), (1), (0)) r(i) UNION ALL SELECT NULL"
    pairs = f"SELECT {ends} FROM (VALUES (4, 2), (2, 1)) v(a, b)"
    assert call(con, "connected_components", source, pairs=pairs, key="k")["cluster"] == [0, 2, 0, 0, 1, None]


def test_rows_in_no_pair_stand_alone(con):
    make_graph(con, rows=4)
    for pairs in ("FROM p LIMIT 0", "SELECT 0, 1, 'inf'::DOUBLE", "SELECT 0, 1, NULL"):
        assert call(con, "connected_components", pairs=pairs, key="id")["cluster"] == [0, 1, 2, 3]
        assert call(con, "agnes", k=2, pairs=pairs, key="id")["cluster"] == [0, 1, 2, 3]
        assert call(con, "hdbscan", pairs=pairs, key="id")["cluster"] == [-1] * 4
    assert call(con, "dbscan", eps=0.1, min_pts=2, pairs="SELECT 3, 1", key="id")["cluster"] == [-1, 0, -1, 0]
    assert call(con, "connected_components", "FROM t LIMIT 0", pairs="p", key="id")["cluster"] == []
    for method, options in METHODS:
        keyless = call(con, method, "SELECT NULL::INT AS id", pairs="FROM p LIMIT 0", key="id", **options)
        assert keyless["cluster"] == [None]
    assert (
        call(con, "connected_components", "SELECT id, 0 AS w FROM t", pairs="p", key="id", weight="w")[
            "cluster"
        ]
        == [-1] * 4
    )


def test_leiden_finds_the_best_modularity_of_a_small_graph(con):
    random = np.random.default_rng(0)
    is_inside = np.equal.outer(*[np.arange(8) // 3] * 2)
    strengths, weights = np.triu(random.random((8, 8)) * np.where(is_inside, 5, 1), 1), 1 + np.arange(8) % 2
    con.register("t", pa.table({"id": range(8), "w": weights}))
    con.register("p", pa.table([*strengths.nonzero(), strengths[strengths > 0]], ["a", "b", "s"]))
    links = (strengths + strengths.T) * np.outer(weights, weights)
    gains = links - np.outer(links.sum(0), links.sum(0)) / links.sum()
    labellings = np.array(list(itertools.product(range(4), repeat=8)))
    best = labellings[((labellings[:, :, None] == labellings[:, None]) * gains).sum((1, 2)).argmax()]
    for unit in ("1", "1e300", "1e-300"):
        found = call(con, "leiden", pairs=f"SELECT a, b, s * {unit} FROM p", key="id", weight="w")
        assert same_partition(found["cluster"], best.tolist()) and len(set(best)) > 1
    assert max(call(con, "leiden", k=5, pairs="p", key="id")["cluster"]) == 4


def test_leiden_reads_strengths(con):
    source = "SELECT id, (id <> 4)::INTEGER AS w FROM range(6) r(id)"
    pairs = "VALUES (0, 1, 9), (2, 3, 9), (1, 2, 1), (4, 0, 1), (4, 3, 2), (5, 0, 0)"
    assert call(con, "leiden", source, pairs=pairs, key="id", weight="w")["cluster"] == [0, 0, 1, 1, 1, 2]
    assert call(con, "leiden", source, k=1, pairs="SELECT 1, 2 LIMIT 0", key="id")["cluster"] == [*range(6)]
    with pytest.raises(duckdb.Error, match="the strength inf, but it cannot be infinite"):
        call(con, "leiden", source, pairs="SELECT 1, 2, 'inf'::DOUBLE", key="id")


def test_hdbscan_takes_a_lone_component_by_default(con):
    make_graph(con, rows=9)
    clique = "SELECT a.id, b.id, 1 FROM t a, t b WHERE a.id < 6 AND b.id < 6"
    assert call(con, "hdbscan", pairs=clique, key="id")["cluster"] == [0] * 6 + [-1] * 3


@pytest.mark.parametrize(
    ("source", "pairs", "options", "message"),
    [
        ("FROM t UNION ALL FROM t WHERE id = 7", "p", {}, "more than one row has 7 there"),
        (
            "SELECT part AS id FROM t WHERE id < 2",
            "SELECT 'g0', 'g0'",
            {},
            "more than one row has 'g0' there",
        ),
        ("t", "SELECT 1, 300", {}, "pairs has the key 300, but no row"),
        ("FROM t WHERE id <> 5", "SELECT 5, 1", {}, "pairs has the key 5, but no row"),
        ("t", "SELECT '1', 'it''s'", {}, "pairs has the key 'it''s', but no row"),
        ("t", "SELECT 1, 2, -0.5", {}, "gives 1 and 2 the distance -0.5, but it cannot be negative"),
        ("t", "SELECT '1', '2', -0.5", {}, "gives '1' and '2' the distance -0.5"),
        ("t", "SELECT 1", {}, "two columns of keys"),
        ("t", "SELECT 1, 2, 3, 4", {}, "two columns of keys"),
        ("t", "SELECT 1, 2, 'near' AS how", {}, "'how' is of type VARCHAR"),
        ("t", "p", {"key": None}, "pairs and key go together"),
        ("t", "p", {"key": "idd"}, "Did you mean 'id'"),
        ("t", "p", {"weight": "part"}, "weight names 'part', which is text"),
        ("t", "p", {"metric": "cosine", "scale": "auto"}, "scale and metric would have no effect"),
        ("t", "p", {"eps": "auto"}, "choosing eps takes features"),
    ],
)
def test_refusals_show_an_example(con, source, pairs, options, message):
    make_graph(con)
    with pytest.raises(duckdb.Error, match=f"dbscan: .*{message}"):
        call(con, "dbscan", source, **{"eps": 1, "pairs": pairs, "key": "id"} | options)
    assert len(by_id(con, "connected_components")) == 300


def test_linkages_that_need_every_distance_are_refused(con):
    with pytest.raises(duckdb.Error, match="needs every distance"):
        call(con, "agnes", k=2, linkage="average", pairs="p", key="id")


def test_too_many_pairs_are_refused_as_they_come(con):
    make_graph(con)
    con.execute("SET memory_limit = '100MB'").fetchall()
    with pytest.raises(duckdb.Error, match=r"300 rows and at least .* pairs"):
        by_id(con, "dbscan", eps=1, pairs="SELECT i % 300, i % 299 FROM range(10000000000) r(i)")


def test_frames_and_label(con):
    names, links = pd.DataFrame({"name": list("cabd")}), pd.DataFrame({"x": ["d", None], "y": ["a", "b"]})
    found = dbclust.cluster(names, "connected_components", pairs=links, key="name", connection=con)
    assert found.fetchall() == [("c", 2), ("a", 0), ("b", 1), ("d", 0)]
    con.execute("CREATE TABLE t AS FROM names").fetchall()
    dbclust.label(con, "t", "connected_components", pairs=links, key="name")
    assert con.sql("FROM t").fetchall() == found.fetchall()
    dbclust.label(
        con, "t", "dbscan", eps=1, min_pts=2, pairs="SELECT name, 'c' FROM t WHERE cluster = 1", key="name"
    )
    assert con.sql("SELECT list(cluster) FROM t").fetchall() == [([0, -1, 0, -1],)]


def test_the_command_line_reads_two_files(tmp_path):
    (tmp_path / "rows.csv").write_text("id\n7\n007\nA1\n8\n")
    (tmp_path / "pairs.csv").write_text("a,b\n8,7\n")
    files = [str(tmp_path / "rows.csv"), "--pairs", str(tmp_path / "pairs.csv")]
    result = CliRunner().invoke(main, ["connected-components", *files, "--key", "id", "--format", "csv"])
    assert result.stdout.split() == ["id,cluster", "7,0", "007,1", "A1,2", "8,0"]
