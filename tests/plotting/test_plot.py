import io
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from dbclust import cluster, plot
from dbclust.plotting.style import GREY
from dbclust.runtime.errors import ArgumentError, DbclustError
from tests.helpers import blobs, call_sql, make_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def rendered(result, *kind, **options):
    figure = plot(result, *kind, **options)
    figure.savefig(io.BytesIO(), format="raw", dpi=20)
    return figure


def axis_names(figure):
    return [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes]


def titles(figure):
    return [title for axes in figure.axes if (title := axes.get_title("left"))]


def dots(axes):
    return np.asarray(axes.collections[0].get_offsets())


def test_a_scatter_has_every_labelled_row_and_noise_in_grey(con):
    make_table(con, [[0, 0], [0, 1], [9, 9], [5, 0], [5, 1], [np.nan, 1]], id=range(6))
    [axes] = rendered(con.sql("FROM dbscan('t', 1, 2)")).axes
    colours = dict(zip(map(tuple, dots(axes)), map(tuple, axes.collections[0].get_facecolors()), strict=True))
    assert set(colours) == {(0, 0), (0, 1), (9, 9), (5, 0), (5, 1)} and colours[9, 9][:3] == GREY
    assert colours[0, 0] == colours[0, 1] != colours[5, 0] == colours[5, 1] != colours[9, 9]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["0", "1", "noise"]


@pytest.mark.parametrize(
    ("form", "function", "options", "first_panel"),
    [
        ("df", "kmeans", {"k": 3}, ("x0", "x1")),
        ("pl", "agnes", {"k": 3}, ("x0", "x1")),
        ("to_arrow_table", "optics", {}, ("place in the order", "reachability")),
        ("pl", "density_peaks", {"k": 3}, ("density ρ", "distance to a denser row δ")),
        ("df", "ordered_clusters", {"k": 3, "order_by": "day"}, ("day", "x0")),
    ],
)
def test_the_columns_of_a_frame_tell_the_picture(con, form, function, options, first_panel):
    make_table(con, blobs(60), day=np.arange(60).astype("datetime64[D]"))
    frame = getattr(con.sql(f"FROM {call_sql(function, output='seg', **options)}"), form)()
    assert axis_names(plot(frame))[0] == first_panel


def test_the_query_tells_the_features_and_groups(con):
    make_table(con, blobs(300, 4), g=np.arange(300) % 15)
    query = "FROM dbclust.kmeans('t', 2, columns := ['x3', 'x1'], partition_by => 'g', output := 'seg')"
    figure = plot(con.sql(query).filter("g < 2"))
    assert (titles(figure), axis_names(figure)) == (["g = 0", "g = 1"], [("x3", "x1")] * 2)
    assert plot(con.sql(query).df(), query=query).get_suptitle() == "the 12 largest of 15 groups"
    assert axis_names(plot(con.sql(f"SELECT x0 AS a, x2, seg {query}"))) == [("a", "x2")]
    assert axis_names(plot(con.sql(query).filter("g = 0"), columns="x2")) == [("x2", "seg")]


@pytest.mark.parametrize("function", ["optics", "dendrogram", "choose_k", "choose_eps", "cluster_summary"])
def test_groups_that_the_columns_show_get_a_panel_each(con, function):
    make_table(con, blobs(60), g=["a", None] * 30, cluster=np.arange(60) % 3)
    assert titles(rendered(con.sql(f"FROM {function}('t', partition_by := 'g')").df())) == [
        "g = a",
        "g = NULL",
    ]


def test_a_clustered_frame_keeps_its_call(con):
    make_table(con, blobs(40, 3), g=np.arange(40) % 2)
    result = cluster(
        con.table("t").df(), "kmeans", k=2, columns=["x2", "x0"], partition_by="g", connection=con
    )
    assert axis_names(plot(result)) == [("x2", "x0")] * 2


def test_wide_rows_are_projected(con):
    values = blobs(200) @ np.linalg.qr(np.random.default_rng(0).normal(size=(9, 2)))[0].T
    make_table(con, values)
    columns = ", ".join(f"x{i}" for i in range(9))
    for source in ("t", f"SELECT [{columns}] AS embedding FROM t"):
        [axes] = rendered(con.sql(f"FROM {call_sql('kmeans', source, k=3)}")).axes
        lengths = np.linalg.norm(values - values.mean(0), axis=1)
        assert np.linalg.norm(dots(axes), axis=1) == pytest.approx(lengths)
        assert axes.get_xlabel().startswith("component 1 of 9")
    assert axes.get_xlabel().endswith("along embedding")


def test_projected_axes_name_their_features_and_rows_with_gaps_are_drawn(con):
    con.execute("""CREATE TABLE t AS SELECT 1000 * sin(i) AS pay, if(i % 9 = 0, NULL, -sin(i)) AS debt,
        if(i % 2 = 0, 'own', 'rent') AS home, i % 2 + cos(7 * i) / 9 AS rooms, 2 * sin(i) AS spend
        FROM range(200) AS steps(i)""")
    [axes] = rendered(
        con.sql("FROM kmeans('t', 3, include := 'home', missing := 'impute', scale := 'auto')")
    ).axes
    first, second = (label.split("\n")[1] for label in (axes.get_xlabel(), axes.get_ylabel()))
    assert first in ("higher pay, spend; lower debt", "higher spend, pay; lower debt")
    assert set(second.split("; ")) == {"higher rooms", "more home=rent"} and len(dots(axes)) == 200


@pytest.mark.parametrize(
    "columns",
    ["a AS lat, b AS lon", "b AS lng, a AS latitude", "format('POINT({} {})', b, a)::GEOMETRY AS place"],
)
def test_a_map_has_north_up_and_is_whole_across_the_date_line(con, columns):
    con.execute(
        f"CREATE TABLE t AS SELECT {columns} FROM (VALUES (59.0, 179.0), (61.0, -179.0)) AS places(a, b)"
    )
    [axes] = rendered(con.sql("FROM dbscan('t', 1000, 1, metric := 'haversine')")).axes
    assert dots(axes).tolist() == [[179, 59], [181, 61]] and axes.get_aspect() == pytest.approx(2)
    assert axes.xaxis.get_major_formatter()(181, 0) == "−179"


def test_many_rows_become_an_image_that_an_outlier_does_not_squash(con):
    rows = "SELECT if(i = 0, 1e12, i % 300) AS x, i // 300 AS y, if(y < 100, -1, 0) AS cluster FROM range(60000) r(i)"
    [axes] = rendered(con.sql(rows)).axes
    image = np.asarray(axes.images[0].get_array())
    assert axes.get_xlim()[1] < 320 and axes.get_title("right") == "1 far out, not shown"
    is_grey, is_drawn = np.isclose(image[..., :3], GREY).all(axis=2), image[..., 3] > 0
    assert is_grey[:200][is_drawn[:200]].all() and not is_grey[220:].any() and is_drawn.sum() == 59_999


def test_the_dendrogram_and_the_curves_show_their_values(con):
    make_table(con, [0, 1, 10, 13, 30, 31], word=list("abcdef"))
    [axes] = rendered(con.sql("FROM dendrogram('t')")).axes
    assert sorted(bracket[1, 1] for bracket in axes.collections[0].get_segments()) == [1, 1, 3, 9, 17]
    assert "".join(tick.get_text() for tick in axes.get_xticklabels()) == "efabcd"
    for query, legend in (("choose_k('t', 2, 3)", "k = 3"), ("choose_eps('t', 2)", "eps = 3")):
        axes = rendered(con.sql(f"FROM {query}")).axes[0]
        assert axes.get_legend().get_texts()[0].get_text() == f"suggested: {legend}"
    [axes] = rendered(con.sql("FROM ordered_clusters('t', 3, 'word')")).axes
    assert [line[0, 1] for line in axes.collections[1].get_segments()] == [0.5, 11.5, 30.5]
    bars = rendered(con.sql("FROM optics('t', 20, 2)")).axes[0].collections[0].get_paths()
    assert [bar.vertices[1, 1] for bar in bars[1:]] == [1, 9, 3, 17, 1]


def test_a_large_dendrogram_shows_its_top(con):
    make_table(con, blobs(500))
    [axes] = rendered(con.sql("FROM dendrogram('t')")).axes
    ticks = [tick.get_text() for tick in axes.get_xticklabels()]
    assert len(ticks) == 40 and sum(int(tick[1:-1]) if tick[0] == "(" else 1 for tick in ticks) == 500


def test_text_stays_text(con):
    odd = r"""_$\nope{ "it's" $"""
    make_table(
        con, [0, 1, 5, 6], **{odd: [1.0, 2, 3, 5], f"{odd}g": [odd] * 4, f"{odd}n": [odd, odd, "b", "b"]}
    )
    for function, options, own in (
        ("kmeans", {"k": 2, "output": f"{odd}c", "partition_by": f"{odd}g"}, {}),
        ("kmeans", {"k": 2}, {"output": f"{odd}n"}),
        ("ordered_clusters", {"k": 2, "order_by": f"{odd}n"}, {}),
        ("dendrogram", {}, {}),
        ("cluster_summary", {"output": f"{odd}n"}, {}),
    ):
        figure = rendered(con.sql(f"FROM {call_sql(function, **options)}"), **own)
        texts = [text for text in figure.findobj(Text) if "$" in text.get_text()]
        assert texts and not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize("rows", ["LIMIT 1", "OFFSET 0", "WHERE x0 IS NULL"])
@pytest.mark.parametrize(
    "function",
    [
        "optics(?)",
        "density_peaks(?)",
        "dendrogram(?)",
        "choose_k(?)",
        "choose_eps(?)",
        "ordered_clusters(?, 2, 'x2')",
    ],
)
def test_little_or_nothing_to_draw(con, function, rows):
    con.execute(
        "CREATE TABLE t AS SELECT x0::DOUBLE AS x0, 2.0 AS x1, 3.0 AS x2 FROM unnest([1, 1, NULL]) u(x0)"
    )
    assert rendered(con.sql("FROM " + function.replace("?", f"'FROM t {rows}'"))).axes


def test_drawing_into_given_axes(con):
    make_table(con, blobs(50))
    figure = Figure()
    assert plot(con.sql("FROM optics('t')"), "scatter", ax=figure.subplots()) is figure
    assert axis_names(figure) == [("x0", "x1")]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("FROM t", {}, "looks like labels.*output='segment'"),
        ("SELECT cluster FROM kmeans('t', 2)", {}, r"no column is numeric.*columns=\['x', 'y'\]"),
        ("FROM kmeans('t', 2)", {"kind": "pie"}, "kind must be "),
        ("FROM kmeans('t', 2)", {"kind": "reachability"}, "needs the columns 'cluster_order' and"),
        ("FROM kmeans('t', 2)", {"kind": "dendrogram"}, "Pass what dendrogram returns"),
        ("FROM kmeans('t', 2)", {"columns": ["x9"]}, "columns names 'x9'"),
        ("FROM kmeans('t', 2)", {"partition_by": "cluster", "ax": Figure().subplots()}, "room for one group"),
    ],
)
def test_bad_calls(con, query, options, message):
    make_table(con, blobs(10))
    with pytest.raises(ArgumentError, match=f"plot: .*{message}"):
        plot(con.sql(query), **options)


def test_without_matplotlib_or_a_result(monkeypatch):
    with pytest.raises(ArgumentError, match=r"not str. For a query, pass con.sql"):
        plot("FROM t")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(DbclustError, match=r"pip install 'dbclust\[plot\]'"):
        plot(None)


def test_a_notebook_shows_it_without_pyplot():
    script = """
import sys, duckdb
from IPython.core.formatters import DisplayFormatter
from dbclust.plotting import plot
shown, _ = DisplayFormatter().format(plot(duckdb.sql("SELECT 1.5 AS x, 2.5 AS y, 0 AS cluster")))
assert shown["image/png"] and "matplotlib.pyplot" not in sys.modules
"""
    pytest.importorskip("IPython")
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("width", [0.1, 0.4, 0.7])
def test_a_narrow_maps_longitudes_do_not_overlap(con, width):
    rows = con.sql(
        f"SELECT 38 + i * 0.06 AS lat, i % 2 * {width} - 121.53 AS lon, 0 AS cluster FROM range(11) r(i)"
    )
    boxes = [tick.get_window_extent() for tick in rendered(rows).axes[0].get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
