"""Cutting limbs off a spanning tree (Lumbermark: Gagolewski, 2026).

Edges are tried from the highest down, and one is cut if both of the parts that it leaves are heavy enough.
"""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.merge_tree import Edges
from dbclust.algorithms.primitives.points import Flags, Floats, Ints, Labels


class RootedForest(NamedTuple):
    """Nodes are in preorder: node v's subtree is `v:ends[v]`. Group g's root is node `bounds[g]`."""

    bounds: Ints
    parents: Ints  # -1 for a root
    ends: Ints
    heights: Floats  # of the edge to the parent
    nodes: Ints  # of each point


def root_forest(edges: Edges, bounds: Ints) -> RootedForest:
    """`edges` span each group of points."""
    count = int(bounds[-1])
    parents, ends, nodes = (np.empty(count, np.int64) for _ in range(3))
    forest = RootedForest(bounds, parents, ends, np.zeros(count), nodes)
    _root(edges, np.zeros((count, 4), np.int32), np.empty(count, np.int64), forest)
    return forest


_DEGREE, _NEIGHBOR, _EDGE, _BELOW = range(4)


@kernel(_nrt=False)
def _root(edges: Edges, points: Labels, order: Ints, forest: RootedForest) -> None:
    """Peel leaves off. A point holds the XOR of its neighbours and of its edges, so a leaf holds its last."""
    for edge in range(len(edges.first)):
        one, other = edges.first[edge], edges.second[edge]
        for point, neighbor in ((one, other), (other, one)):
            points[point, _DEGREE] += 1
            points[point, _NEIGHBOR] ^= neighbor
            points[point, _EDGE] ^= edge
    for group in range(len(forest.bounds) - 1):
        root, stop, peeled = forest.bounds[group], forest.bounds[group + 1], 0
        for first in range(root + 1, stop):
            point = first
            while point != root and points[point, _DEGREE] == 1:
                parent = np.int64(points[point, _NEIGHBOR])
                points[point, _DEGREE] = 0
                points[parent, _DEGREE] -= 1
                points[parent, _NEIGHBOR] ^= point
                points[parent, _EDGE] ^= points[point, _EDGE]
                forest.nodes[point] = points[parent, _BELOW] + 1  # for now, counted from its parent
                points[parent, _BELOW] += points[point, _BELOW] + 1
                order[peeled], point = point, parent
                peeled += 1
        forest.nodes[root], forest.parents[root], forest.ends[root] = root, -1, stop
        for place in range(peeled - 1, -1, -1):
            point = order[place]
            parent = forest.nodes[points[point, _NEIGHBOR]]
            node = forest.nodes[point] + parent
            forest.nodes[point], forest.parents[node] = node, parent
            forest.ends[node] = node + points[point, _BELOW] + 1
            forest.heights[node] = edges.heights[points[point, _EDGE]]


@kernel(_nrt=False)
def cut_limbs(
    forest: RootedForest, tried: Ints, tried_bounds: Ints, below: Floats, min_sizes: Floats, wanted: Ints,
    tops: Labels,
) -> None:  # fmt: skip
    """Cut above the nodes `tried`, in their order, and take each cut off its group's `wanted`.

    By node, `tops` is the top node of its part, and `below` the weight of its subtree within that part.
    """
    for group in range(len(wanted)):
        for place in range(tried_bounds[group], tried_bounds[group + 1]):
            if wanted[group] == 0:
                break
            node = tried[place]
            top, limb = tops[node], below[node]
            if node == top or min(limb, below[top] - limb) < min_sizes[group]:
                continue
            wanted[group] -= 1
            above = node
            while above != top:
                above = forest.parents[above]
                below[above] -= limb
            member = node
            while member < forest.ends[node]:
                if tops[member] == top:
                    tops[member] = node
                    member += 1
                else:  # a limb that was cut before
                    member = forest.ends[member]


@kernel(_nrt=False)
def mark_most_limbs(forest: RootedForest, left: Floats, min_size: float, is_cut: Flags) -> None:
    """The cuts that leave the most parts of `min_size` (Perl and Schach, 1981). `left` starts as the weights."""
    for group in range(len(forest.bounds) - 1):
        root, last_cut = forest.bounds[group], forest.bounds[group]
        for node in range(forest.bounds[group + 1] - 1, root, -1):
            if left[node] >= min_size:
                is_cut[node], last_cut = True, node
            else:
                left[forest.parents[node]] += left[node]
        if left[root] < min_size:  # the last limb hangs from the root's part, which needs it
            is_cut[last_cut] = False
