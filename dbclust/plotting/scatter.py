"""Rows as dots in their clusters' colours: on a plane, along an order, and in a decision graph."""

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from dbclust.algorithms.primitives.points import NOISE, Flags, Floats
from dbclust.features.schema import SourceColumn, alias
from dbclust.plotting.plane import Feature, Plane, find_plane, read_column
from dbclust.plotting.results import Rows
from dbclust.plotting.style import (
    AS_TEXT,
    add_legend,
    add_note,
    colours_of,
    label_numbers,
    name_axes,
    shorten,
)

_MOST_DOTS = 30_000  # more rows are binned into an image
_PIXELS = 420
_FAR_OUT = 20  # times the spread of the other rows


def draw_scatter(axes: Axes, rows: Rows) -> None:
    plane, labels = find_plane(rows), label_numbers(rows)
    if plane.y is None:
        assert rows.labels is not None
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, rows.count)
        draw_dots(axes, plane.x, Feature(rows.labels.name, labels + jitter), labels)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        draw_dots(axes, plane.x, plane.y, labels)
        fit_axes(axes, plane)
        if (role := rows.added("role")) is not None:
            _ring(axes, plane.x, plane.y, _are_centers(rows, role))
    add_legend(axes, rows, labels)


def fit_axes(axes: Axes, plane: Plane) -> None:
    ratio = axes.get_data_ratio() * (plane.aspect or 1)
    if (0.1 < ratio < 10) if plane.is_map else (0.4 < ratio < 2.5):  # shapes stay true if there is room
        axes.set_aspect(plane.aspect or 1)
    if plane.is_map:  # Longitudes are long numbers, and a true shape may leave them little width.
        axes.xaxis.set_major_locator(MaxNLocator(int(np.clip(5 / ratio, 3, 6)), steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(ScalarFormatter(useOffset=False))
        axes.tick_params("x", labelrotation=90 if 2 < ratio < 10 else 0)
    if plane.is_map and axes.get_xlim()[1] > 180:
        axes.xaxis.set_major_formatter(
            lambda degrees, _: f"{degrees - 360 * (degrees > 180):.8g}".replace("-", "−")
        )


def draw_decision_graph(axes: Axes, rows: Rows) -> None:
    rho, delta = (
        Feature(name, rows.numbers(f"{rows.call['output']}_{suffix}"))
        for suffix, name in (("rho", "density ρ"), ("delta", "distance to a denser row δ"))
    )
    draw_dots(axes, rho, delta, label_numbers(rows), crop=False)
    if (role := rows.added("role")) is not None:
        _ring(axes, rho, delta, _are_centers(rows, role))


def draw_segments(axes: Axes, rows: Rows, feature: Feature, is_first: bool) -> None:
    """The feature along the order, with a line at each run's mean."""
    column, labels = rows.selection.auxiliaries["order_by"].column, label_numbers(rows)
    order = read_column(rows, column)[0]
    draw_dots(axes, order, feature, labels)
    known = np.isfinite(labels) & np.isfinite(order.values) & np.isfinite(feature.values)
    places = along_axis(order)[known]
    _, runs, sizes = np.unique(labels[known], return_inverse=True, return_counts=True)
    starts, ends = np.full(len(sizes), np.inf), np.full(len(sizes), -np.inf)
    np.minimum.at(starts, runs, places)
    np.maximum.at(ends, runs, places)
    axes.hlines(np.bincount(runs, along_axis(feature)[known]) / sizes, starts, ends, "black", linewidth=1.2)
    if is_first:
        add_legend(axes, rows, labels)


def draw_dots(axes: Axes, x: Feature, y: Feature, labels: Floats, crop: bool = True) -> None:
    """Rows without a label or a place are left out. With `crop`, so are a few that would squash all the rest."""
    name_axes(axes, x.name, y.name, (x.meaning, y.meaning))
    for axis, feature in ((axes.xaxis, x), (axes.yaxis, y)):
        if feature.marks is not None:
            axis.set_ticks(feature.marks[0], [shorten(text, 14) for text in feature.marks[1]], **AS_TEXT)
        elif feature.is_date:
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    places = np.array([along_axis(x), along_axis(y), labels])
    places = places.compress(np.isfinite(places).all(axis=0), axis=1)
    if not places.size:
        return add_note(axes, "no row has a label and a place")
    if crop and (far := _far_out(places[0]) | _far_out(places[1])).any():
        add_note(axes, f"{far.sum():,} far out, not shown")
        places = places.compress(~far, axis=1)
    if places.shape[1] > _MOST_DOTS:
        return _draw_binned(axes, *places)
    across, up, labels = places[:, np.argsort(places[2] != NOISE, kind="stable")]
    size = np.clip(14_000 / len(labels), 1.5, 28)
    axes.scatter(across, up, size, colours_of(labels), linewidths=0, rasterized=len(labels) > 5_000)


def along_axis(feature: Feature) -> Floats:
    if not feature.is_date:
        return feature.values
    days: Floats = feature.values / 86_400 + dates.date2num(np.datetime64(0, "s"))
    return days


def _far_out(values: Floats) -> Flags:
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    reach = _FAR_OUT * (high - low) or np.inf
    is_far: Flags = (values < low - reach) | (values > high + reach)
    return is_far


def _draw_binned(axes: Axes, across: Floats, up: Floats, labels: Floats) -> None:
    """A pixel has the mean colour of its rows, and is paler where they are few."""
    extent: list[float] = []
    pixels = np.zeros(len(labels), np.intp)
    for values in (up, across):
        low, high = values.min(), values.max()
        margin = 0.03 * ((high - low) or abs(high) or 1)
        extent = [low - margin, high + margin, *extent]
        bins = ((values - low + margin) * (_PIXELS / (high - low + 2 * margin))).astype(np.intp)
        pixels = pixels * _PIXELS + bins
    counts = np.bincount(pixels, minlength=_PIXELS**2)
    pull = np.where(labels == NOISE, 1e-6, 1.0)  # noise shows only where nothing else does
    pulls = np.bincount(pixels, pull, _PIXELS**2).clip(1e-9)
    channels = [np.bincount(pixels, pull * channel, _PIXELS**2) / pulls for channel in colours_of(labels).T]
    opacity = (counts > 0) * (0.6 + 0.4 * np.log1p(counts) / np.log1p(counts.max()))
    image = np.stack([*channels, opacity], axis=-1).reshape(_PIXELS, _PIXELS, 4).clip(0, 1)
    left, right, bottom, top = extent
    axes.imshow(image, extent=(left, right, bottom, top), origin="lower", aspect="auto")


def _are_centers(rows: Rows, role: SourceColumn) -> Flags:
    flags: Flags = rows.evaluate(f"({alias(role)}::VARCHAR IN ('center', 'medoid')) IS TRUE").to_numpy(
        zero_copy_only=False
    )
    return flags


def _ring(axes: Axes, x: Feature, y: Feature, marked: Flags) -> None:
    if marked.any():
        axes.autoscale_view()
        axes.set_autoscale_on(False)  # a ring around a row that was cropped must not bring it back
        places = np.unique(np.column_stack((along_axis(x)[marked], along_axis(y)[marked])), axis=0)
        axes.scatter(places[:, 0], places[:, 1], 70, facecolors="none", edgecolors="black", linewidths=1.2)
