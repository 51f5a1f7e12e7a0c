"""The way between the user's units and the space in which distances are measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.table import Metric
from dbclust.algorithms.primitives.columns import rows_per_chunk
from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.features.transforms.steps import Impute, Transform
from dbclust.functions.declarations import load
from dbclust.runtime.errors import DataError

Step = TypeVar("Step", bound=Transform)

# Squares of differences, times weights, added over rows and features, must stay within float64.
LARGEST_VALUE = 1e130


@dataclass(frozen=True)
class Pipeline:
    """The fitted transforms of some groups, and then the metric's projection.

    Its methods take each row's group, or `bounds` for rows that lie group by group.
    keeps_gaps: the method deals with missing values itself, so a point has NaN where its row has a gap.
    """

    metric: Metric
    steps: tuple[Transform, ...] = ()
    keeps_gaps: bool = False

    def then(self, step: Transform) -> "Pipeline":
        return replace(self, steps=(*self.steps, step))

    def step(self, kind: type[Step]) -> Step | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def of_groups(self, groups: Ints | Flags) -> "Pipeline":
        return replace(
            self, steps=tuple(type(step)(*(array[groups] for array in step)) for step in self.steps)
        )

    def groups_of(self, bounds: Ints) -> Ints | None:
        """Each row's group, where that matters."""
        return np.arange(len(bounds) - 1).repeat(np.diff(bounds)) if self.steps and len(bounds) > 2 else None

    def filled(self, values: Floats, groups: Ints | None) -> Floats:
        """Still in the user's units, but without gaps."""
        impute = self.step(Impute)
        return values if impute is None else _apply([impute], values, groups)

    def scaled(self, values: Floats, groups: Ints | None) -> Floats:
        return _apply(self.steps, values, groups) if self.steps else values

    def embed(self, values: Floats, groups: Ints | None) -> Floats:
        """A row that the metric cannot measure, as cosine cannot a zero vector, becomes NaN."""
        scaled = self.scaled(values, groups)
        if self.keeps_gaps and self.steps:
            scaled[~np.isfinite(values)] = np.nan
        points: Floats = load(self.metric.project)(scaled) if self.metric.project else scaled
        return points

    def measurable(self, points: Floats) -> Flags | None:
        """Which embedded rows can still be measured, or None for all. Scaling may leave one no direction."""
        if not self.steps or not len(points):
            return None
        if self.metric.needs_direction:
            has_direction: Flags = ~np.isnan(points[:, 0])
            return None if has_direction.all() else has_direction
        if max(-np.fmin.reduce(points, None), np.fmax.reduce(points, None)) > LARGEST_VALUE:
            raise DataError(
                "a row lies too far out to measure once scaled. Filter it out in a query as the source."
            )
        return None

    def restore(self, points: Floats, groups: Ints) -> Floats:
        """Points such as centres in the user's units. Cosine keeps only a direction."""
        values: Floats = load(self.metric.unproject)(points) if self.metric.unproject else points
        for step in reversed(self.of_groups(groups).steps):
            values = step.invert(values)
        return values


def _apply(steps: Sequence[Transform], values: Floats, groups: Ints | None) -> Floats:
    result = np.empty(values.shape)

    def transform(start: int, stop: int) -> None:
        part = np.require(values[start:stop], np.float64, ["C", "W"])
        with np.errstate(all="ignore"):  # a row to predict may hold anything
            for step in steps:
                if groups is not None:
                    step = type(step)(*(array.take(groups[start:stop], axis=0) for array in step))
                part = step.apply(part)
        result[start:stop] = part

    runtime.run_chunks(transform, len(values), chunk=rows_per_chunk(values), name="scaling")
    return result
