"""Finding the entries of many rows in a fixed CF tree: level by level, with the rows at each node screened together."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.birch.cf_tree import HEIGHT, ROOT, CFTree
from dbclust.algorithms.centers.screen import BATCH, Screen, aim, screen_rows, take_centers
from dbclust.algorithms.distances.panels import quick_square
from dbclust.algorithms.primitives.jit import inner_kernel, kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels


class ReachedEntries(NamedTuple):
    """slots: the entries that rows are near. labels: for each row, its entry's place among those, or -1.

    squares: each row's squared distance from the entry that it descends to.
    """

    slots: Ints
    labels: Labels
    squares: Floats


class _RowsByNode(NamedTuple):
    """The rows at a level, node by node. Run i is at `nodes[i]`, and has `rows[bounds[i]:bounds[i + 1]]`."""

    rows: Ints
    nodes: Ints
    bounds: Ints


def find_entries(tree: CFTree, values: Floats, limit: float) -> ReachedEntries:
    """A row takes the nearest slot at each level. It is near its entry within the squared distance `limit`."""
    count, width = values.shape
    most_runs = min(count, len(tree.sizes)) + 2
    runs, below = (
        _RowsByNode(np.empty(count, np.int64), *np.empty((2, most_runs), np.int64)) for _ in range(2)
    )
    found = ReachedEntries(
        np.empty(min(count, tree.entry_count), np.int64), np.empty(count, np.int32), np.empty(count)
    )
    if not count:
        return found
    room = Screen.empty(tree.room, width), np.empty(tree.room, np.int64), np.empty(count, np.int32)
    return found._replace(slots=found.slots[: _descend(tree, values, limit, runs, below, found, *room)])


@kernel(_nrt=False)
def _descend(
    tree: CFTree,
    values: Floats,
    limit: float,
    runs: _RowsByNode,
    below: _RowsByNode,
    found: ReachedEntries,
    screen: Screen,
    tallies: Ints,
    choices: Labels,
) -> int:
    """Returns how many entries are near a row."""
    for row in range(len(values)):
        runs.rows[row] = row
    runs.nodes[0], runs.bounds[0], runs.bounds[1] = tree.counts[ROOT], 0, len(values)
    run_count = 1
    for level in range(tree.counts[HEIGHT]):
        made = plain_int(0)
        for run in range(run_count):
            start, stop, node = runs.bounds[run], runs.bounds[run + 1], runs.nodes[run]
            first, rows = node * tree.room, runs.rows[start:stop]
            means = tree.slots.means[first : first + tree.sizes[node]]
            aim(screen, means, plain_int(0), len(means), means)
            take_centers(screen, means)
            for done in range(0, len(rows), BATCH):
                batch, chosen = rows[done : done + BATCH], choices[done:]
                for place in range(len(batch)):
                    screen.listed[place] = batch[place]
                screen_rows(screen, values, means, len(batch))
                for place in range(len(batch)):
                    chosen[place] = screen.labels[place]
            if level < tree.counts[HEIGHT] - 1:
                made = _pass_down(
                    rows, choices, tree.children[first : first + len(means)], tallies, start, below, made
                )
            else:
                made = _arrive(values, rows, choices, means, first, limit, tallies, found, made)
        runs, below, run_count = below, runs, made
    return run_count


@inner_kernel
def _pass_down(
    rows: Ints, choices: Labels, children: Ints, tallies: Ints, start: int, below: _RowsByNode, made: int
) -> int:
    """Sort a node's rows into runs for its children, from `start` on. Returns the count of runs so far."""
    for slot in range(len(children)):
        tallies[slot] = 0
    for place in range(len(rows)):
        tallies[np.uint64(choices[place])] += 1
    for slot in range(len(children)):
        size, tallies[slot] = tallies[slot], start
        below.nodes[made], below.bounds[made], below.bounds[made + 1] = children[slot], start, start + size
        start += size
        made += size > 0
    for place in range(len(rows)):
        choice = np.uint64(choices[place])
        below.rows[np.uint64(tallies[choice])] = rows[place]
        tallies[choice] += 1
    return made


@inner_kernel
def _arrive(
    values: Floats,
    rows: Ints,
    choices: Labels,
    means: Floats,
    first: int,
    limit: float,
    places: Ints,
    found: ReachedEntries,
    made: int,
) -> int:
    """Note a leaf's rows, whose slots begin at `first`. Returns the count of entries so far."""
    for entry in range(len(means)):
        places[entry] = -1
    for place in range(len(rows)):
        row, slot = np.uint64(rows[place]), np.uint64(choices[place])
        square = found.squares[row] = quick_square(values, plain_int(row), means, plain_int(slot))
        if places[slot] < 0 and square <= limit:
            found.slots[made], places[slot] = first + plain_int(slot), made
            made += 1
        found.labels[row] = places[slot] if square <= limit else -1
    return made
