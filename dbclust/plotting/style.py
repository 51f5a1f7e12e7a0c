"""Colours for labels, and the one way in which a user's text enters a picture."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from dbclust.algorithms.primitives.points import NOISE, Floats
from dbclust.plotting.results import Rows

LINE, ACCENT = "#1f77b4", "#d62728"
GREY = (0.72, 0.72, 0.72)

# The strong colours first, and neither of the greys, which are for noise.
_PALETTE = np.array([colormaps["tab20"](i)[:3] for i in (*range(0, 20, 2), *range(1, 20, 2)) if i // 2 != 7])
_LONGEST_TEXT = 60

# Without these, a name such as `$ per unit_$` would be read as a formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def shorten(text: str, length: int = _LONGEST_TEXT) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= length else text[: length - 1] + "…"


def name_axes(axes: Axes, x: str, y: str, meanings: tuple[str, str] = ("", "")) -> None:
    """A meaning goes on lines of its own."""
    for axis, name, meaning in zip((axes.xaxis, axes.yaxis), (x, y), meanings, strict=True):
        axis.set_label_text("\n".join([shorten(name), *textwrap.wrap(meaning, 48)]), **AS_TEXT)


def add_note(axes: Axes, note: str) -> None:
    axes.set_title(note, loc="right", fontsize="small", color="0.4", **AS_TEXT)


def label_numbers(rows: Rows) -> Floats:
    assert rows.labels is not None
    labels = rows.numbers(rows.labels)
    return np.where(np.isfinite(labels), labels, np.nan)


def colours_of(labels: Floats) -> Floats:
    """(rows, 3). Noise and NULL are grey."""
    is_grey = (labels == NOISE) | np.isnan(labels)
    places = np.where(is_grey, len(_PALETTE), labels % len(_PALETTE)).astype(np.intp)
    colours: Floats = np.vstack((_PALETTE, GREY))[places]
    return colours


def label_names(rows: Rows, labels: Floats, members: Any) -> list[str]:
    """What to call the clusters of these rows."""
    assert rows.labels is not None
    texts = rows.texts(rows.labels, members)
    if rows.labels.kind == "real":
        texts = [text.removesuffix(".0") for text in texts]
    return [
        "noise" if label == NOISE else shorten(text, 20)
        for label, text in zip(labels[members], texts, strict=True)
    ]


def add_legend(axes: Axes, rows: Rows, labels: Floats) -> None:
    """Beside the axes. Too many clusters to list are counted."""
    assert rows.labels is not None
    distinct, members = np.unique(labels, return_index=True)
    is_cluster = (distinct != NOISE) & ~np.isnan(distinct)
    members = np.concatenate((members[is_cluster], members[distinct == NOISE]))
    title = shorten(rows.labels.name, 20)
    if is_cluster.sum() > len(_PALETTE):
        members, title = members[is_cluster.sum() :], f"{is_cluster.sum():,}\nclusters"
    marks = [
        Line2D([], [], marker="o", linestyle="", color=tuple(colour))
        for colour in colours_of(labels[members])
    ]
    legend = axes.legend(
        marks,
        label_names(rows, labels, members),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        handletextpad=0,
        columnspacing=0.3,
        ncols=1 + len(members) // 10,
    )
    for text in (legend.get_title(), *legend.get_texts()):
        text.set(**AS_TEXT)
