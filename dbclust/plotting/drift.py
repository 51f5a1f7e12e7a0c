"""Each cluster's share, or its distance, before and now."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from dbclust.algorithms.primitives.points import NOISE
from dbclust.plotting.results import Rows
from dbclust.plotting.style import ACCENT, GREY, LINE, add_note, name_axes

_MOST_CLUSTERS = 20


def draw_drift(axes: Axes, rows: Rows, measure: str) -> None:
    """`measure` is share or distance. Of many clusters it shows those that drifted, and then the largest."""
    numbers, everyone = rows.numbers("cluster"), np.arange(rows.count)
    before, now = (np.nan_to_num(rows.numbers(f"{measure}_{when}")) for when in ("before", "now"))
    reasons = np.array(rows.texts(rows.schema.find("reason", "plot"), everyone))
    drifted, is_whole = rows.numbers("drifted") == 1, np.isnan(numbers)
    largest = np.lexsort((-np.fmax(rows.numbers("share_before"), rows.numbers("share_now")), ~drifted))
    shown = largest[~is_whole[largest]][:_MOST_CLUSTERS]
    shown = np.r_[shown[np.argsort(numbers[shown])], everyone[is_whole & (measure == "distance")]]

    places, is_cause = np.arange(len(shown)), drifted & (np.char.find(reasons, measure) >= 0)
    axes.barh(places - 0.19, before[shown], 0.38, color=GREY)
    axes.barh(places + 0.19, now[shown], 0.38, color=[ACCENT if own else LINE for own in is_cause[shown]])
    names = ["all" if np.isnan(n) else "noise" if n == NOISE else f"{n:.0f}" for n in numbers[shown]]
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    name_axes(axes, "share of the rows" if measure == "share" else "mean distance", "cluster")
    if measure == "share":
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        keys = [
            Patch(color=c, label=name) for c, name in ((GREY, "before"), (LINE, "now"), (ACCENT, "drifted"))
        ]
        axes.legend(handles=keys, frameon=False, ncols=3, loc="upper left", bbox_to_anchor=(0, -0.14))
    elif (count := np.count_nonzero(~is_whole)) > _MOST_CLUSTERS:
        add_note(axes, f"{_MOST_CLUSTERS} of {count:,} clusters")
