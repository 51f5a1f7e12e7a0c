"""A mixture as a stored model. Its state is the `components`, their `clusters`, and each group's `shapes` and
`categories`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dbclust.algorithms.centers.model import numbered, numbered_in_a_pass
from dbclust.algorithms.mixture import method
from dbclust.algorithms.mixture.components import MEANS, SHAPES, TIED, FeatureLayout, Mixtures
from dbclust.algorithms.mixture.expectation import FARTHEST
from dbclust.algorithms.mixture.posterior import label_rows, posterior
from dbclust.algorithms.primitives.blocks import Block, Group, on_points
from dbclust.algorithms.primitives.cluster_lists import in_number_order
from dbclust.algorithms.primitives.model_protocol import (
    ByGroup,
    FittedModel,
    ModelClusters,
    ModelProtocol,
    NewRows,
    Predict,
    State,
)
from dbclust.algorithms.primitives.points import NOISE, Clustering, Labels, Points
from dbclust.algorithms.primitives.segments import Centers, per_row, places_in_group, sizes_of
from dbclust.algorithms.scores.members import owners
from dbclust.runtime.errors import DataError
from dbclust.runtime.passes import Passes


def _fit(block: Block, probabilities: bool, **options: Any) -> FittedModel:
    mixtures = method.fit_mixtures(block.points, **options).mixtures
    labels = posterior(block.points, mixtures).labels
    return _model(mixtures, numbered(_centers(mixtures), labels, block), options["categories"])


def _fit_in_passes(group: Group, probabilities: bool, **options: Any) -> Passes[FittedModel]:
    mixtures = yield from method.fit_in_passes(group, **options)
    clusters = yield from numbered_in_a_pass(_centers(mixtures), on_points(label_rows, mixtures))
    return _model(mixtures, clusters, options["categories"])


def _centers(mixtures: Mixtures) -> Centers:
    """Each component's means, and its likeliest categories."""
    (numbers, texts, starts), components = mixtures.layout, mixtures.components
    centers = np.empty((len(components), len(numbers) + len(texts)))
    centers[:, numbers] = mixtures.means
    for text, feature in enumerate(texts):
        logs = components[:, starts[text] : starts[text + 1]]
        centers[:, feature] = np.where(logs == 0, -np.inf, logs).argmax(axis=1)
    return Centers(centers, mixtures.bounds)


def _model(mixtures: Mixtures, clusters: ModelClusters, categories: Sequence[int]) -> FittedModel:
    state = {
        "components": ByGroup(mixtures.components, mixtures.bounds),
        "clusters": ByGroup(clusters.numbers, mixtures.bounds),
        "shapes": ByGroup.one_each(mixtures.shapes),
        "categories": ByGroup.one_each(np.tile(np.array(categories, np.int64), (len(mixtures.shapes), 1))),
    }
    return FittedModel(state, clusters)


def _predictor(state: State, metric: int, width: int, options: Mapping[str, Any]) -> Predict:
    (components, bounds), shapes = state["components"], state["shapes"].values.astype(np.int64)
    categories, clusters = state["categories"].values[0], state["clusters"].values.astype(np.int32)
    plain, correlated = FeatureLayout.of(categories, False), FeatureLayout.of(categories, True)
    layout = correlated if components.shape[1:] == (correlated.size,) else plain
    numbers, counts = len(layout.numbers), sizes_of(bounds)
    groups = np.arange(len(counts)).repeat(counts)
    is_whole = (
        categories.shape == (width,)
        and categories.min() >= 0
        and components.shape[1:] == (layout.size,)
        and np.isfinite(components).all()
        and (components[:, MEANS + numbers : MEANS + 2 * numbers] > 0).all()
        and shapes.shape == counts.shape
        and np.isin(shapes, range(len(SHAPES) if layout is correlated else TIED)).all()
        and counts.all()
        and counts.max() <= method.listed_count(True, options)
        and np.array_equal(clusters[np.lexsort((clusters, groups))], places_in_group(bounds))
    )
    if not is_whole:
        raise ValueError("the components are not those of a mixture")
    mixtures = Mixtures(layout, np.ascontiguousarray(components, np.float64), bounds, shapes)
    listed = method.listed_count(options.get("probabilities", False), options)
    return partial(_predict, mixtures, clusters, listed, options.get("outlier_score", False))


def _predict(mixtures: Mixtures, clusters: Labels, listed: int, scores: bool, new: NewRows) -> Clustering:
    rows, bounds, groups = new.by_group()
    count = len(new.groups)
    labels, columns = np.full(count, NOISE, np.int32), {"probability": np.full(count, np.nan)}
    if listed:
        columns["probabilities"] = np.full((count, listed), np.nan)
    if scores:
        columns["outlier_score"] = np.full(count, np.nan)
    if len(rows):
        present, places = mixtures.of_groups(groups)
        points = Points.of(new.values.take(rows, axis=0))._replace(bounds=bounds)
        found = posterior(points, present, densities=True, listed=listed)
        if (found.log_densities <= -FARTHEST).any():
            raise DataError(
                "a row lies too far from the model's clusters to measure in float64. "
                "Filter it out in a query as the source."
            )
        numbers = clusters[places]
        labels[rows] = numbers[present.bounds[:-1].repeat(sizes_of(bounds)) + found.labels]
        own = in_number_order(
            found.columns(), places_in_group(present.bounds), numbers, present.bounds, bounds
        )
        if scores:
            columns["outlier_score"][rows] = -found.log_densities
        for name, column in own.items():
            columns[name][rows] = column
    return Clustering(labels, columns)


def _held_out(fitted: FittedModel, block: Block, options: Mapping[str, Any]) -> Clustering:
    """A new row scores higher than one that its component was fitted to, by the mean of an inverse Wishart."""
    (state, (bounds, numbers, sizes, _, _), _), (values, _, metric, rows) = fitted, block.points
    groups, categories = owners(rows), state["categories"].values[0]
    found = _predictor(state, metric, values.shape[1], {**options, "outlier_score": True})(
        NewRows(values, groups, {})
    )
    own = np.empty(len(numbers))
    own[per_row(bounds[:-1], bounds) + numbers] = sizes
    size, shapes = own[bounds[groups] + found.labels], state["shapes"].values[groups]
    width = np.count_nonzero(categories == 0)
    peers = np.where(shapes == TIED, np.add.reduceat(sizes, bounds[:-1])[groups], size)
    freedom = peers - np.where(shapes >= TIED, width, 1) - 2
    with np.errstate(all="ignore"):
        gain = width / 2 * (peers * (1 + 1 / size) / freedom - 1) + np.maximum(categories - 1, 0).sum() / size
    return Clustering(
        found.labels, {"outlier_score": np.where(freedom > 0, found.columns["outlier_score"] + gain, np.nan)}
    )


MODEL = ModelProtocol(_fit, _predictor, _fit_in_passes, held_out=_held_out)
