"""Clusters that rows join and leave one at a time, with the exact change in squared error.

A cluster is a centre and a *mass*. That is its weight, or on the sphere the length of its rows' sum, whose
direction is the centre. So two clusters merge by the rule by which a row joins one.
"""

import math
from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import on_sphere
from dbclust.algorithms.distances.panels import quick_square
from dbclust.algorithms.primitives.jit import inner_kernel, kernel
from dbclust.algorithms.primitives.points import Floats, Ints, Points
from dbclust.algorithms.primitives.segments import rows_per_task

_LEAST_MASS = 1e-6  # as a share of a row's weight: what is left of less is mostly rounding


class Assignment(NamedTuple):
    """squares: each row's squared distance from its centre, when it was last looked at."""

    centers: Floats
    masses: Floats
    labels: Ints
    squares: Floats


def partition_of(points: Points, labels: Ints, centers: Floats) -> Assignment:
    """A cluster without rows keeps its place in `centers`."""
    partition = Assignment(centers.copy(), np.zeros(len(centers)), labels.copy(), np.zeros(len(labels)))
    _gather(points, partition)
    return partition


def improve(points: Points, partition: Assignment, choices: Ints) -> float:
    """A pass of Hartigan's method, in which a row may move only to its `choices`. Returns the error saved."""
    gain, step = 0.0, 16 * rows_per_task(choices.shape[1] * points.values.shape[1])
    for start in range(0, len(choices), step):
        runtime.checkpoint()
        gain += _move_rows(start, min(start + step, len(choices)), points, partition, choices)
    return gain


@inner_kernel
def _joint_mass(metric: int, mass: float, weight: float, square: float) -> float:
    if on_sphere(metric):
        return math.sqrt(max((mass + weight) * (mass + weight) - mass * weight * square, 0.0))
    return mass + weight


@inner_kernel
def _added_error(metric: int, mass: float, weight: float, square: float) -> float:
    """A negative weight leaves the cluster."""
    return 2 * weight * square * (mass / (mass + weight + _joint_mass(metric, mass, weight, square)))


@inner_kernel
def _join(
    points: Points, row: int, weight: float, partition: Assignment, cluster: int, square: float
) -> None:
    mass, center, values = partition.masses[cluster], partition.centers[cluster], points.values[row]
    joint = partition.masses[cluster] = _joint_mass(points.metric, mass, weight, square)
    if joint > _LEAST_MASS * abs(weight):
        share, stretch = weight / joint, (mass + weight - joint) / joint
        for feature in range(len(center)):
            center[feature] += share * (values[feature] - center[feature]) + stretch * center[feature]


@kernel(_nrt=False)
def _gather(points: Points, partition: Assignment) -> None:
    for row in range(len(points.values)):
        cluster = partition.labels[row]
        square = (
            quick_square(points.values, row, partition.centers, cluster) if on_sphere(points.metric) else 0.0
        )
        _join(points, row, points.weights[row], partition, cluster, square)


@kernel(_nrt=False)
def _move_rows(start: int, stop: int, points: Points, partition: Assignment, choices: Ints) -> float:
    (values, weights, metric, _), (centers, masses, labels, squares), gain = points, partition, 0.0
    for row in range(start, stop):
        old, weight = labels[row], weights[row]
        own = squares[row] = quick_square(values, row, centers, old)
        if masses[old] - weight + _joint_mass(metric, masses[old], -weight, own) <= _LEAST_MASS * weight:
            continue
        new = old
        cost = saving = -_added_error(metric, masses[old], -weight, own)
        for other in choices[row]:
            if other != old:
                square = quick_square(values, row, centers, other)
                joining = _added_error(metric, masses[other], weight, square)
                if joining < cost:
                    new, cost, squares[row] = other, joining, square
        if new != old:
            gain += saving - cost
            labels[row] = new
            _join(points, row, -weight, partition, old, own)
            _join(points, row, weight, partition, new, squares[row])
    return gain


@kernel(_nrt=False)
def split_off(points: Points, partition: Assignment, rows: Ints, clusters: Ints) -> None:
    """Move each of the rows to its cluster, which is empty, unless it is alone in its own."""
    for place in range(len(rows)):
        row = rows[place]
        old, weight = partition.labels[row], points.weights[row]
        square = quick_square(points.values, row, partition.centers, old)
        if _joint_mass(points.metric, partition.masses[old], -weight, square) > _LEAST_MASS * weight:
            partition.labels[row] = clusters[place]
            _join(points, row, -weight, partition, old, square)
            _join(points, row, weight, partition, clusters[place], square)


@kernel(_nrt=False)
def price_merges(metric: int, partition: Assignment, firsts: Ints, seconds: Ints, costs: Floats) -> None:
    """The error that merging each pair of clusters would add."""
    centers, masses = partition.centers, partition.masses
    for pair in range(len(costs)):
        first, second = firsts[pair], seconds[pair]
        square = quick_square(centers, first, centers, second)
        costs[pair] = (
            _added_error(metric, masses[first], masses[second], square) if masses[second] > 0 else 0.0
        )
