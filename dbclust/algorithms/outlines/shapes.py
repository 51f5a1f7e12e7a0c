"""Valid shapes that cover groups of (x, y) places, as WKB, and their areas. Each group's places come sorted.

On the globe, edges are straight in longitude and latitude, as GeoJSON and GeoParquet read them.
"""

from typing import Any

import numpy as np
import shapely

from dbclust.algorithms.distances.metrics import EARTH_RADIUS
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import per_row, sizes_of

# A concave hull gives up its border's edges that are longer than about this share of its longest.
_EDGE_SHARE = 0.3
# In degrees, a centimetre. It keeps the rows covered where moving and cutting a shape round its corners.
_MARGIN = 1e-7
_POLAR_LATITUDE = 80
_STEP_DEGREES = 0.1


def flat_outlines(places: Floats, bounds: Ints, is_concave: bool) -> tuple[Any, Floats]:
    hulls = _hulls(places, bounds, is_concave)
    return _as_wkb(hulls), shapely.area(hulls)


def globe_outlines(places: Floats, bounds: Ints, is_concave: bool) -> tuple[Any, Floats]:
    """Areas are in square metres."""
    longitudes, latitudes, starts = places[:, 0], places[:, 1], bounds[:-1]
    longitudes = np.where(np.abs(longitudes) <= 180, longitudes, (longitudes + 180) % 360 - 180)
    spans = np.maximum.reduceat(longitudes, starts) - np.minimum.reduceat(longitudes, starts)
    for group in np.flatnonzero(spans > 180):
        _unwrap(longitudes[bounds[group] : bounds[group + 1]])
    east, south, north = (
        np.maximum.reduceat(longitudes, starts),
        np.minimum.reduceat(latitudes, starts),
        np.maximum.reduceat(latitudes, starts),
    )
    # Degrees of longitude shrink towards the poles. Scaling by a power of two rounds nothing.
    squeeze = np.exp2(np.round(np.log2(np.cos(np.radians(south + north) / 2).clip(2**-10))))
    hulls = _hulls(np.column_stack((longitudes * per_row(squeeze, bounds), latitudes)), bounds, is_concave)
    corners, owners = shapely.get_coordinates(hulls, return_index=True)
    corners[:, 0] /= squeeze[owners]
    hulls = shapely.set_coordinates(hulls, corners)

    is_polar = (south >= _POLAR_LATITUDE) | (north <= -_POLAR_LATITUDE)
    is_cap = is_polar & (east - np.minimum.reduceat(longitudes, starts) > 180)
    caps = shapely.box(
        -180, np.where(south > 0, south - _MARGIN, -90), 180, np.where(south > 0, 90, north + _MARGIN)
    )
    hulls[is_cap] = shapely.segmentize(caps[is_cap], 45)
    areas = _areas_on_globe(hulls)
    for group in np.flatnonzero((east >= 180) & (spans > 180) & ~is_cap):
        hulls[group] = _cut_at_date_line(hulls[group])
    return _as_wkb(hulls), areas


def _hulls(places: Floats, bounds: Ints, is_concave: bool) -> Any:
    # A line through a group's places holds them with no object for each. It needs two, so the first comes twice.
    owners = np.arange(len(bounds) - 1).repeat(sizes_of(bounds) + 1)
    lines = shapely.linestrings(np.insert(places, bounds[:-1], places[bounds[:-1]], axis=0), indices=owners)
    hulls = shapely.convex_hull(lines)
    if is_concave:
        groups = np.flatnonzero((shapely.area(hulls) > 0) & (sizes_of(bounds) > 3))
        for group in groups:
            hulls[group] = _concave(lines[group], hulls[group], places[bounds[group] : bounds[group + 1]])
    return hulls


def _concave(line: Any, convex: Any, places: Floats) -> Any:
    """Or the convex hull, where places are so nearly collinear that their triangulation fails or loses some."""
    try:
        hull = shapely.concave_hull(line, _EDGE_SHARE)
    except shapely.errors.GEOSException:
        return convex
    shapely.prepare(hull)
    return hull if hull.is_valid and shapely.intersects_xy(hull, *places.T).all() else convex


def _unwrap(longitudes: Floats) -> None:
    """Adds 360 to those west of the widest gap, unless that gap holds the date line."""
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered)
    if gaps.max() > 360 - (ordered[-1] - ordered[0]):
        longitudes[longitudes <= ordered[gaps.argmax()]] += 360


def _cut_at_date_line(hull: Any) -> Any:
    widened = shapely.buffer(hull, _MARGIN, quad_segs=1)
    moved = shapely.transform(widened, lambda corners: corners - [360, 0])
    halves = shapely.intersection([widened, moved], shapely.box(-180, -90, 180, 90))
    return shapely.union_all([part for part in shapely.get_parts(halves) if part.area > 0])


def _areas_on_globe(hulls: Any) -> Floats:
    """In Lambert's cylindrical projection, which keeps areas."""
    projected = shapely.transform(
        shapely.segmentize(hulls, _STEP_DEGREES),
        lambda corners: np.column_stack((np.radians(corners[:, 0]), np.sin(np.radians(corners[:, 1])))),
    )
    areas: Floats = EARTH_RADIUS**2 * shapely.area(projected)
    return areas


def _as_wkb(hulls: Any) -> Any:
    """Anticlockwise, as GeoJSON asks."""
    return shapely.to_wkb(shapely.orient_polygons(hulls))
