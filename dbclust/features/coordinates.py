"""Which columns say where on the Earth a row is."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from dbclust.features import names
from dbclust.features.schema import NUMBERS, SEQUENCES, SourceColumn
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

# WGS 84, NAD83, NAD27 and ETRS89; then Web Mercator, and the UTM zones of WGS 84, ETRS89 and NAD83.
_GEOGRAPHIC_CODE = re.compile(r"(OGC:)?CRS(84h?|83|27)|EPSG:(4326|4979|4269|4267|4258)", re.IGNORECASE)
_PROJECTED_CODE = re.compile(r"EPSG:(3857|32[67][0-6]\d|258[23]\d|269[0-2]\d)", re.IGNORECASE)
# In well-known text, the first of these is the outermost: a projected system names its geographic base inside.
_WKT_KIND = re.compile(r"\b(GEOG|PROJ)\w*\[", re.IGNORECASE)


def named_pair(columns: Sequence[SourceColumn]) -> list[SourceColumn]:
    """The first latitude and the first longitude, or nothing unless there are both."""
    latitudes, longitudes = _by_name(columns)
    return [latitudes[0], longitudes[0]] if latitudes and longitudes else []


def is_geographic(column: SourceColumn) -> bool:
    """Whether its type says that it holds degrees."""
    return _system_of(column) == "geographic"


def is_projected(column: SourceColumn) -> bool:
    return _system_of(column) == "projected"


def has_unknown_system(column: SourceColumn) -> bool:
    """Whether its type names a coordinate system by a code that we do not know."""
    return _system_of(column) == "unknown"


def system_for(features: Sequence[SourceColumn], on_globe: bool) -> str:
    """The coordinate system of a geometry that is made from these features, or nothing if none is known."""
    declared = _declared_system(features[0]) if features else ""
    return declared or ("OGC:CRS84" if on_globe or named_pair(features) else "")


def _declared_system(column: SourceColumn) -> str:
    has_system = column.kind == "point" and column.type.endswith("')")
    return column.type.partition("('")[2][:-2].replace("''", "'") if has_system else ""


def _system_of(column: SourceColumn) -> str | None:
    return _classify(system) if (system := _declared_system(column)) else None


@lru_cache(maxsize=16)
def _classify(system: str) -> str:
    """It is a code, PROJJSON (as GeoParquet has it) or well-known text."""
    if system.startswith("{"):
        described = json.loads(system)
        while inner := described.get("source_crs") or next(iter(described.get("components", ())), None):
            described = inner
        kind = str(described.get("type")).upper()
    else:
        kind = found[1].upper() if (found := _WKT_KIND.search(system)) else ""
    if "GEOG" in kind or _GEOGRAPHIC_CODE.fullmatch(system):
        return "geographic"
    return "projected" if "PROJ" in kind or _PROJECTED_CODE.fullmatch(system) else "unknown"


def has_one_place(candidates: Sequence[SourceColumn]) -> bool:
    """Whether there is no choice among them: one latitude and one longitude, or else one point."""
    latitudes, longitudes = _by_name(candidates)
    points = sum(column.kind == "point" for column in candidates)
    return len(latitudes) == len(longitudes) == 1 and not points if latitudes and longitudes else points == 1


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
    elif has_one_place(candidates):
        return pair or points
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


def srid_of(system: str) -> int:
    """Of a system that an engine with SRIDs named, alone or in a GEOMETRY type. Without one, 0."""
    code = re.search(r"EPSG:(\d+)", system)
    return int(code[1]) if code else 4326 * ("CRS84" in system)
