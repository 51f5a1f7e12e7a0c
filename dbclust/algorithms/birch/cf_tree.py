"""BIRCH's tree of clustering features (Zhang, Ramakrishnan and Livny, 1996).

A feature is (weight, mean, sum of squared deviations), which does not cancel as raw sums of squares do
(Lang and Schubert, 2020). A node is a run of *slots*, each holding one feature.
"""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import EUCLIDEAN
from dbclust.algorithms.distances.panels import panel_count, put_in_panel, quick_square, scan_panels
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.algorithms.primitives.segments import rows_per_task
from dbclust.algorithms.primitives.simd.lanes import WIDTH

NONE = -1

_WIDEST_PANELS = 16  # a change to a mean touches a cache line of its panel for each feature
ROOT, _NODES, _ENTRIES, HEIGHT = range(4)


class Features(NamedTuple):
    weights: Floats
    means: Floats
    deviations: Floats

    def take(self, rows: Ints) -> "Features":
        return Features(self.weights[rows], self.means.take(rows, axis=0), self.deviations[rows])


class MergeRule(NamedTuple):
    """Two features join if their squared radius is within `limit` and their squared distance within `reach`.

    The distance counts for more if both outweigh `typical_weight`. Otherwise a threshold that grew to
    gather scattered outliers would fuse whole clusters.
    """

    limit: float
    reach: float
    typical_weight: float


class CFTree(NamedTuple):
    """Node i has the first `sizes[i]` slots from `i * room`. A leaf's slots, the *entries*, have no child.

    panels: the means again, for the search, unless they are wide.
    parents: the slot above each node. counts: see `ROOT` and so on.
    """

    slots: Features
    panels: Floats
    children: Ints
    sizes: Ints
    parents: Ints
    counts: Ints
    room: int
    branching: int
    leaf_size: int

    @classmethod
    def empty(cls, width: int, branching: int, leaf_size: int, nodes: int = 8) -> "CFTree":
        room = max(branching, leaf_size) // WIDTH * WIDTH + WIDTH
        count = nodes * room
        runtime.require_memory(count * (2 * width + 3) * 8, "BIRCH's tree", "raise threshold or leave it out")
        slots = Features(np.zeros(count), np.zeros((count, width)), np.zeros(count))
        panels = np.full((count // WIDTH * (width <= _WIDEST_PANELS), width, WIDTH), np.inf)
        links = np.full(count, NONE), np.zeros(nodes, np.int64), np.full(nodes, NONE)
        return cls(slots, panels, *links, np.array([0, 1, 0, 1]), room, branching, leaf_size)

    @property
    def entry_count(self) -> int:
        return int(self.counts[_ENTRIES])

    def entry_slots(self) -> Ints:
        used = (np.arange(self.room) < self.sizes[:, None]).ravel()
        return np.flatnonzero(used & (self.children == NONE))

    def entries(self) -> Features:
        return self.slots.take(self.entry_slots())

    def copy(self, growth: int = 1) -> "CFTree":
        other = CFTree.empty(self.panels.shape[1], self.branching, self.leaf_size, growth * len(self.sizes))
        for source, target in zip(self._arrays(), other._arrays(), strict=True):
            target[: len(source)] = source
        return other

    def _arrays(self) -> list[Floats | Ints]:
        return [*self.slots, self.panels, self.children, self.sizes, self.parents, self.counts]


def insert(tree: CFTree, new: Features, start: int, rule: MergeRule, most: int) -> tuple[CFTree, int]:
    """Insert features from `start` on, until the tree has over `most` entries. Also returns where that was."""
    step = rows_per_task(4 * tree.room * tree.panels.shape[1])
    while start < len(new.weights) and tree.entry_count <= most:
        runtime.checkpoint()
        if tree.counts[_NODES] + tree.counts[HEIGHT] >= len(tree.sizes):
            tree = tree.copy(growth=3)
        start = _insert(start, min(start + step, len(new.weights)), tree, new, rule, most)
    return tree, start


@inner_kernel
def _find_entry(tree: CFTree, values: Floats, row: int) -> tuple[int, float]:
    """The entry reached by taking the nearest slot at each level, and its squared distance."""
    node, slot, reduced = tree.counts[ROOT], 0, 0.0
    # With few features, looking at unused slots costs less than a loop whose length varies.
    fewest = min(4, panel_count(min(tree.branching, tree.leaf_size))) if values.shape[1] <= 4 else 1
    for _level in range(tree.counts[HEIGHT]):
        if len(tree.panels):
            first, panels = node * (tree.room // WIDTH), max(fewest, panel_count(tree.sizes[node]))
            place, reduced, _ = scan_panels(plain_int(EUCLIDEAN), values, row, tree.panels, first, panels)
        else:
            place, reduced = 0, np.inf
            for other in range(tree.sizes[node]):
                square = quick_square(values, row, tree.slots.means, node * tree.room + other)
                place, reduced = other if square < reduced else place, min(square, reduced)
        slot = node * tree.room + place
        node = tree.children[slot]
    return slot, reduced


@inner_kernel
def _joint_deviations(left: Features, i: int, right: Features, j: int, reduced: float) -> float:
    share = right.weights[j] / (left.weights[i] + right.weights[j])
    return float(left.deviations[i] + right.deviations[j] + left.weights[i] * share * reduced)


@inner_kernel
def _radius_and_gap(
    left: Features, i: int, right: Features, j: int, reduced: float, typical_weight: float
) -> tuple[float, float]:
    """The squared radius of two features once joined, and their squared distance: what a `MergeRule` limits."""
    radius = _joint_deviations(left, i, right, j, reduced) / (left.weights[i] + right.weights[j])
    return radius, reduced * max(1.0, min(left.weights[i], right.weights[j]) / typical_weight)


@inner_kernel
def _absorb(tree: CFTree, slot: int, new: Features, row: int) -> None:
    """Add a feature to one slot, which may be unused."""
    slots = tree.slots
    total = slots.weights[slot] + new.weights[row]
    share, reduced = new.weights[row] / total, quick_square(new.means, row, slots.means, slot)
    mean, other = slots.means[slot], new.means[row]
    for feature in range(len(mean)):
        mean[feature] += share * (other[feature] - mean[feature])
    if len(tree.panels):
        put_in_panel(tree.panels, slot, slots.means, slot)
    slots.deviations[slot] = _joint_deviations(slots, slot, new, row, reduced)
    slots.weights[slot] = total


@inner_kernel
def _absorb_upwards(tree: CFTree, slot: int, new: Features, row: int) -> None:
    while slot != NONE:
        _absorb(tree, slot, new, row)
        slot = tree.parents[slot // tree.room]


@kernel(_nrt=False)
def absorb_all(tree: CFTree, slots: Ints, new: Features) -> None:
    for row in range(len(slots)):
        _absorb_upwards(tree, slots[row], new, row)


@kernel(_nrt=False)
def _insert(start: int, stop: int, tree: CFTree, new: Features, rule: MergeRule, most: int) -> int:
    for row in range(start, stop):
        if tree.counts[_ENTRIES] > most or tree.counts[_NODES] + tree.counts[HEIGHT] >= len(tree.sizes):
            return row
        slot, reduced = _find_entry(tree, new.means, row)
        node = slot // tree.room
        radius, gap = _radius_and_gap(tree.slots, slot, new, row, reduced, rule.typical_weight)
        if tree.sizes[node] == 0 or radius > rule.limit or gap > rule.reach:
            slot = _next_slot(tree, node)
            tree.counts[_ENTRIES] += 1
        _absorb_upwards(tree, slot, new, row)
        most_slots = tree.leaf_size
        while tree.sizes[node] > most_slots:
            node, most_slots = _split(tree, node), tree.branching
    return stop


@inner_kernel
def _next_slot(tree: CFTree, node: int) -> int:
    tree.sizes[node] += 1
    return int(node * tree.room + tree.sizes[node] - 1)


@kernel(_nrt=False)
def _split(tree: CFTree, node: int) -> int:
    """Share a node's slots with a new node, around two that are far apart. Returns the parent of both."""
    first, means = node * tree.room, tree.slots.means
    size, sibling = tree.sizes[node], tree.counts[_NODES]
    tree.counts[_NODES] += 1
    staying, leaving = first, first
    for _ in range(2):
        staying, farthest = leaving, -1.0
        for slot in range(first, first + size):
            reduced = quick_square(means, staying, means, slot)
            if reduced > farthest and slot != staying:
                leaving, farthest = slot, reduced
    # The seed that leaves goes first, so the other slots can be compared with it where it is.
    seed = _next_slot(tree, sibling)
    _move(tree, leaving, seed)
    tree.sizes[node] = 0
    for slot in range(first, first + size):
        if slot != leaving:
            to_seed = quick_square(means, slot, means, seed)
            leaves = to_seed < quick_square(means, slot, means, staying)
            target = _next_slot(tree, sibling if leaves else node)
            if target != slot:
                _move(tree, slot, target)
            staying = target if slot == staying else staying
    if tree.parents[node] == NONE:
        tree.counts[ROOT] = tree.counts[_NODES]
        tree.counts[_NODES] += 1
        tree.counts[HEIGHT] += 1
        tree.parents[node] = _next_slot(tree, tree.counts[ROOT])
    parent: int = tree.parents[node] // tree.room
    tree.parents[sibling] = _next_slot(tree, parent)
    for child in (node, sibling):
        above = tree.parents[child]
        _clear(tree, above)
        tree.children[above] = child
        for slot in range(child * tree.room, child * tree.room + tree.sizes[child]):
            _absorb(tree, above, tree.slots, slot)
    return parent


@inner_kernel
def _move(tree: CFTree, source: int, target: int) -> None:
    _absorb(tree, target, tree.slots, source)
    child = tree.children[target] = tree.children[source]
    if child != NONE:
        tree.parents[child] = target
    _clear(tree, source)


@inner_kernel
def _clear(tree: CFTree, slot: int) -> None:
    tree.slots.weights[slot], tree.slots.deviations[slot], tree.children[slot] = 0.0, 0.0, NONE
    for feature in range(tree.panels.shape[1]):
        tree.slots.means[slot, feature] = 0.0
        if len(tree.panels):
            tree.panels[slot // WIDTH, feature, slot % WIDTH] = np.inf


@kernel(_nrt=False)
def joining_limits(tree: CFTree, entries: Ints, typical_weight: float, limits: Floats) -> None:
    """For each entry, the least limit at which it could join another in its leaf, if reach is 4 × limit."""
    slots = tree.slots
    for place in range(len(entries)):
        slot = entries[place]
        node = slot // tree.room
        limits[place] = np.inf
        for other in range(node * tree.room, node * tree.room + tree.sizes[node]):
            if other != slot:
                reduced = quick_square(slots.means, slot, slots.means, other)
                radius, gap = _radius_and_gap(slots, slot, slots, other, reduced, typical_weight)
                limits[place] = min(limits[place], max(radius, gap / 4))
