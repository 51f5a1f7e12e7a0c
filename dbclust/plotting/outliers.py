"""Rows in grey, and the strangest of them coloured by their scores."""

import numpy as np
from matplotlib.axes import Axes

from dbclust.algorithms.primitives.points import NOISE
from dbclust.features.schema import SourceColumn
from dbclust.functions.registry import all_methods
from dbclust.plotting.plane import Feature, find_plane
from dbclust.plotting.results import Rows
from dbclust.plotting.scatter import along_axis, draw_dots
from dbclust.plotting.style import AS_TEXT, add_note, label_numbers, shorten

_MARKED_SHARE, _FEWEST_MARKED, _MOST_MARKED = 0.02, 10, 500


def find_scores(rows: Rows, kind: str | None, is_named: bool) -> SourceColumn | None:
    """The column that the call or the caller names, if it holds no labels; else a score that follows the labels."""
    names = {method.added[0].name for method in all_methods().values() if not method.makes_clusters}
    if is_named and rows.labels:
        numbers = label_numbers(rows)
        is_score = kind == "outliers" or rows.labels.name.lower() in names or (numbers % 1 > 0).any()
        return rows.labels if is_score else None
    first = 0 if kind == "outliers" or rows.labels is None else rows.labels.position
    return next((column for column in rows.schema.columns[first:] if column.name.lower() in names), None)


def draw_outliers(axes: Axes, rows: Rows) -> None:
    assert rows.labels is not None
    plane, scores = find_plane(rows), label_numbers(rows)
    x, y = plane.x, plane.y or Feature(rows.labels.name, scores)
    draw_dots(axes, x, y, np.where(np.isnan(scores), np.nan, NOISE), crop=False)
    scored = np.flatnonzero(np.isfinite(scores + x.values + y.values))
    count = int(np.clip(_MARKED_SHARE * len(scored), _FEWEST_MARKED, _MOST_MARKED))
    marked = scored[np.argsort(scores[scored], kind="stable")[-count:]]
    if len(marked):
        scale = "log" if scores[marked[-1]] > 20 * scores[marked[0]] > 0 else "linear"
        places = along_axis(x)[marked], along_axis(y)[marked]
        dots = axes.scatter(
            *places, 30, scores[marked], cmap="plasma_r", norm=scale, edgecolors="black", linewidths=0.4
        )
        axes.figure.colorbar(dots, ax=axes).set_label(shorten(rows.labels.name), **AS_TEXT)
        add_note(axes, f"the {len(marked):,} strangest")
