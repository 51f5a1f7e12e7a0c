"""`gaussian_mixture`: a mixture chosen on a sample, then EM on all rows, in memory or in passes over blocks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dbclust.algorithms.centers.passes import draw_sample
from dbclust.algorithms.centers.sampling import representatives
from dbclust.algorithms.mixture.components import TIED, FeatureLayout, Mixtures
from dbclust.algorithms.mixture.em import MixtureFit
from dbclust.algorithms.mixture.posterior import label_rows
from dbclust.algorithms.mixture.rounds import refine
from dbclust.algorithms.mixture.samples import marked_block, prepare_sample, sample_size, with_gaps_marked
from dbclust.algorithms.mixture.search import MixtureOptions, fit_sample
from dbclust.algorithms.primitives.blocks import Block, ByBlock, Group, on_points
from dbclust.algorithms.primitives.points import Clustering, Points
from dbclust.algorithms.primitives.segments import sizes_of
from dbclust.runtime.passes import Passes, over_one, through


def gaussian_mixture(points: Points, probabilities: bool = False, **options: Any) -> Clustering:
    """Takes all groups at once, with rows in any order. O(n k d²) a round, in O(n) memory."""
    return label_rows(points, fit_mixtures(points, **options).mixtures, listed_count(probabilities, options))


def in_passes(group: Group, probabilities: bool = False, **options: Any) -> Passes[ByBlock]:
    mixture = yield from fit_in_passes(group, **options)
    return ByBlock(on_points(label_rows, mixture, listed_count(probabilities, options)))


def listed_count(probabilities: bool, options: Mapping[str, Any]) -> int:
    """Every part of a table must give lists of one length, padding included."""
    return MixtureOptions(options["k"], k_max=options["k_max"]).most_components if probabilities else 0


def fit_mixtures(points: Points, categories: Sequence[int] = (), **options: Any) -> MixtureFit:
    """A mixture for each group, with its BIC. `options` are `MixtureOptions`.

    `categories` has each feature's count of values, or 0 for a number; by default all are numbers. A gap is NaN.
    The likelihood and BIC of a group with more distinct rows than `sample_size` are those of its sample.
    """
    settings = MixtureOptions(**options)
    k, layout = settings.most_components, _layout(categories, points.values.shape[1], settings)
    drawn = representatives(with_gaps_marked(points), sample_size(k), k, settings.seed)
    fit, sample = fit_sample(prepare_sample(drawn, sample_size(k), layout), settings)
    for group in np.flatnonzero(sizes_of(drawn.bounds) >= sample_size(k)).tolist():
        mixture, own = fit.mixtures.group(group), sample.of_groups(np.arange(len(fit.rows)) == group)
        rounds, rows = refine(mixture, own, settings.max_iter, settings.tol), points.group(group)
        mixture.components[:] = over_one(rows, rounds).components
    return fit


def fit_in_passes(group: Group, categories: Sequence[int] = (), **options: Any) -> Passes[Mixtures]:
    """Gives, bit for bit, the mixture of `fit_mixtures`."""
    settings = MixtureOptions(**options)
    k, layout = settings.most_components, _layout(categories, group.width, settings)
    drawn = yield from through(marked_block, draw_sample(group, sample_size(k), k, settings.seed))
    fit, sample = fit_sample(prepare_sample(drawn, sample_size(k), layout), settings)
    if len(drawn.values) < sample_size(k):
        return fit.mixtures
    return (yield from through(_points_of, refine(fit.mixtures, sample, settings.max_iter, settings.tol)))


def _points_of(block: Block) -> Iterator[Points]:
    yield block.points


def _layout(categories: Sequence[int], width: int, settings: MixtureOptions) -> FeatureLayout:
    categories = tuple(categories) or (0,) * width
    return FeatureLayout.of(categories, max(settings.shapes(categories.count(0))) >= TIED)
