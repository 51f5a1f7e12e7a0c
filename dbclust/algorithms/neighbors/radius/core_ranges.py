"""Whether a range of positions holds any core points, and whether they are all in one cluster.

A walk asks this of the same long ranges again and again, so answers are kept, as runs that start at every eighth
position. Clusters only grow, so a run stays true, and threads may overwrite each other's.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.neighbors.tree import SPAN
from dbclust.algorithms.neighbors.union_find import find
from dbclust.algorithms.primitives.atomics import atomic_load, atomic_store, shared_lanes_equal
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Ints
from dbclust.algorithms.primitives.simd.lanes import WIDTH, first_lanes, lowest_lane

MIXED = -2

_LONG_RANGE = 8 * WIDTH
_RUNS_A_RANGE = 5  # the next range on a grid starts a little further on


class CoreRanges(NamedTuple):
    """Run r starts at position `WIDTH * r`."""

    next_core: Ints  # the first core point from there on
    stop: Ints  # the core points from there to here are in one cluster


def find_runs(parent: Ints) -> CoreRanges:
    next_core = np.empty((len(parent) - SPAN) // WIDTH + 1, np.int64)
    _find_next_core(parent, next_core)
    return CoreRanges(next_core, next_core.copy())


@kernel(_nrt=False)
def _find_next_core(parent: Ints, next_core: Ints) -> None:
    found = len(parent)
    for run in range(len(next_core) - 1, -1, -1):
        core = core_lanes(parent, WIDTH * run, len(parent))
        found = next_core[run] = WIDTH * run + lowest_lane(core) if core else found


@inner_kernel
def core_lanes(parent: Ints, first: int, stop: int) -> int:
    return int(~shared_lanes_equal(parent, first, NOISE) & first_lanes(stop - first))


@inner_kernel
def common_root(parent: Ints, runs: CoreRanges, start: int, end: int) -> int:
    """The cluster of all the range's core points: NOISE if there are none, MIXED if not yet one."""
    root, block, is_long = NOISE, start, end - start > _LONG_RANGE
    known = NOISE  # the last parent that led to the root
    while block < end:
        first, step, run = block, WIDTH, block // WIDTH
        run_stop = atomic_load(runs.stop, run) if is_long else 0
        if is_long and block % WIDTH:
            step -= block % WIDTH
        elif run_stop >= block + 2 * WIDTH:
            # The run's first core point stands for them all.
            first, step = min(runs.next_core[run], end), (run_stop - block) // WIDTH * WIDTH
        core = core_lanes(parent, first, end)
        others = core & ~shared_lanes_equal(parent, first, root) & ~shared_lanes_equal(parent, first, known)
        while others:
            known = atomic_load(parent, first + lowest_lane(others))
            found = find(parent, known)
            if root != NOISE and found != root:
                break
            root, others = found, others & (others - 1) & ~shared_lanes_equal(parent, first, known)
        if others:
            root = MIXED
            break
        block += step
    if is_long:
        for run in range((start + WIDTH - 1) // WIDTH, start // WIDTH + _RUNS_A_RANGE):
            atomic_store(runs.stop, run, max(atomic_load(runs.stop, run), min(block, end)))
    return root
