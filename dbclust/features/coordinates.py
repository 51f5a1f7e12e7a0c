"""Which columns say where on the Earth a row is."""

from collections.abc import Sequence

from dbclust.features import names
from dbclust.features.schema import NUMBERS, SEQUENCES, SourceColumn
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show


def named_pair(columns: Sequence[SourceColumn]) -> list[SourceColumn]:
    """The first latitude and the first longitude, or nothing unless there are both."""
    latitudes, longitudes = _by_name(columns)
    return [latitudes[0], longitudes[0]] if latitudes and longitudes else []


def is_geographic(column: SourceColumn) -> bool:
    return column.kind == "point" and ("CRS84" in column.type or ":4326" in column.type)


def for_haversine(candidates: list[SourceColumn], are_named: bool) -> list[SourceColumn]:
    """A latitude and then a longitude, or one column that holds both. `are_named` by the option `columns`."""
    latitudes, longitudes = _by_name(candidates)
    points = [column for column in candidates if column.kind == "point"]
    pair = named_pair(candidates)
    if are_named:
        if len(candidates) == 1 and candidates[0].kind in SEQUENCES:
            return candidates
        is_pair = len(candidates) == 2 and all(column.kind in NUMBERS for column in candidates)
        if is_pair and len(latitudes) < 2 and len(longitudes) < 2:
            is_swapped = candidates[0] in longitudes or candidates[1] in latitudes
            return candidates[::-1] if is_swapped else candidates
    elif len(latitudes) == len(longitudes) == 1 and not points:
        return pair
    elif len(points) == 1 and not pair:
        return points
    found = ", ".join(f"{show(column.name)} {column.type}" for column in candidates[:12])
    example = [column.name for column in pair] or ["latitude", "longitude"]
    raise ArgumentError(
        f"haversine needs one numeric latitude and one longitude, or one point, but has {found}. "
        f"Name the two, latitude first, as in columns := {show(example)}."
    )


def _by_name(columns: Sequence[SourceColumn]) -> tuple[list[SourceColumn], list[SourceColumn]]:
    numbers = [column for column in columns if column.kind in NUMBERS]
    return (
        [c for c in numbers if names.is_latitude(c.name) and not names.is_longitude(c.name)],
        [c for c in numbers if names.is_longitude(c.name) and not names.is_latitude(c.name)],
    )
