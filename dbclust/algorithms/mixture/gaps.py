"""Missing numbers, integrated out (Ghahramani and Jordan, 1994).

With precision matrix P, the missing deviations M given the others O are normal, with covariance inverse(P[M, M])
and mean -inverse(P[M, M]) P[M, O] deviations[O]. The density of what is present is that of the row completed
by this mean, divided by the peak of that normal.
"""

import math

import numpy as np

from dbclust.algorithms.mixture.components import MEANS, pairs_of
from dbclust.algorithms.mixture.tiles import GAPS, KEPT, MISSING, Tile
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats

_LOG_TWO_PI = math.log(2 * math.pi)


@kernel(_nrt=False)
def complete_rows(
    component: Floats, correlated: bool, count: int, tile: Tile, chances: Floats, shifts: Floats, sums: Floats
) -> None:
    """Fill the gaps in the deviations of the first `count` KEPT rows.

    For the E-step, `chances` are corrected to the densities of what is present. If there are none, the
    component's moments `sums` get the covariance of what was filled in, rounded by `shifts`.
    """
    width, deviations, missing = len(tile.numbers), tile.deviations, tile.lists[MISSING]
    precision, covariance = tile.matrices[0], tile.matrices[1]
    pulls = covariance[width]
    if correlated:
        _write_precision(component, precision)
    else:
        for number in range(width):
            pulls[number] = _LOG_TWO_PI + math.log(component[MEANS + width + number])
    known, log_volume = 0, 0.0
    for row in range(count):
        gaps = tile.lists[GAPS, tile.lists[KEPT, row]]
        if gaps == 0:
            continue
        found, is_new = 0, gaps != known
        for number in range(width):
            if math.isnan(deviations[number, row]):
                is_new |= missing[found] != number
                missing[found], deviations[number, row] = number, 0.0
                found += 1
        if is_new:  # rows with the same gaps often follow one another
            known, log_volume = found, 0.0
            for gap in range(found):
                if correlated:
                    for other in range(found):
                        covariance[gap, other] = precision[missing[gap], missing[other]]
                else:
                    covariance[gap, gap] = component[MEANS + width + missing[gap]]
                    log_volume += pulls[missing[gap]]
            if correlated:
                log_volume = found * _LOG_TWO_PI - _invert(covariance, found)
        if correlated:
            for gap in range(found):
                pull, own = 0.0, np.uint64(missing[gap])
                for other in range(width):
                    pull -= precision[own, other] * deviations[other, row]
                pulls[gap] = pull
            for gap in range(found):
                mean = 0.0
                for other in range(found):
                    mean += covariance[gap, other] * pulls[other]
                deviations[missing[gap], row] = mean
        if len(chances):
            chances[row] += log_volume / 2
            continue
        for gap in range(found):
            for other in range(0 if correlated else gap, gap + 1):
                place = (MEANS + width if other == gap else pairs_of(width, missing[gap])) + missing[other]
                sums[place] += deviations[width, row] * covariance[gap, other] + shifts[place] - shifts[place]


@inner_kernel
def _write_precision(component: Floats, precision: Floats) -> None:
    width = precision.shape[1]
    for number in range(width):
        pairs, inverse = pairs_of(width, number), 1 / component[MEANS + width + number]
        for one in range(number):
            scaled = precision[number, one] = precision[one, number] = component[pairs + one] * inverse
            for other in range(number):
                precision[one, other] += scaled * component[pairs + other]
        precision[number, number] = inverse


@inner_kernel
def _invert(matrix: Floats, size: int) -> float:
    """The leading block of a positive definite matrix, in place, by Gauss-Jordan. Returns its log determinant."""
    log_determinant = 0.0
    for step in range(size):
        pivot = max(matrix[step, step], 1e-300)
        log_determinant += math.log(pivot)
        matrix[step, step], inverse = 1.0, 1 / pivot
        for column in range(size):
            matrix[step, column] *= inverse
        for row in range(size):
            if row != step:
                factor, matrix[row, step] = matrix[row, step], 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[step, column]
    return log_determinant
