"""The E-step: each component's responsibility for each row, and the moments that the M-step needs.

A row costs O(k d²) with correlations and O(k d) without. Its results depend on no other row.
"""

import math

import numpy as np

from dbclust.algorithms.mixture.components import (
    LOG_LIKELIHOOD,
    LOG_PEAK,
    MAGNITUDE,
    MEANS,
    SHARE,
    TIED,
    WON,
    FeatureLayout,
    Mixtures,
    pairs_of,
)
from dbclust.algorithms.mixture.gaps import complete_rows
from dbclust.algorithms.mixture.lane_functions import exponential, multiply_add
from dbclust.algorithms.mixture.tiles import CHANCE, KEPT, LABEL, PEAK, TILE_ROWS, TOTAL, Tile, read_rows
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Labels
from dbclust.algorithms.primitives.simd.lane_math import quotient, sum_of
from dbclust.algorithms.primitives.simd.lanes import WIDTH, Lanes, choose, load, spread, store

# A row with less responsibility adds nothing to a component's moments. Most rows are such for most components.
_NEGLIGIBLE = 1e-9
FARTHEST = 1e300


@kernel(_nrt=False)
def _weigh_rows(
    values: Floats,
    start: int,
    count: int,
    layout: FeatureLayout,
    components: Floats,
    correlated: bool,
    tile: Tile,
) -> bool:
    """Fill the tile's chances and results. Returns whether any number is missing."""
    has_gaps = read_rows(values, start, count, layout, tile)
    for row in range(count if has_gaps else 0):
        tile.lists[KEPT, row] = row
    for index in range(len(components)):
        component, chances = components[index], tile.chances[index]
        for row in range(0, count, WIDTH):
            store(chances, row, spread(component[LOG_PEAK]))
        for number in range(len(layout.numbers)):
            mean = spread(component[MEANS + number])
            for row in range(0, count, WIDTH):
                store(tile.deviations, (number, row), load(tile.numbers, (number, row)) - mean)
        if has_gaps:
            complete_rows(component, correlated, count, tile, chances, component, component)
        _subtract_distances(component, correlated, count, tile.deviations, chances)
        for text in range(len(layout.texts)):
            for row in range(count):
                if tile.places[text, row] >= 0:
                    chances[row] += component[np.uint64(tile.places[text, row])]
    _normalize(len(components), count, tile.chances, tile.results)
    return has_gaps


@inner_kernel
def _subtract_distances(
    component: Floats, correlated: bool, count: int, deviations: Floats, chances: Floats
) -> None:
    """Half the squared Mahalanobis distance, for 32 rows at a time so that no sum waits for the one before."""
    width = len(deviations) - 2
    for number in range(width):
        pairs, factor = pairs_of(width, number), spread(-0.5 / component[MEANS + width + number])
        for row in range(0, count, 4 * WIDTH):
            a, b = load(deviations, (number, row)), load(deviations, (number, row + WIDTH))
            c, d = load(deviations, (number, row + 2 * WIDTH)), load(deviations, (number, row + 3 * WIDTH))
            for other in range(number if correlated else 0):
                slope = spread(component[np.uint64(pairs + other)])
                a = multiply_add(slope, load(deviations, (other, row)), a)
                b = multiply_add(slope, load(deviations, (other, row + WIDTH)), b)
                c = multiply_add(slope, load(deviations, (other, row + 2 * WIDTH)), c)
                d = multiply_add(slope, load(deviations, (other, row + 3 * WIDTH)), d)
            _add_square(chances, row, a, factor)
            _add_square(chances, row + WIDTH, b, factor)
            _add_square(chances, row + 2 * WIDTH, c, factor)
            _add_square(chances, row + 3 * WIDTH, d, factor)


@inner_kernel
def _add_square(chances: Floats, row: int, residuals: Lanes, factor: Lanes) -> None:
    store(chances, row, multiply_add(residuals * factor, residuals, load(chances, row)))


@inner_kernel
def _normalize(k: int, count: int, chances: Floats, results: Floats) -> None:
    """From log densities to responsibilities. The largest is taken out first, so that none overflows."""
    farthest = spread(-FARTHEST)
    for row in range(0, count, WIDTH):
        peak, label, total = farthest, spread(0.0), spread(0.0)
        for index in range(k):
            own = load(chances, (index, row))
            peak, label = max(own, peak), choose(peak < own, spread(float(index)), label)
        for index in range(k):
            own = exponential(max(load(chances, (index, row)), farthest) - peak)
            store(chances, (index, row), own)
            total = total + own
        chance = quotient(spread(1.0), total)
        for index in range(k):
            store(chances, (index, row), load(chances, (index, row)) * chance)
        store(results, (LABEL, row), label)
        store(results, (CHANCE, row), chance)
        store(results, (PEAK, row), peak)
        store(results, (TOTAL, row), total)


@kernel(_nrt=False)
def add_moments(
    values: Floats,
    shares: Floats,
    given: Labels,
    layout: FeatureLayout,
    components: Floats,
    correlated: bool,
    shifts: Floats,
    moments: Floats,
    tile: Tile,
) -> None:
    """Add rows that have these `shares` of their group's weight. `given` labels, if any, replace the E-step.

    Adding and taking away its place's shift rounds each term to a grid on which sums are exact. See `rounds`.
    """
    for start in range(0, len(values), TILE_ROWS):
        count = min(TILE_ROWS, len(values) - start)
        own_shares = shares[start : start + count]
        if len(given):
            has_gaps = read_rows(values, start, count, layout, tile)
            for index in range(len(components)):
                for row in range(count):
                    tile.chances[index, row] = given[start + row] == index
        else:
            has_gaps = _weigh_rows(values, start, count, layout, components, correlated, tile)
            for row in range(count):
                label, share = np.uint64(tile.results[LABEL, row]), own_shares[row]
                term = share * (tile.results[PEAK, row] + math.log(tile.results[TOTAL, row]))
                term = term + shifts[label, MAGNITUDE] - shifts[label, MAGNITUDE]
                moments[label, WON] += share + shifts[label, WON] - shifts[label, WON]
                moments[label, LOG_LIKELIHOOD] += term
                moments[label, MAGNITUDE] += abs(term)
        for index in range(len(components)):
            component, own_shifts, sums = components[index], shifts[index], moments[index]
            kept = _keep_rows(component, tile.chances[index], own_shares, tile)
            if has_gaps:
                complete_rows(component, correlated, kept, tile, sums[:0], own_shifts, sums)
            if kept:
                _add_kept(kept, correlated, own_shifts, sums, tile)


@inner_kernel
def _keep_rows(component: Floats, chances: Floats, shares: Floats, tile: Tile) -> int:
    """Gather the deviations and weights of the rows that matter to a component. Returns their count."""
    width, rows, kept = len(tile.numbers), tile.lists[KEPT], 0
    for row in range(len(shares)):
        rows[np.uint64(kept)] = row
        kept += chances[row] > _NEGLIGIBLE
    for number in range(width):
        mean, source, target = component[MEANS + number], tile.numbers[number], tile.deviations[number]
        for place in range(kept):
            target[place] = source[np.uint64(rows[place])] - mean
        store(target, kept, spread(0.0))
    for place in range(kept):
        tile.deviations[width, place] = chances[np.uint64(rows[place])] * shares[np.uint64(rows[place])]
    store(tile.deviations, (width, kept), spread(0.0))
    return kept


@inner_kernel
def _add_kept(kept: int, correlated: bool, shifts: Floats, sums: Floats, tile: Tile) -> None:
    width, deviations = len(tile.numbers), tile.deviations
    weights, weighted = deviations[width], deviations[width + 1]
    total, shift = spread(0.0), spread(shifts[SHARE])
    for row in range(0, kept, WIDTH):
        total = total + (load(weights, row) + shift - shift)
    sums[SHARE] += sum_of(total)
    for number in range(width):
        total, shift = spread(0.0), spread(shifts[MEANS + number])
        for row in range(0, kept, WIDTH):
            term = load(weights, row) * load(deviations, (number, row))
            store(weighted, row, term)
            total = total + (term + shift - shift)
        sums[MEANS + number] += sum_of(total)
        for other in range(0 if correlated else number, number + 1):
            place = np.uint64((MEANS + width if other == number else pairs_of(width, number)) + other)
            total, shift = spread(0.0), spread(shifts[place])
            for row in range(0, kept, WIDTH):
                total = total + (
                    multiply_add(load(weighted, row), load(deviations, (other, row)), shift) - shift
                )
            sums[place] += sum_of(total)
    for text in range(len(tile.places)):
        for row in range(kept):
            category = tile.places[text, np.uint64(tile.lists[KEPT, row])]
            if category >= 0:
                sums[np.uint64(category)] += weights[row] + shifts[SHARE] - shifts[SHARE]


@kernel(_nrt=False)
def write_labels(
    start: int,
    stop: int,
    values: Floats,
    bounds: Ints,
    mixtures: Mixtures,
    labels: Labels,
    results: Floats,
    probabilities: Floats,
    tile: Tile,
) -> None:
    """`results` gets each row's highest responsibility and, if it has a second row, the log density.

    `probabilities` gets as many responsibilities as it has room for.
    """
    for group in range(len(bounds) - 1):
        last = min(stop, bounds[group + 1])
        for first in range(max(start, bounds[group]), last, TILE_ROWS):
            components = mixtures.components[mixtures.bounds[group] : mixtures.bounds[group + 1]]
            count, correlated = min(TILE_ROWS, last - first), mixtures.shapes[group] >= TIED
            _weigh_rows(values, first, count, mixtures.layout, components, correlated, tile)
            for row in range(count):
                labels[first + row] = int(tile.results[LABEL, row])
                results[0, first + row] = tile.results[CHANCE, row]
                if len(results) > 1:
                    results[1, first + row] = tile.results[PEAK, row] + math.log(tile.results[TOTAL, row])
                for index in range(min(len(components), probabilities.shape[1])):
                    probabilities[first + row, index] = tile.chances[index, row]
