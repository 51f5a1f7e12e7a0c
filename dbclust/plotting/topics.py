"""Clusters under the names that `cluster_terms` gives them: on a scatter, and as bars."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from dbclust.algorithms.primitives.points import Floats
from dbclust.engines.duckdb.connection import register
from dbclust.engines.duckdb.statements import call_sql
from dbclust.features.schema import CATEGORIES, SourceColumn, alias
from dbclust.functions.registry import find_function
from dbclust.plotting.plane import Feature, find_plane
from dbclust.plotting.results import Rows
from dbclust.plotting.scatter import along_axis, draw_dots
from dbclust.plotting.style import AS_TEXT, add_note, colours_of, label_names, label_numbers, shorten

_MOST_NAMES = 40
_MOST_BARS = 30
_LEAST_FREE_TEXT = 15  # bytes in the mean value
_SHIFTS = (0, 1, -1, 2, -2)  # in a name's heights, to find it room


def find_text(rows: Rows, is_asked: bool) -> SourceColumn | None:
    """The longest text. Unasked, only free text that stands beside an embedding."""
    others = [c for c in rows.schema.columns if c.kind in CATEGORIES and c != rows.labels]
    if not others or not (is_asked or [column.kind for column in rows.selection.features] == ["vector"]):
        return None
    lengths = {}
    for column in others:
        text = f"{alias(column)}::VARCHAR"
        is_free = f"count(DISTINCT {text}) > count({text}) / 2 AND avg(contains({text}, ' ')::INTEGER) > 0.5"
        is_free += f" OR avg(strlen({text})) > 2 * avg(length({text}))"  # the scripts without spaces
        [found] = rows.select(
            f"SELECT avg(strlen({text})) AS length, {is_free} AS is_free FROM result"
        ).to_pylist()
        if is_asked or (found["is_free"] and found["length"] >= _LEAST_FREE_TEXT):
            lengths[column] = found["length"] or 0
    return max(lengths, key=lengths.__getitem__, default=None)


def topics_size(rows: Rows) -> tuple[float, float]:
    return 10.0, 7.5


def draw_topics(axes: Axes, rows: Rows) -> None:
    """The largest clusters first, each name at its cluster's median, or near it where another is in the way."""
    plane, labels = find_plane(rows), label_numbers(rows)
    y = plane.y or Feature(rows.call["output"], labels)
    draw_dots(axes, plane.x, y, labels)
    axes.autoscale_view()
    places, names = np.column_stack((along_axis(plane.x), along_axis(y))), _names(rows, labels)
    taken: list[Bbox] = []
    for label, name in names[: 4 * _MOST_NAMES]:
        own = places[(labels == label) & np.isfinite(places).all(axis=1)]
        if len(own) and len(taken) < _MOST_NAMES:
            _write_name(axes, name, np.median(own, axis=0), tuple(colours_of(np.array([label]))[0]), taken)
    if len(taken) < len(names):
        add_note(axes, f"{len(taken)} of {len(names):,} clusters are named")


def _names(rows: Rows, labels: Floats) -> list[tuple[float, str]]:
    """From the largest cluster down."""
    roles = {
        option: rows.schema.find(rows.call[option], option)
        for option in ("text", "weight")
        if rows.call[option]
    }
    table = rows.table.select([alias(column) for column in roles.values()]).rename_columns(list(roles))
    register(rows.connection)
    rows.connection.register("texts", table.append_column("cluster", [labels]))
    call = call_sql(
        find_function("cluster_terms"), {"source": "texts", **{option: option for option in roles}}
    )
    named = f"SELECT cluster, name FROM {call} WHERE name IS NOT NULL AND isfinite(cluster) ORDER BY size DESC, 1 ASC"
    return rows.connection.sql(named).fetchall()


def _write_name(axes: Axes, name: str, place: Floats, colour: Any, taken: list[Bbox]) -> None:
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colour, "alpha": 0.85}
    style = {"ha": "center", "va": "center", "fontsize": "x-small", "bbox": box, **AS_TEXT}
    words = textwrap.fill(shorten(name, 44), 24)
    text = axes.annotate(words, (place[0], place[1]), (0, 0), textcoords="offset points", **style)
    text.set_in_layout(False)
    for shift in _SHIFTS:
        text.xyann = (0, 11 * shift)
        if not (extent := text.get_window_extent().padded(2)).count_overlaps(taken):
            return taken.append(extent)
    text.remove()


def terms_size(rows: Rows) -> tuple[float, float]:
    return 8.0, 1.2 + 0.27 * min(rows.count, _MOST_BARS)


def draw_terms(axes: Axes, rows: Rows) -> None:
    """A bar for each cluster's size, beside its name."""
    labels, sizes = label_numbers(rows), rows.numbers("size")
    shown = np.argsort(-sizes, kind="stable")[:_MOST_BARS]
    names = rows.table[alias(rows.schema.find("name", "the picture"))].take(shown).to_pylist()
    named = zip(label_names(rows, labels, shown), names, strict=True)
    axes.barh(np.arange(len(shown)), sizes[shown], color=colours_of(labels[shown]))
    texts = [shorten(f"{label}: {name}" if name else label) for label, name in named]
    axes.set_yticks(np.arange(len(shown)), texts, fontsize="small", **AS_TEXT)
    axes.set(xlabel="size", ylim=(len(shown) - 0.4, -0.6))
    if len(shown) < rows.count:
        add_note(axes, f"the {len(shown)} largest of {rows.count:,}")
