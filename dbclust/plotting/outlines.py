"""Clusters' outlines, filled in their colours."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from dbclust.features.coordinates import is_geographic
from dbclust.features.schema import alias
from dbclust.functions.reports.cluster_outlines import require_shapely
from dbclust.plotting.plane import Feature, Plane, as_map
from dbclust.plotting.results import Rows
from dbclust.plotting.scatter import fit_axes
from dbclust.plotting.style import add_legend, colours_of, label_numbers, name_axes


def draw_outlines(axes: Axes, rows: Rows) -> None:
    require_shapely({})
    import shapely

    column, labels = rows.schema.find("outline", "the picture"), label_numbers(rows)
    as_wkb = alias(column) if column.type == "BLOB" else f"ST_AsWKB({alias(column)})"
    parts, owners = shapely.get_parts(shapely.from_wkb(rows.evaluate(as_wkb).to_pylist()), return_index=True)
    corners, part_of = shapely.get_coordinates(parts, return_index=True)
    if is_geographic(column):
        plane = as_map(Feature("longitude", corners[:, 0]), Feature("latitude", corners[:, 1]))
    else:
        plane = Plane(Feature("x", corners[:, 0]), Feature("y", corners[:, 1]))
    assert plane.y is not None
    corners = np.column_stack((plane.x.values, plane.y.values))
    firsts, colours = np.flatnonzero(np.diff(part_of, prepend=-1)), colours_of(labels[owners])
    fills = np.column_stack((colours, np.full(len(colours), 0.45)))
    axes.add_collection(PolyCollection(np.split(corners, firsts[1:]), facecolors=fills, edgecolors=colours))
    # A dot on each border shows an outline that is a point, or smaller than a pixel.
    axes.scatter(corners[firsts, 0], corners[firsts, 1], 4, colours, linewidths=0)
    axes.autoscale_view()
    name_axes(axes, plane.x.name, plane.y.name)
    fit_axes(axes, plane)
    add_legend(axes, rows, labels)
