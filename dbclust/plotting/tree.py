"""A dendrogram: the whole of a small one, the highest merges of a large one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from dbclust.algorithms.primitives.points import Ints
from dbclust.features import names
from dbclust.plotting.results import Rows
from dbclust.plotting.style import AS_TEXT, LINE, add_note, name_axes, shorten

_MOST_LEAVES = 40


def draw_dendrogram(axes: Axes, rows: Rows) -> None:
    nodes, lefts, rights, heights = (
        rows.numbers(name) for name in ("node_id", "left_id", "right_id", "height")
    )
    merges = np.flatnonzero(~np.isnan(heights))
    shown = merges[np.argsort(nodes[merges])][1 - _MOST_LEAVES :]
    children = {nodes[row]: (lefts[row], rights[row]) for row in shown}
    tips = _tips(children) if children else nodes[:_MOST_LEAVES].tolist()

    # A merge comes after its children, so they have their places by then.
    tip_rows = np.flatnonzero(np.isin(nodes, tips))
    places = {tip: (float(across), 0.0) for across, tip in enumerate(tips)}
    brackets = []
    for row in shown:
        left, right = (places[child] for child in children[nodes[row]])
        brackets.append([left, (left[0], heights[row]), (right[0], heights[row]), right])
        places[nodes[row]] = ((left[0] + right[0]) / 2, heights[row])
    axes.add_collection(LineCollection(brackets, colors=LINE, linewidths=1.2))
    axes.set(xlim=(-1, len(tips)), ylim=(0, 1.05 * heights[shown].max(initial=0) or 1))

    heading, texts = _tip_names(rows, tip_rows)
    named = dict(zip(nodes[tip_rows], texts, strict=True))
    axes.set_xticks(
        range(len(tips)), [named.get(tip, "") for tip in tips], rotation=90, size="x-small", **AS_TEXT
    )
    name_axes(axes, heading, "height")
    if len(shown) < len(merges):
        add_note(axes, f"the highest {len(shown)} of {len(merges):,} merges")


def _tips(children: dict[float, tuple[float, float]]) -> list[float]:
    """From left to right, the nodes under the merges that are not drawn themselves."""
    below = {child for pair in children.values() for child in pair}
    tips, waiting = [], [node for node in children if node not in below]
    while waiting:
        node = waiting.pop()
        if node in children:
            waiting += reversed(children[node])
        else:
            tips.append(node)
    return tips


def _tip_names(rows: Rows, tip_rows: Ints) -> tuple[str, list[str]]:
    """A leaf goes by the source's first text column or key, and a branch by its count of leaves."""
    row_number = rows.schema.find("row_number", "the picture")
    source = rows.schema.columns[row_number.position + 1 :]
    column = next((c for c in source if c.kind == "text" or names.is_key(c.name)), row_number)
    counts = rows.numbers("leaf_count")[tip_rows]
    texts = [
        shorten(text, 16) if count == 1 else f"({count:,.0f})"
        for text, count in zip(rows.texts(column, tip_rows), counts, strict=True)
    ]
    parts = [column.name] * bool((counts == 1).any()) + ["(rows in a branch)"] * bool((counts > 1).any())
    return " or ".join(parts), texts
