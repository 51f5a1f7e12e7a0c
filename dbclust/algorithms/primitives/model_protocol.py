"""What a method provides so that it can be stored and can predict. `dbclust.models` does all the rest."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import Centers
from dbclust.runtime.passes import Passes

SKIPPED = -1
# In a refit, what a row far outside its old cluster counts toward keeping that number. A model may place every row
# somewhere, and a new cluster must not take the number of the nearest old one, which is still there.
FAR_ROWS_SAY = 2.0**-5


class ByGroup(NamedTuple):
    """An array of numbers, of which group g has `values[bounds[g]:bounds[g + 1]]`. It may have none."""

    values: NDArray[Any]
    bounds: Ints

    @classmethod
    def one_each(cls, values: NDArray[Any]) -> "ByGroup":
        return cls(values, np.arange(len(values) + 1))


# All that a method needs to predict. The names are stored, so they must never change.
State = Mapping[str, ByGroup]


class ModelClusters(NamedTuple):
    """The rows that the model shows. Group g's are `bounds[g]:bounds[g + 1]`, at least one, in any order.

    centers: as points; or, if `are_rows`, in the user's units.
    """

    bounds: Ints
    numbers: Labels
    sizes: Floats
    centers: Floats
    are_rows: bool = False


class FittedModel(NamedTuple):
    """labels: those of the fit's own rows, where its `held_out` needs them."""

    state: State
    clusters: ModelClusters
    labels: Labels | None = None


class KeptCenters(NamedTuple):
    """What a refit gets as `init`: an earlier model's centres and their clusters. A new group has none.

    first_free: for each group, the number that its next new cluster takes. A state's own centres come without.
    """

    centers: Centers
    numbers: Labels
    first_free: Ints = np.empty(0, np.int64)


class NewRows(NamedTuple):
    """Rows to label, as points, in any order of their groups. One whose group is SKIPPED may hold anything."""

    values: Floats
    groups: Ints
    auxiliaries: Mapping[str, Floats]

    def by_group(self) -> tuple[Ints, Ints, Ints]:
        """The rows that are not skipped, group by group; their bounds; and the groups that they are in."""
        rows = np.argsort(self.groups, kind="stable")[np.count_nonzero(self.groups == SKIPPED) :]
        bounds = np.append(np.flatnonzero(np.diff(self.groups[rows], prepend=SKIPPED)), len(rows))
        return rows, bounds, self.groups[rows[bounds[:-1]]]


# Gives final cluster numbers and the model's declared columns, for every row. Several threads call it at once.
Predict = Callable[[NewRows], Clustering]


class ModelProtocol(NamedTuple):
    """fit: `fit(block, **options)`, on all groups at once. The numbers are those that the method itself gives.
    predictor: `predictor(state, metric, width, options)`. Kernels check no index and anyone can write a model, so it
        raises ValueError for a state that no fit gives. Under the option `outlier_score` it adds that column, or
        else gives every row a `distance`, which then serves.
    fit_in_passes: `fit_in_passes(group, **options)`, for a group over the memory budget.
    centers: from a state to the centres that a refit can start from, and their clusters.
    held_out: `held_out(fitted, block, options)` gives the fit's own rows the labels and the `distance` or
        `outlier_score` that they would get if they were new. By default they are predicted, as by their centres.
    takes_labels: the method is run first, and `fit` gets its final `labels` too.
    """

    fit: Callable[..., FittedModel]
    predictor: Callable[[State, int, int, Mapping[str, Any]], Predict]
    fit_in_passes: Callable[..., Passes[FittedModel]] | None = None
    centers: Callable[[State], KeptCenters] | None = None
    held_out: Callable[[FittedModel, Block, Mapping[str, Any]], Clustering] | None = None
    takes_labels: bool = False
