"""A picture's panels laid out in a figure, once for each group."""

import io
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dbclust.features.schema import SourceColumn
from dbclust.plotting.explanations import heatmap_size, rules_size
from dbclust.plotting.kinds import panels_of, settle
from dbclust.plotting.results import Rows
from dbclust.plotting.style import AS_TEXT, add_note, shorten
from dbclust.plotting.topics import terms_size, topics_size
from dbclust.runtime.errors import ArgumentError

_MOST_PANELS = 12
# Pictures that are tables are as large as their contents.
_SIZES = {"profile": heatmap_size, "rules": rules_size, "terms": terms_size, "topics": topics_size}


class Picture(Figure):
    """A notebook shows a plain figure only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def draw(rows: Rows, kind: str | None, given: Mapping[str, Any], into: Axes | None) -> Figure:
    if rows.count:
        rows, kind = settle(rows, kind, given)
    if kind is None or not rows.count:
        axes = into or Picture((6.4, 2)).subplots()
        add_note(axes, "no rows")
        return cast(Figure, axes.get_figure(root=True))
    keys = [rows.schema.find(name, "partition_by") for name in rows.call["partition_by"] or ()]
    most = _MOST_PANELS // len(panels_of(rows, kind))
    groups, group_count = rows.largest_groups(keys, most) if keys else ([rows], 1)
    panels = [panels_of(group, kind) for group in groups]
    if into is not None:
        if group_count > 1:
            raise ArgumentError(
                f"ax has room for one group, and there are {group_count:,}. Filter the rows to one."
            )
        panels[0][0](into)
        return cast(Figure, into.get_figure(root=True))

    figure, grid = _grid(groups, max(map(len, panels)), kind)
    for group, own, row in zip(groups, panels, grid, strict=True):
        for panel, axes in zip(own, row, strict=False):
            panel(axes)
            axes.spines[["top", "right"]].set_visible(False)
        if keys:
            row[0].set_title(_heading(group, keys), loc="left", fontsize="medium", **AS_TEXT)
    if group_count > len(groups):
        figure.suptitle(f"the {len(groups)} largest of {group_count:,} groups", fontsize="medium")
    return figure


def _grid(groups: list[Rows], panels: int, kind: str) -> tuple[Figure, list[list[Axes]]]:
    """A figure, and each group's axes in it."""
    count = len(groups) * panels
    if kind in _SIZES:
        across, (width, height) = 1 + (count > 2), np.max([_SIZES[kind](group) for group in groups], axis=0)
    elif kind == "segments":
        across, (width, height) = 1, (9.0, 3.6 if count == 1 else 2.2)
    else:
        across = panels if panels > 1 else 2 if count == 4 else min(3, count)
        width, height = (6.8, 4.8) if count == 1 else (5.0, 3.8)
    down = -(-count // across)
    figure = Picture(
        (width * across, height * down), layout="constrained" if kind in _SIZES else "compressed"
    )
    every = [figure.add_subplot(down, across, place + 1) for place in range(count)]
    return figure, [every[first : first + panels] for first in range(0, count, panels)]


def _heading(group: Rows, keys: list[SourceColumn]) -> str:
    return shorten(
        ", ".join(f"{key.name} = {group.texts(key, np.zeros(1, np.int64))[0]}" for key in keys), 40
    )
