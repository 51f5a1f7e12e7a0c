"""The bounds of Borůvka's algorithm. A point is searched only if it may hold its whole component's least edge out."""

import numpy as np

from dbclust.algorithms.neighbors.interface import UNKNOWN, Components, Neighbors
from dbclust.algorithms.primitives.atomics import atomic_load, atomic_store
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.simd.lanes import first_lanes, gather, lanes_below, load

_PAST_LIST = -2  # in place of a partner, once the listed neighbours are no more help


@inner_kernel
def tighten(components: Components, component: int, height: float) -> None:
    """Threads may overwrite each other's bounds. Any value written is a true bound, so only time is lost."""
    atomic_store(
        components.upper_bounds, component, min(atomic_load(components.upper_bounds, component), height)
    )


@inner_kernel
def may_hold_least(components: Components, first: int, stop: int) -> int:
    """Which of up to eight points may hold their components' least edges out."""
    low_enough = load(components.heights, first) <= gather(
        components.upper_bounds, components.component, first
    )
    return int(low_enough & first_lanes(stop - first))


@inner_kernel
def asking(components: Components, first: int, stop: int) -> int:
    """Which of those have yet to find their own."""
    return int(lanes_below(components.partner, first, 0) & may_hold_least(components, first, stop))


@kernel(_nrt=False)
def consult_lists(start: int, stop: int, listed: Neighbors, components: Components) -> None:
    """Keep each partner that is still outside, or take the next from the list, and tighten the upper bounds."""
    core, component, k = components.core, components.component, listed.positions.shape[1]
    for i in range(start, stop):
        partner, height, own = components.partner[i], components.heights[i], component[i]
        if partner == _PAST_LIST:
            continue
        if partner == UNKNOWN or component[partner] == own:
            partner, height, length = _PAST_LIST, np.inf, np.inf
            for rank in range(k):
                j = listed.positions[i, rank]
                if j >= 0 and component[j] != own:
                    reach = max(listed.reduced[i, rank], core[i], core[j])
                    if reach < height:
                        partner, height, length = j, reach, listed.reduced[i, rank]
            unlisted = max(listed.reduced[i, k - 1], core[i])  # no edge past the list is lower
            if partner >= 0 and height <= unlisted:
                components.partner[i], components.heights[i], components.lengths[i] = partner, height, length
            else:
                components.partner[i] = UNKNOWN if partner >= 0 else _PAST_LIST
                components.heights[i] = max(components.heights[i], unlisted)
        tighten(components, own, height)
