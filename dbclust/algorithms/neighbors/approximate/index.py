"""One group's approximate neighbours. An inverted file proposes them, and each is then measured in float64."""

import math

import numpy as np

from dbclust import runtime
from dbclust.algorithms.distances.metrics import reduced_distance
from dbclust.algorithms.neighbors.approximate.inverted_file import InvertedFile
from dbclust.algorithms.neighbors.approximate.quantised import central_frame, quantise
from dbclust.algorithms.neighbors.interface import Neighbors
from dbclust.algorithms.primitives.jit import kernel, plain_int
from dbclust.algorithms.primitives.points import Floats, Ints, Labels, Points

_TRIED = 64  # points that show whether the digits are fine enough
_TRIED_NEIGHBORS = 15
_LEAST_SEPARATION = 400  # of squared distances, over their rounding


class ApproximateIndex:
    def __init__(self, points: Points) -> None:
        self._points = points
        origin, self._unit = central_frame(points.values)
        self._file = InvertedFile(quantise(points.values, origin, self._unit))

    def resolves_neighbors(self) -> bool:
        """Not where clumps are thousands of times smaller than the table, as when one column dwarfs the others."""
        quantised = self._file.points
        tried = quantised.take(np.linspace(0, len(quantised.scales) - 1, _TRIED).astype(np.int64))
        radii = self._file.nearest(tried, _TRIED_NEIGHBORS).squares[:, -1]
        return bool(np.mean(radii > _LEAST_SEPARATION * tried.rounding()) >= 0.75)

    def nearest_foreign(self, asking: Ints, sides: Labels, k: int, limit: float = math.inf) -> Neighbors:
        """For each row of `asking`, its nearest rows on another side, up to the reduced distance `limit`.

        A row whose side is negative is never found.
        """
        reach = min(math.sqrt(limit) / self._unit, 1e18)
        limits = np.square(reach + 4 * np.sqrt(self._file.points.rounding()))
        proposed = self._file.nearest_foreign(asking, sides, k, limits).rows
        found = Neighbors(np.full((len(asking), k), -1), np.full((len(asking), k), np.inf))
        arguments = (self._points.metric, self._points.values, asking, proposed, float(limit), found)
        runtime.run_chunks(_measure, len(asking), *arguments, chunk=1 + (1 << 15) // k, name="measuring")
        return found


@kernel(_nrt=False)
def _measure(
    start: int, stop: int, metric: int, values: Floats, asking: Ints, proposed: Labels, limit: float, found: Neighbors
) -> None:  # fmt: skip
    positions, reduced = found
    for place in range(start, stop):
        row, kept = asking[place], 0
        for other in proposed[row]:
            if other < 0:
                break
            distance = reduced_distance(metric, values, row, values, plain_int(other))
            if distance <= limit:
                rank, kept = kept, kept + 1
                while rank and (distance, other) < (reduced[place, rank - 1], positions[place, rank - 1]):
                    positions[place, rank], reduced[place, rank] = (
                        positions[place, rank - 1],
                        reduced[place, rank - 1],
                    )
                    rank -= 1
                positions[place, rank], reduced[place, rank] = other, distance
