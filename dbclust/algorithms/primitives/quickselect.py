"""Hoare's quickselect (1961), by weight."""

import numpy as np

from dbclust.algorithms.primitives.jit import inner_kernel
from dbclust.algorithms.primitives.points import Floats


@inner_kernel
def select(pairs: Floats, count: int, needed: float) -> tuple[float, int]:
    """Among the first `count` of (distance, weight): the least distance that gathers the weight `needed`.

    Returns it, or infinity, and how many nearer ones now come first.
    """
    low, high, one = np.uint64(0), np.uint64(count), np.uint64(1)
    while low < high:
        pivot, middle, below, equal = pairs[(low + high) >> one, 0], low, 0.0, 0.0
        for place in range(low, high):
            distance, weight = pairs[place, 0], pairs[place, 1]
            pairs[place, 0], pairs[place, 1] = pairs[middle, 0], pairs[middle, 1]
            pairs[middle, 0], pairs[middle, 1] = distance, weight
            middle += np.uint64(distance < pivot)
            below, equal = below + weight * (distance < pivot), equal + weight * (distance == pivot)
        if below >= needed:
            high = middle
        elif below + equal >= needed:
            return pivot, int(np.int64(middle))
        elif middle > low:
            low, needed = middle, needed - below
        else:  # the pivot is the least, so pass over all that equal it
            needed -= equal
            for place in range(low, high):
                if pairs[place, 0] == pivot:
                    weight = pairs[place, 1]
                    pairs[place, 0], pairs[place, 1] = pairs[low, 0], pairs[low, 1]
                    pairs[low, 0], pairs[low, 1] = pivot, weight
                    low += one
    return np.inf, count
