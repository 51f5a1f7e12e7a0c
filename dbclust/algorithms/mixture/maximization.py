"""The M-step: from a group's moments to its components, with no variance under its floor. O(k d³)."""

import math

from dbclust.algorithms.mixture.components import (
    FULL,
    LOG_PEAK,
    MEANS,
    SHARE,
    SPHERICAL,
    TIED,
    FeatureLayout,
    pairs_of,
)
from dbclust.algorithms.mixture.floors import FLOOR, VALUES, least_variance
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats

# A group's sizes: the rows that it counts as, its distinct rows, and the rows that make a category common.
ROWS, DISTINCT, COMMON = range(3)

_LEAST_RESIDUAL = 1e-9  # of a number's own variance: less is rounding error


@kernel(_nrt=False)
def maximize(
    moments: Floats, layout: FeatureLayout, shape: int, facts: Floats, sizes: Floats, components: Floats
) -> int:
    """Move the components, each of which has some share. Returns how many free parameters they have.

    `facts` are the group's, from `describe_numbers`. The moments are used up.
    """
    k, width = len(components), len(layout.numbers)
    for index in range(k):
        _center(moments[index], width, shape, facts, components[index])
    _write_floors(moments, shape, facts, sizes[DISTINCT], components)
    last = pairs_of(width, width if shape >= TIED else 0)
    for place in range(MEANS + width, last if shape == TIED else 0):
        pooled = 0.0
        for index in range(k):
            pooled += moments[index, SHARE] * moments[index, place]
        moments[0, place] = pooled
    for index in range(k):
        component = components[index]
        if shape == TIED and index:
            for place in range(MEANS + width, last):
                component[place] = components[0, place]
        else:
            _factorize(moments[index], width, shape, facts, component)
        component[LOG_PEAK] = math.log(component[SHARE])
        for number in range(width):
            component[LOG_PEAK] -= math.log(2 * math.pi * component[MEANS + width + number]) / 2
    parameters = k - 1 + _count_normal_parameters(k, shape, facts)
    for text in range(len(layout.texts)):
        parameters += _estimate_categories(
            moments, layout.starts[text], layout.starts[text + 1], sizes, components
        )
    return parameters


@inner_kernel
def _center(sums: Floats, width: int, shape: int, facts: Floats, component: Floats) -> None:
    """Move the mean, and turn the sums into covariances about it."""
    share = component[SHARE] = sums[SHARE]
    for number in range(width):
        step = sums[MEANS + number] = sums[MEANS + number] / share
        component[MEANS + number] += step
        is_free, pairs = facts[number, VALUES] > 2, pairs_of(width, number)
        variance = max(sums[MEANS + width + number] / share - step * step, 0.0)
        sums[MEANS + width + number] = variance if is_free else 0.0
        for other in range(number if shape >= TIED else 0):
            covariance = sums[pairs + other] / share - step * sums[MEANS + other]
            sums[pairs + other] = covariance if is_free and facts[other, VALUES] > 2 else 0.0


@inner_kernel
def _write_floors(moments: Floats, shape: int, facts: Floats, distinct: float, components: Floats) -> None:
    """Put each variance's floor in its place in the component.

    A few rows can lie on a point, line or plane by chance. So a component of n rows is also no narrower than
    1/n of a typical one, which is how closely such rows lie. That floor is gone at four rows a dimension.
    """
    k, width = len(components), len(facts)
    enough, fewest = 4.0 * (width + 1 if shape >= TIED else 2), distinct
    for index in range(0 if shape == TIED else k):
        fewest = min(fewest, moments[index, SHARE] * distinct)
    for number in range(width):
        place, least, log_typical = MEANS + width + number, facts[number, FLOOR] ** 2, 0.0
        for index in range(k if fewest < enough else 0):
            log_typical += moments[index, SHARE] * math.log(max(moments[index, place], least))
        for index in range(k):
            rows, floor = distinct, least
            if shape != TIED:
                rows = max(moments[index, SHARE] * distinct, 1.0)
                floor = least_variance(facts[number], components[index, MEANS + number])
            if rows < enough:
                floor = max(floor, math.exp(log_typical) * (1 - rows / enough) / (rows * rows))
            components[index, place] = floor if facts[number, VALUES] > 2 else least


@inner_kernel
def _factorize(covariances: Floats, width: int, shape: int, facts: Floats, component: Floats) -> None:
    """Regress each number on those before it, and raise what variance is left to its floor.

    This is a modified Cholesky factorization: it adds to the diagonal alone, and only where it must.
    """
    variances = component[MEANS + width : MEANS + 2 * width]
    for number in range(width):
        pairs, left = pairs_of(width, number), covariances[MEANS + width + number]
        least = max(variances[number], _LEAST_RESIDUAL * left)
        for other in range(number if shape >= TIED else 0):
            earlier, shared = pairs_of(width, other), covariances[pairs + other]
            for third in range(other):
                shared += component[earlier + third] * covariances[pairs + third]
            slope = shared / variances[other]
            left -= slope * shared
            component[pairs + other] = -slope
            for third in range(other):
                component[pairs + third] -= slope * component[earlier + third]
        variances[number] = max(left, least)
    if shape == SPHERICAL:
        total, free = 0.0, 0
        for number in range(width):
            total += variances[number] if facts[number, VALUES] > 2 else 0.0
            free += facts[number, VALUES] > 2
        for number in range(width):
            if facts[number, VALUES] > 2:
                variances[number] = max(total / free, facts[number, FLOOR] ** 2)


@inner_kernel
def _count_normal_parameters(k: int, shape: int, facts: Floats) -> int:
    varying = free = 0
    for number in range(len(facts)):
        varying += facts[number, VALUES] > 1
        free += facts[number, VALUES] > 2
    if shape >= TIED:
        return k * varying + (k if shape == FULL else 1) * free * (free + 1) // 2
    return k * (varying + (min(free, 1) if shape == SPHERICAL else free))


@inner_kernel
def _estimate_categories(moments: Floats, first: int, last: int, sizes: Floats, components: Floats) -> int:
    """One text's log probabilities. Returns how many free parameters they have.

    Each component gets one more row, spread as the group's rows are, so that nothing is impossible. Categories
    that are not COMMON have one probability between them, which they divide as in the whole group. One that the
    group lacks tells nothing, like a gap, and only such a one has exactly 0.
    """
    k, one_row = len(components), 1 / sizes[ROWS]
    least = (sizes[COMMON] - 1e-6) * one_row
    overall = components[k - 1]  # until its own turn, the last component's places hold the group's shares
    present, rare, common = 0.0, 0.0, 0
    for place in range(first, last):
        share = 0.0
        for index in range(k):
            share += moments[index, place]
        overall[place] = share
        present += share
        rare += share if share < least else 0.0
        common += share >= least
    for index in range(k):
        own_present, own_rare = one_row, 0.0
        for place in range(first, last):
            own_present += moments[index, place]
            own_rare += moments[index, place] if overall[place] < least else 0.0
        for place in range(first, last):
            share = overall[place]
            own = moments[index, place] if share >= least else own_rare * share / rare
            chance = (own + one_row * share / present) / own_present
            components[index, place] = min(math.log(chance), -1e-300) if share else 0.0
    return k * max(common + (rare > 0) - 1, 0)


@inner_kernel
def spike_credit(components: Floats, shape: int, facts: Floats) -> float:
    """The log density that a row gains, on average, from components that are narrower than a pile's floor.

    Only tied ones can be: to widen one would widen all. Uncorrected, BIC would add components to narrow them.
    """
    width, credit = len(facts), 0.0
    for index in range(len(components) if shape == TIED else 0):
        for number in range(width):
            floor = least_variance(facts[number], components[index, MEANS + number])
            variance = components[index, MEANS + width + number]
            if variance < floor:
                credit += components[index, SHARE] * math.log(floor / variance) / 2
    return credit
