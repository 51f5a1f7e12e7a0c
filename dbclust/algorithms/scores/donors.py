"""Filling a row's gaps from the whole row that is nearest in what it has (hot-deck imputation)."""

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.jit import kernel
from dbclust.algorithms.primitives.points import Flags, Floats

_FEWEST_DONORS, _MOST_DONORS = 20, 2_000


def filled_from_donors(values: Floats, is_gap: Flags) -> Floats:
    """With too few whole rows, the values stay as they are. Of equally near donors, each row starts at another."""
    has_gap = is_gap.any(axis=1)
    donors = values[~has_gap]
    if not has_gap.any() or len(donors) < _FEWEST_DONORS:
        return values
    donors, own = np.ascontiguousarray(donors[:: 1 + len(donors) // _MOST_DONORS]), values[has_gap]
    runtime.run_chunks(_fill, len(own), own, is_gap[has_gap], donors, chunk=1 + 10**7 // donors.size)
    filled = values.copy()
    filled[has_gap] = own
    return filled


@kernel(_nrt=False)
def _fill(start: int, stop: int, values: Floats, is_gap: Flags, donors: Floats) -> None:
    for row in range(start, stop):
        first, nearest, least = row * len(donors) // len(values), 0, np.inf
        for step in range(len(donors)):
            donor, squared = (first + step) % len(donors), 0.0
            for feature in range(values.shape[1]):
                if not is_gap[row, feature]:
                    squared += (values[row, feature] - donors[donor, feature]) ** 2
            if squared < least:
                nearest, least = donor, squared
        for feature in range(values.shape[1]):
            if is_gap[row, feature]:
                values[row, feature] = donors[nearest, feature]
