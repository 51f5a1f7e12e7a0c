"""The way between the user's units and the space in which distances are measured."""

from dataclasses import dataclass

import numpy as np

from dbclust.algorithms.distances import sphere
from dbclust.algorithms.primitives.points import Floats, Ints


@dataclass(frozen=True)
class Space:
    """offset and divisor are (groups, features), or None without scaling."""

    metric: str
    offset: Floats | None = None
    divisor: Floats | None = None

    def scaled(self, values: Floats, bounds: Ints) -> Floats:
        """`values` holds group g in the rows `bounds[g]:bounds[g + 1]`."""
        if self.offset is None or self.divisor is None:
            return values
        if len(self.offset) == 1:
            scaled = values - self.offset
            scaled /= self.divisor
        else:
            scaled = values - self.offset.repeat(np.diff(bounds), axis=0)
            scaled /= self.divisor.repeat(np.diff(bounds), axis=0)
        return scaled

    def embed(self, values: Floats, bounds: Ints) -> Floats:
        """Under cosine, a row that has no direction becomes NaN."""
        if self.metric == "haversine":
            return sphere.from_degrees(values)
        scaled = self.scaled(values, bounds)
        return sphere.directions(scaled) if self.metric == "cosine" else scaled

    def restore(self, embedded: Floats, groups: Ints) -> Floats:
        """Points such as centres, each of the given group, in the user's units. Cosine keeps only a direction."""
        if self.metric == "haversine":
            return sphere.to_degrees(embedded)
        if self.offset is None or self.divisor is None:
            return embedded
        return self.offset[groups] + embedded * np.nan_to_num(self.divisor, posinf=0.0)[groups]
