"""How a mixture is held: one row of floats for each component, and one of the same layout for its moments.

| places | a component | its moments, as shares of the group's weight |
|---|---|---|
| SHARE | mixing weight | the sum of responsibilities |
| 1 to 3 | LOG_PEAK: the log of its weighted density at its mean | WON, LOG_LIKELIHOOD, MAGNITUDE |
| d from MEANS | means | sums of deviations from those means |
| d more | each number's variance, given the numbers before it | sums of squared deviations |
| d(d-1)/2 more | U below its diagonal, row by row | sums of products of deviations |
| the rest | each category's log probability | the sum of responsibilities of its rows |

U has a unit diagonal and makes deviations independent: the precision matrix is Uᵀ diag(1 / variances) U.
A layout without correlations leaves it out. Stored models hold these rows, so the layout must never change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.jit import inner_kernel
from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of, sizes_of

SHAPES = ("spherical", "diagonal", "tied", "full")
SPHERICAL, DIAGONAL, TIED, FULL = range(4)

SHARE, LOG_PEAK, MEANS = 0, 1, 4
# Over the rows for which the component is the likeliest: their weight, log density, and its absolute value.
WON, LOG_LIKELIHOOD, MAGNITUDE = 1, 2, 3


class FeatureLayout(NamedTuple):
    """numbers and texts: which features are of each kind. Text t has the places `starts[t]:starts[t + 1]`."""

    numbers: Ints
    texts: Ints
    starts: Ints

    @classmethod
    def of(cls, categories: Sequence[int], correlated: bool) -> "FeatureLayout":
        """`categories` has each feature's count of values, or 0 for a number."""
        counts = np.array(categories, np.int64)
        numbers, texts = np.flatnonzero(counts == 0), np.flatnonzero(counts)
        width = len(numbers)
        first = MEANS + 2 * width + correlated * width * (width - 1) // 2
        return cls(numbers, texts, first + bounds_of(counts[texts]))

    @property
    def size(self) -> int:
        return int(self.starts[-1])


@inner_kernel
def pairs_of(width: int, number: int) -> int:
    """The place of a number's pair with number 0. Those with the other earlier numbers follow."""
    return MEANS + 2 * width + number * (number - 1) // 2


class Mixtures(NamedTuple):
    """A mixture for each group. Group g has the components `bounds[g]:bounds[g + 1]`, of `SHAPES[shapes[g]]`."""

    layout: FeatureLayout
    components: Floats
    bounds: Ints
    shapes: Ints

    @property
    def shares(self) -> Floats:
        return self.components[:, SHARE]

    @property
    def means(self) -> Floats:
        """(components, numbers)."""
        return self.components[:, MEANS : MEANS + len(self.layout.numbers)]

    def covariances(self) -> Floats:
        """(components, numbers, numbers)."""
        width = len(self.layout.numbers)
        variances = self.components[:, MEANS + width : MEANS + 2 * width]
        pairs = self.components[:, MEANS + 2 * width : self.layout.starts[0]]
        unmixing = np.tile(np.eye(width), (len(pairs), 1, 1))
        if pairs.size:
            rows, columns = np.tril_indices(width, -1)
            unmixing[:, rows, columns] = pairs
        mixing = np.linalg.inv(unmixing)
        covariances: Floats = mixing * variances[:, None] @ mixing.transpose(0, 2, 1)
        return covariances

    def of_groups(self, groups: Ints) -> tuple["Mixtures", Ints]:
        """Those groups' mixtures, and where their components are among these."""
        counts = sizes_of(self.bounds)[groups]
        bounds = bounds_of(counts)
        places = (self.bounds[groups] - bounds[:-1]).repeat(counts) + np.arange(bounds[-1])
        return Mixtures(self.layout, self.components[places], bounds, self.shapes[groups]), places

    def keeping(self, keep: Flags) -> "Mixtures":
        """Only those components, of which each group has some. Their shares add up to 1 again."""
        components, bounds = self.components[keep], bounds_of(keep)[self.bounds]
        left = np.add.reduceat(components[:, SHARE], bounds[:-1]).repeat(sizes_of(bounds))
        components[:, SHARE] /= left
        components[:, LOG_PEAK] -= np.log(left)
        return self._replace(components=components, bounds=bounds)

    def group(self, index: int) -> "Mixtures":
        """It shares its components with the whole."""
        own = self.components[self.bounds[index] : self.bounds[index + 1]]
        return Mixtures(self.layout, own, np.array([0, len(own)]), self.shapes[index : index + 1])
