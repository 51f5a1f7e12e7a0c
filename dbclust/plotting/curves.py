"""The reachability plot, the curves from which k and eps are chosen, and the sizes in a summary."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from dbclust.algorithms.primitives.points import Floats
from dbclust.plotting.results import Rows
from dbclust.plotting.style import (
    ACCENT,
    AS_TEXT,
    LINE,
    add_note,
    colours_of,
    label_names,
    label_numbers,
    name_axes,
)

_MOST_BARS = 2_000
_MOST_SIZES = 30


def draw_reachability(axes: Axes, rows: Rows) -> None:
    """A row that nothing reaches is as high as the plot. Where rows share a bar, the highest shows."""
    places, heights = (
        rows.numbers(f"{rows.call['output']}_{suffix}") for suffix in ("order", "reachability")
    )
    name_axes(axes, "place in the order", "reachability")
    order = np.argsort(places)[: np.isfinite(places).sum()]
    if not len(order):
        return
    places, heights, labels = places[order], heights[order], label_numbers(rows)[order]
    reached = heights[heights > 0]
    top = 1.05 * min(reached.max(), 3 * np.quantile(reached, 0.99)) if len(reached) else 1.0
    step = -(-len(order) // _MOST_BARS)
    heights = np.pad(np.fmin(heights, top), (0, -len(order) % step)).reshape(-1, step)
    shown = np.arange(len(heights)) * step + heights.argmax(axis=1)
    left, height, ground = places[::step], heights.max(axis=1), np.zeros(len(heights))
    right = np.append(left[1:], places[-1] + 1)
    corners = np.array([(left, ground), (left, height), (right, height), (right, ground)]).transpose(2, 0, 1)
    colours = colours_of(labels[shown])
    axes.add_collection(PolyCollection(list(corners), facecolors=colours, edgecolors=colours, linewidths=0.5))
    axes.set(xlim=(-0.01 * right[-1], 1.01 * right[-1]), ylim=(0, top))


def draw_score(axes: Axes, rows: Rows, score: str) -> None:
    """One of `choose_k`'s columns by k."""
    ks, scores, suggested = _sorted(rows, "k", score, "suggested")
    axes.plot(ks, scores, color=LINE, marker="o" if len(ks) <= 40 else "", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    is_sampled = score == "silhouette" and rows.schema.get("sampled") and rows.numbers("sampled").any()
    name_axes(axes, "k", f"{score} (sampled)" if is_sampled else score)
    for k in ks[suggested == 1]:
        axes.axvline(k, color=ACCENT, linestyle="--", linewidth=1, label=f"suggested: k = {k:.0f}")
        axes.legend(frameon=False)


def draw_k_distances(axes: Axes, rows: Rows) -> None:
    ranks, distances, suggested = _sorted(rows, "rank", "distance", "suggested")
    # The steep end has the detail, so it keeps every row.
    shown = np.r_[0 : len(ranks) : 1 + len(ranks) // _MOST_BARS, max(0, len(ranks) - _MOST_BARS) : len(ranks)]
    shown = np.union1d(shown, np.flatnonzero(suggested == 1))
    axes.plot(ranks[shown], distances[shown], color=LINE)
    name_axes(axes, "rows, by rising distance", "distance at which a row is core")
    for rank, eps in zip(ranks[suggested == 1], distances[suggested == 1], strict=True):
        axes.axhline(eps, color=ACCENT, linestyle="--", linewidth=1, label=f"suggested: eps = {eps:.4g}")
        axes.plot(rank, eps, "o", color=ACCENT)
        axes.legend(frameon=False, loc="upper left")
        if np.nanmax(distances) > 5 * eps > 0:
            axes.set_ylim(0, 5 * eps)
            add_note(axes, f"the curve goes on to {np.nanmax(distances):.4g}")
    axes.set_ylim(bottom=0)


def draw_sizes(axes: Axes, rows: Rows) -> None:
    labels, sizes = label_numbers(rows), rows.numbers("size")
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_SIZES])
    axes.barh(np.arange(len(shown)), sizes[shown], color=colours_of(labels[shown]))
    axes.set_yticks(np.arange(len(shown)), label_names(rows, labels, shown), **AS_TEXT)
    axes.invert_yaxis()
    name_axes(axes, "size", rows.call["output"])
    if len(shown) < rows.count:
        add_note(axes, f"the {len(shown)} largest of {rows.count:,}")


def _sorted(rows: Rows, *names: str) -> Floats:
    """The columns, by the first."""
    columns = np.array([rows.numbers(name) for name in names])
    return columns[:, np.argsort(columns[0], kind="stable")]
