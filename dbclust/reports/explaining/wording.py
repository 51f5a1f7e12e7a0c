"""A mean or a share as a person would write it."""

import math
from datetime import timedelta

import numpy as np

from dbclust.reports.explaining.columns import ColumnRole, Described

_DAY = 86_400


def value_text(described: Described, value: float, spread: float) -> str | None:
    """`spread` is how far the clusters' values lie apart. Enough digits are shown to tell them apart."""
    if math.isnan(value):
        return None
    if described.role is ColumnRole.TIME:
        return _time(described.column.type, value, spread)
    if described.role is not ColumnRole.NUMBER:
        if 0 < value < 0.001 or 0.999 < value < 1:
            return "<0.1%" if value < 0.5 else ">99.9%"
        return f"{value:.0%}" if value in (0, 1) or 0.01 <= value <= 0.99 else f"{value:.1%}"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}"
    power = math.floor(math.log10(abs(value)))
    decimals = min(max(2 - power, 1 - math.floor(math.log10(spread)) if spread else 0), 8 - power)
    text = f"{value:{',' if power > 3 else ''}.{max(0, decimals)}f}"  # a year has no comma
    return text.rstrip("0").rstrip(".") if "." in text else text


def _time(type_: str, seconds: float, spread: float) -> str:
    if type_ in ("INTERVAL", "TIME"):
        return "-" * (seconds < 0) + str(timedelta(seconds=round(abs(seconds))))
    unit = "D" if type_ == "DATE" or spread > 10 * _DAY else "s"
    return str(np.datetime64(round(seconds), "s").astype(f"datetime64[{unit}]")).replace("T", " ")
