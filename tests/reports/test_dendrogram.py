import numpy as np
import pytest
from scipy.cluster import hierarchy

from tests.helpers import blobs, call, make_table, run_on, same_partition

LINKAGES = ("single", "complete", "average", "ward", "diana")


def matrix_and_rows(nodes):
    """SciPy's linkage matrix, and each leaf's source row from 0."""
    count = nodes["height"].count(None)
    columns = [nodes[name][: count - 1] for name in ("left_id", "right_id", "height", "leaf_count")]
    return np.array(columns, float).T, np.array(nodes["row_number"][count - 1 :]) - 1


@pytest.mark.parametrize("linkage", LINKAGES[:4])
def test_is_scipys_linkage_matrix_of_its_leaves(con, linkage):
    values = blobs(300)
    nodes = run_on(con, "dendrogram", values, linkage=linkage)
    matrix, rows = matrix_and_rows(nodes)
    np.testing.assert_allclose(matrix, hierarchy.linkage(values[rows], linkage))
    assert nodes["x0"] == [None] * 299 + values[rows, 0].tolist()
    assert nodes["step"] == [*range(1, 300), *[None] * 300]
    assert nodes["node_id"] == [*range(300, 599), *range(300)]
    assert nodes["size"] == nodes["leaf_count"]


@pytest.mark.parametrize("linkage", LINKAGES[:4])
def test_equal_rows_merge_at_height_zero_and_count_as_in_scipy(con, linkage):
    values = blobs(60)[np.random.default_rng(0).integers(0, 60, 200)]
    matrix, _ = matrix_and_rows(run_on(con, "dendrogram", values, linkage=linkage))
    assert hierarchy.is_valid_linkage(matrix)
    np.testing.assert_allclose(matrix[:, 2], hierarchy.linkage(values, linkage)[:, 2], atol=1e-12)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_every_cut_is_the_methods_even_with_ties_and_weightless_rows(con, linkage):
    random = np.random.default_rng(2)
    values, weights = random.integers(0, 20, (400, 2)), random.integers(0, 3, 400)
    nodes = run_on(con, "dendrogram", values, weights, linkage=linkage)
    matrix, rows = matrix_and_rows(nodes)
    assert nodes["size"][398] == weights.sum()
    method = {"function": "diana"} if linkage == "diana" else {"function": "agnes", "linkage": linkage}
    for k in (2, 9, 60, 150):
        roots = np.arange(799)
        for step in reversed(range(400 - k)):
            roots[matrix[step, :2].astype(int)] = roots[400 + step]
        labels = np.array(call(con, k=k, weight="w", **method)["cluster"])
        assert same_partition(labels[rows], roots[:400])


@pytest.mark.parametrize("linkage", LINKAGES)
def test_the_same_in_any_row_order(con, linkage):
    random = np.random.default_rng(3)
    values, weights = random.integers(0, 6, (100, 2)), random.integers(0, 3, 100)
    tables = [
        run_on(con, "dendrogram", values[order], weights[order], linkage=linkage) | {"row_number": None}
        for order in (np.arange(100), random.permutation(100))
    ]
    assert tables[0] == tables[1]


def test_groups_missing_rows_and_a_source_column_called_height(con):
    con.execute("""
        CREATE TABLE t AS FROM (VALUES
            ('a', 'p', 3.0), (NULL, 'q', 5), ('a', 'r', NULL), ('a', 's', 1), ('b', 't', NULL)
        ) AS rows(kind, name, height)""")
    found = con.sql("""
        SELECT kind, node_id, left_id, right_id, height, size, row_number, name, previous_height::INTEGER
        FROM dendrogram('t', partition_by := 'kind') ORDER BY ALL""")
    assert found.fetchall() == [
        ("a", 0, None, None, None, 1, 4, "s", 1),
        ("a", 1, None, None, None, 1, 1, "p", 3),
        ("a", 2, 0, 1, 2, 2, None, None, None),
        (None, 0, None, None, None, 1, 2, "q", 5),
    ]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_each_group_has_the_tree_that_it_would_alone(con, linkage):
    random = np.random.default_rng(4)
    groups = random.permutation(np.repeat(np.arange(6), [40, 1, 300, 2, 1, 90]))
    weights = np.where(np.isin(groups, [0, 2]), random.integers(0, 3, len(groups)), 1)
    options = {"columns": make_table(con, random.integers(0, 25, (len(groups), 2)), g=groups, w=weights)}
    options |= {"linkage": linkage, "weight": "w", "partition_by": "g"}
    together = call(con, "dendrogram", **options)
    for group in range(6):
        alone = call(con, "dendrogram", f"FROM t WHERE g = {group}", **options)
        for name in alone.keys() - {"row_number"}:
            assert [v for v, g in zip(together[name], together["g"], strict=True) if g == group] == alone[
                name
            ]


def test_no_rows(con):
    make_table(con, [1, 2])
    assert call(con, "dendrogram", "FROM t WHERE false")["height"] == []


def test_leaves_keep_their_source_rows_under_threads(con):
    con.execute(
        "CREATE TABLE t AS SELECT i + 1 AS place, hash(i) / 1e19 AS x FROM range(300000) AS numbers(i)"
    )
    con.execute("CREATE TABLE nodes AS FROM dendrogram('t', columns := 'x')")
    right = """
        SELECT count(*) FROM (SELECT *, rank() OVER (ORDER BY x) AS by_value FROM nodes WHERE height IS NULL)
        WHERE place = row_number AND by_value = node_id + 1"""
    assert con.sql(right).fetchall() == [(300000,)]
