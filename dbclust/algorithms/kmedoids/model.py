"""k-medoids as a stored model. It shows each medoid as the source row that it is."""

from typing import Any

import numpy as np

from dbclust.algorithms.centers import model
from dbclust.algorithms.kmedoids import method, passes
from dbclust.algorithms.primitives.blocks import Block, Group, on_points
from dbclust.algorithms.primitives.cluster_sizes import count_clusters
from dbclust.algorithms.primitives.model_protocol import FittedModel, ModelClusters, ModelProtocol
from dbclust.algorithms.primitives.numbering import measure_clusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Labels, Points
from dbclust.algorithms.primitives.segments import Centers
from dbclust.runtime.passes import Passes


def _fit(block: Block, **options: Any) -> FittedModel:
    points, medoids = block.points, method.fit_kmedoids(block.points, **options)
    found = method.label_rows(points, medoids)
    _, rows = measure_clusters(_of_medoids(found), block.raw, points.weights, points.bounds, medoids.bounds)
    return _showing(model.numbered(medoids, found.labels, block), block.raw[rows])


def _fit_in_passes(group: Group, **options: Any) -> Passes[FittedModel]:
    medoids = yield from passes.fit_kmedoids(group, **options)
    clusters = yield from model.numbered_in_a_pass(medoids, on_points(method.label_rows, medoids))
    return _showing(clusters, (yield from count_clusters(on_points(_medoids_alone, medoids))).members)


def _of_medoids(found: Clustering) -> Labels:
    return np.where(found.columns["role"] == method.MEDOID, found.labels, np.int32(NOISE))


def _medoids_alone(points: Points, medoids: Centers) -> Clustering:
    return Clustering(_of_medoids(method.label_rows(points, medoids)))


def _showing(clusters: ModelClusters, rows: Floats) -> FittedModel:
    return model.model_of(clusters)._replace(clusters=clusters._replace(centers=rows, are_rows=True))


MODEL = ModelProtocol(_fit, model.predictor, _fit_in_passes, model.centers)
