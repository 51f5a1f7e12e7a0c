"""The heatmap of a profile, and the bars of rules."""

import pytest
from click.testing import CliRunner

from dbclust.cli import main
from tests.plotting.test_plot import rendered, titles
from tests.reports.explained import CUSTOMERS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def cells_of(axes):
    """By the names of its line and its column, each cell's text."""
    across = [tick.get_text().split("\n")[0] for tick in axes.get_xticklabels()]
    down = [tick.get_text() for tick in axes.get_yticklabels()]
    return {
        (down[int(t.get_position()[1])], across[int(t.get_position()[0])]): t.get_text() for t in axes.texts
    }


def test_a_heatmap_has_values_in_the_users_units_and_each_fact_once(con):
    con.execute("""CREATE TABLE t AS FROM (VALUES
        (10000, 'no', DATE '2024-01-01', NULL, 0), (30000, 'no', DATE '2024-01-03', NULL, 0),
        (80000, '$yes_$', DATE '2020-05-05', 1, 1)) AS rows(pay, records, joined, debt, cluster)""")
    figures = [rendered(con.sql("FROM cluster_profile('t')")), rendered(con.table("t").df(), "profile")]
    for figure in figures:
        cells = cells_of(figure.axes[0])
        assert {fact for fact, _ in cells} == {"pay", "records: $yes_$", "joined", "debt"}
        assert [cells["pay", name] for name in ("cluster 0", "cluster 1", "all")] == [
            "20,000",
            "80,000",
            "40,000",
        ]
        assert (cells["records: $yes_$", "all"], cells["debt", "cluster 0"]) == ("33%", "no value")
        assert cells["joined", "cluster 0"] == "2024-01-02"


def test_groups_many_clusters_and_nothing_to_show(con):
    con.execute(CUSTOMERS.format(rows=400))
    grouped = rendered(
        con.sql("FROM t WHERE region IS NOT NULL"), "profile", partition_by="region", columns="age"
    )
    assert titles(grouped) == ["region = north", "region = south"]
    assert grouped.axes[0].get_xticklabels()[-2].get_text().startswith("noise")
    assert (
        rendered(con.table("t"), "profile", output="age")
        .axes[0]
        .get_title("right")
        .startswith("the 12 largest")
    )
    assert (
        rendered(con.table("t"), "profile", columns="note").axes[0].get_title("right").startswith("no column")
    )


def test_rules_are_bars(con):
    rules = con.sql("FROM cluster_rules('SELECT i AS x, i // 5 AS cluster FROM range(10) AS steps(i)')")
    [axes] = rendered(rules).axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ['0: "x" < 5', '1: "x" >= 5']
    assert [bar.get_width() for bar in axes.patches] == [1, 1, 1, 1]


def test_the_command_line_draws_a_profile(tmp_path):
    (tmp_path / "t.csv").write_text("x,kind\n1,a\n2,a\n9,b\n")
    arguments = [
        "cluster_profile",
        str(tmp_path / "t.csv"),
        "--output",
        "kind",
        "--plot",
        str(tmp_path / "p.svg"),
    ]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert "far higher" in (tmp_path / "p.svg").read_text()


def test_long_names_and_categories_are_shown_whole(con):
    name, category = "preferred_method_of_payment_last_year", "Bank transfer (automatic)"
    con.execute(
        f"CREATE TABLE t AS FROM (VALUES ('{category}', 0), ('Cash', 1), ('Cash', 1)) AS r({name}, cluster)"
    )
    [tick] = rendered(con.table("t"), "profile").axes[0].get_yticklabels()
    assert tick.get_text() == f"{name}:\n{category}" and tick.get_window_extent().x0 >= 0
