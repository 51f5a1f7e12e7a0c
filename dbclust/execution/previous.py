"""The option `previous`. Its column travels with the rows, but no method sees it: clusters are matched afterwards."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.matching.numbers import HIGHEST_NUMBER, match_rows
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Ints, Labels
from dbclust.features.dataset import Dataset
from dbclust.functions.calls import Call
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show


def cluster_numbers(values: Floats, call: Call, option: str = "previous") -> Labels:
    """The values of the column that the option names, with -1 for NULL."""
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.int32)
    odd = np.flatnonzero((numbers != values) | (numbers < NOISE))
    if len(wrong := values[odd][~np.isnan(values[odd])]):
        raise DataError(
            f"{option} names {show(call[option])}, which holds {wrong.min():.15g}. A cluster's number is whole, "
            f"from 0 to {HIGHEST_NUMBER:,}, and NULL or -1 is no cluster. Name a column of labels."
        )
    numbers[odd] = NOISE
    return numbers


def without_previous(auxiliaries: Mapping[str, Floats]) -> dict[str, Floats]:
    return {option: values for option, values in auxiliaries.items() if option != "previous"}


class Highest(NamedTuple):
    """The highest old number among some rows of each group. The codes rise."""

    codes: Ints
    numbers: Ints

    @classmethod
    def of(cls, groups: Ints, old: Ints | Labels) -> "Highest":
        codes, places = np.unique(groups, return_inverse=True)
        numbers = np.full(len(codes), NOISE)
        np.maximum.at(numbers, places, old.astype(np.int64))
        return cls(codes, numbers)

    def first_free(self, call: Call, codes: Ints) -> Ints:
        """For each of those groups, the least number that a new cluster may get."""
        free = np.full(len(codes), call["next_number"] or 0)
        if len(self.codes):
            places = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
            free = np.maximum(free, np.where(self.codes[places] == codes, self.numbers[places] + 1, 0))
        return free


def merge_highest(parts: Sequence[Highest]) -> Highest:
    return Highest.of(*map(np.concatenate, zip(*parts, strict=True)))


def with_old_numbers(
    call: Call, dataset: Dataset, found: Clustering, previous: Floats, elsewhere: Highest | None = None
) -> Clustering:
    """`previous` has a value for each source row. `elsewhere` tells of the groups' rows that are not among those."""
    old, bounds = cluster_numbers(previous, call), dataset.points.bounds
    if not dataset.group_count:
        return found
    highest = [] if elsewhere is None else [elsewhere]
    if dataset.positions is not None:
        is_left_out = old != NOISE
        is_left_out[dataset.positions] = False
        groups = np.zeros(len(old), np.int64) if dataset.groups is None else dataset.groups
        highest.append(Highest.of(groups[is_left_out], old[is_left_out]))
        old = old[dataset.positions]
    codes = dataset.group_codes()
    highest.append(Highest.of(codes, np.maximum.reduceat(old, bounds[:-1])))
    first_free = np.max([own.first_free(call, codes) for own in highest], axis=0)
    return match_rows(found.labels, old, dataset.points.weights, bounds, first_free).applied(found, bounds)
