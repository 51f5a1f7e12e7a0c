"""What a fitted mixture says of rows."""

from typing import NamedTuple

import numpy as np

from dbclust import runtime
from dbclust.algorithms.mixture.components import Mixtures
from dbclust.algorithms.mixture.em import rows_per_chunk
from dbclust.algorithms.mixture.expectation import write_labels
from dbclust.algorithms.mixture.tiles import Tile
from dbclust.algorithms.primitives.points import Clustering, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import sizes_of


class Posterior(NamedTuple):
    """For each row: its likeliest component, that one's probability, and on request the rest.

    log_densities: of the mixture, at what is present of the row.
    probabilities: (rows, listed), and NaN past the components of the row's own group.
    """

    labels: Labels
    probability: Floats
    log_densities: Floats
    probabilities: Floats

    def columns(self) -> dict[str, Floats]:
        listed = {"probabilities": self.probabilities} if self.probabilities.shape[1] else {}
        return {"probability": self.probability, **listed}


def posterior(points: Points, mixtures: Mixtures, densities: bool = False, listed: int = 0) -> Posterior:
    """Each group's rows under its own mixture."""
    count, k = len(points.values), int(sizes_of(mixtures.bounds).max())
    labels, results = np.empty(count, np.int32), np.empty((1 + densities, count))
    every = np.full((count, listed), np.nan)

    def label(start: int, stop: int) -> None:
        tile = Tile.of(mixtures.layout, k)
        write_labels(start, stop, points.values, points.bounds, mixtures, labels, results, every, tile)

    runtime.run_chunks(label, count, chunk=rows_per_chunk(mixtures), name="labelling")
    return Posterior(labels, results[0], results[1:].ravel(), every)


def label_rows(points: Points, mixtures: Mixtures, listed: int = 0) -> Clustering:
    found = posterior(points, mixtures, listed=listed)
    return Clustering(found.labels, found.columns())
