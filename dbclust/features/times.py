"""Times that are whole numbers too large for float64, such as nanoseconds since 1970.

An engine sends them as int64. They become floats that keep rows `max_gap` apart within `max_gap`. For
`stops`, `min_duration` plays that part.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.features.choice import Selection
from dbclust.features.rows import MISSING_TIME, SourceRows, sent_as
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.passes import Pass, Passes

_EXACT_BITS = 53
_LONGEST_PERIOD = 2**62


class TimeScale(NamedTuple):
    """A time is some periods of `max_gap` since the first, and a rest. Both are rounded down to whole steps.

    So times exactly one period apart round alike. The step is 1, and nothing is rounded, while the times span
    less than 2⁵³: for nanoseconds, 104 days.
    """

    period: int
    first_period: int
    step: int

    def floats(self, times: Ints) -> Floats:
        periods, rest = np.divmod(times, self.period)
        length = float(self.period - self.period % self.step)
        floats: Floats = (periods - self.first_period) * length + (rest - rest % self.step)
        return floats


def fit_time_scale(call: Call, selection: Selection) -> Passes[TimeScale | None]:
    """A pass over `SourceRows`, for a type that may need it. None where float64 holds the times as they are."""
    if "time" not in selection.auxiliaries or sent_as(selection.auxiliaries["time"]) is not np.int64:
        return None
    ends = yield Pass(_ends_in, _merge_ends, "reading")
    if not ends or max(map(abs, ends)) <= 2**_EXACT_BITS:
        return None
    option = "min_duration" if call.options.get("min_duration") is not None else "max_gap"
    (first, last), gap = ends, int(min(call[option], _LONGEST_PERIOD))
    step = 2 ** max(0, (last - first + 2 * gap).bit_length() - _EXACT_BITS)
    if 0 < gap < step:
        raise DataError(
            f"the times span {last - first:,}, over which float64 cannot resolve a {option} of {gap}. Give "
            f"{option} := {step} or more, or keep a shorter stretch of time in a query as the source."
        )
    period = gap or step
    return TimeScale(period, first // period, step)


def _ends_in(rows: SourceRows) -> list[int]:
    times = rows.auxiliaries["time"]
    present = times[times != MISSING_TIME]
    return [int(present.min()), int(present.max())] if len(present) else []


def _merge_ends(parts: Sequence[list[int]]) -> list[int]:
    ends = [end for part in parts for end in part]
    return ends and [min(ends), max(ends)]


def with_float_times(rows: SourceRows, scale: TimeScale | None) -> SourceRows:
    times: Any = rows.auxiliaries.get("time")
    if times is None or (scale is None and times.dtype == np.float64):
        return rows
    if times.dtype == np.float64:  # a model's new rows may have another type than it was fitted on
        times = np.where(np.abs(times) < 2**63, times, MISSING_TIME).astype(np.int64)
    floats = times.astype(np.float64) if scale is None else scale.floats(times)
    floats[times == MISSING_TIME] = np.nan
    return replace(rows, auxiliaries={**rows.auxiliaries, "time": floats})
