"""A refit that does not start from the old centres: its clusters take the numbers that keep the most weight."""

from functools import partial

import numpy as np

from dbclust.algorithms.matching.numbers import Renumbering, match_clusters
from dbclust.algorithms.matching.overlaps import Overlaps, merge_overlaps
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import FAR_ROWS_SAY, SKIPPED, ByGroup, FittedModel, NewRows
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of, per_row
from dbclust.features.encoding import Encoding
from dbclust.features.recoding import recoded
from dbclust.features.schema import SEQUENCES, SourceColumn
from dbclust.models.baseline import (
    BASELINE,
    QUANTILES,
    Baseline,
    ClusterFinder,
    distances_in,
    in_number_order,
)
from dbclust.models.keys import UNSEEN
from dbclust.models.loading import KEPT_NUMBERS, NEXT_NUMBER, Model, ModelPart
from dbclust.models.placing import Placer
from dbclust.models.starts import Starts, other_length
from dbclust.runtime.passes import Pass, Passes


def with_kept_numbers(starts: Starts, read_as: Encoding, codes: Ints, placer: Placer) -> Passes[FittedModel]:
    """Passes over the `Block`s that were fitted, whose `raw` values are in the encoding `read_as`."""
    (state, clusters, _), first_free = placer.fitted, starts.first_free_of(codes)
    if starts.model is not None:
        firsts = bounds_of(np.maximum.reduceat(clusters.numbers, clusters.bounds[:-1]).astype(np.int64) + 1)
        count = partial(_overlaps, starts.model, starts.groups_of(codes), read_as, placer, firsts)
        kept = match_clusters((yield Pass(count, merge_overlaps, "matching")), firsts, first_free)
        numbers = kept.applied(Clustering(clusters.numbers), clusters.bounds).labels
        by_own_number = in_number_order(numbers, clusters.numbers, clusters.bounds).values
        baseline = in_number_order(state[BASELINE].values, by_own_number, clusters.bounds)
        state = {**state, BASELINE: baseline, KEPT_NUMBERS: ByGroup(*kept)}
        clusters = clusters._replace(numbers=numbers)
    highest = np.maximum.reduceat(clusters.numbers, clusters.bounds[:-1]).astype(np.int64)
    return FittedModel(
        {**state, NEXT_NUMBER: ByGroup.one_each(np.maximum(first_free, highest + 1))}, clusters
    )


def _overlaps(
    model: Model, groups: Ints, encoding: Encoding, placer: Placer, firsts: Ints, block: Block
) -> Overlaps:
    through_groups = Renumbering(np.arange(firsts[-1], dtype=np.int32), firsts)
    new = through_groups.applied(placer.predict(block), block.points.bounds).labels
    old_groups = per_row(groups, block.points.bounds)
    old, distances = _predicted(model, old_groups, encoding, block)
    says = np.ones(len(old))
    if model.parts:
        places = ClusterFinder(model.numbers, model.bounds)(old_groups, old)
        says[Baseline.of(model).levels(places, distances) == len(QUANTILES)] = FAR_ROWS_SAY
    return Overlaps.of(new, old, block.points.weights * says)


def _predicted(model: Model, groups: Ints, encoding: Encoding, block: Block) -> tuple[Labels, Floats]:
    """The old model's labels, or NOISE where it gives none, and distances."""
    labels, parts = np.full(len(groups), NOISE, np.int32), np.append(model.part_of, UNSEEN)[groups]
    distances = np.full(len(groups), np.nan)
    for place, part in enumerate(model.parts):
        if part.state and len(rows := np.flatnonzero(parts == place)):
            values, own = (
                _as_old_model_reads(block.raw[rows], encoding, model, part),
                model.place_in_part[groups[rows]],
            )
            points = part.pipeline.embed(values, own)
            usable = np.isfinite(points).all(axis=1) | part.pipeline.keeps_gaps
            times = {"time": block.auxiliaries["time"][rows]} if model.signature.time else {}
            found = part.predictor([part.measure.name])(
                NewRows(points, np.where(usable, own, SKIPPED), times)
            )
            labels[rows[usable]], distances[rows] = found.labels[usable], distances_in(found)
    return labels, distances


def _as_old_model_reads(values: Floats, encoding: Encoding, model: Model, part: ModelPart) -> Floats:
    """A column that `auto_cluster` has since dropped is all gaps."""
    by_name = {column.name.lower(): column for column in encoding.spans}
    names = enumerate(part.column_names(model.signature))
    wanted = part.encoding(
        by_name.get(name.lower()) or SourceColumn(name, "", "other", ~at) for at, name in names
    )
    for column in wanted.spans:
        if column.kind in SEQUENCES and encoding.width_of(column) != wanted.width_of(column):
            raise other_length(column, encoding.width_of(column), wanted.width_of(column))
    return recoded(values, encoding, wanted, part.turns_points(model.signature))
