"""The clusters so far, as a union-find forest that all threads grow at once (Anderson and Woll 1991).

`parent[i]` is NOISE for a point that is not core. A root is linked under a smaller one, so each cluster ends
with its least position as root however the threads ran. Only that link needs a compare-and-swap: any ancestor
will do as the parent of a point that is not a root.
"""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.neighbors.tree import SPAN
from dbclust.algorithms.primitives.atomics import atomic_load, atomic_store, compare_and_swap
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import NOISE, Flags, Ints, Labels


def singletons(core: Flags) -> Ints:
    """Each core point alone in its cluster. The array is padded for loading into lanes."""
    parent = np.empty(len(core) + SPAN, np.int64)
    parent[len(core) :] = NOISE
    runtime.run_chunks(_fill_singletons, len(core), core, parent, chunk=1 << 18)
    return parent


@kernel(_nrt=False)
def _fill_singletons(start: int, stop: int, core: Flags, parent: Ints) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        parent[i] = np.int64(i) if core[i] else NOISE


@inner_kernel
def find(parent: Ints, i: int) -> int:
    root: int = atomic_load(parent, i)
    while True:
        above = atomic_load(parent, root)
        if above == root:
            return root
        root = atomic_load(parent, above)
        atomic_store(parent, i, root)


@inner_kernel
def unite(parent: Ints, i: int, j: int) -> int:
    """Returns the root of both."""
    while True:
        one, other = find(parent, i), find(parent, j)
        root, child = min(one, other), max(one, other)
        if root == child or compare_and_swap(parent, child, child, root):
            return root


def number_roots(parent: Ints, bounds: Ints) -> Labels:
    """At each root, its cluster's number, counting from 0 in each group. Other entries mean nothing."""
    numbers = np.empty(len(parent), np.int32)
    _number_roots(parent, bounds, numbers)
    return numbers


@kernel(_nrt=False)
def _number_roots(parent: Ints, bounds: Ints, numbers: Labels) -> None:
    for group in range(len(bounds) - 1):
        count = 0
        for i in range(np.uint64(bounds[group]), np.uint64(bounds[group + 1])):
            if parent[i] == np.int64(i):
                numbers[i] = count
                count += 1
