"""A refit that does not start from the old centres: its clusters take the numbers that keep the most weight."""

from functools import partial

import numpy as np

from dbclust.algorithms.matching.numbers import Renumbering, match_clusters
from dbclust.algorithms.matching.overlaps import Overlaps, merge_overlaps
from dbclust.algorithms.primitives.blocks import Block
from dbclust.algorithms.primitives.model_protocol import FAR_ROWS_SAY, SKIPPED, ByGroup, FittedModel, NewRows
from dbclust.algorithms.primitives.points import NOISE, Clustering, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of, per_row
from dbclust.features.encoding import Encoding, Form, write_codes
from dbclust.features.schema import SourceColumn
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
            values, own = _recoded(block.raw[rows], encoding, model, part), model.place_in_part[groups[rows]]
            points = part.pipeline.embed(values, own)
            usable = np.isfinite(points).all(axis=1) | part.pipeline.keeps_gaps
            times = {"time": block.auxiliaries["time"][rows]} if model.signature.time else {}
            found = part.predictor([part.measure.name])(
                NewRows(points, np.where(usable, own, SKIPPED), times)
            )
            labels[rows[usable]], distances[rows] = found.labels[usable], distances_in(found)
    return labels, distances


def _recoded(values: Floats, encoding: Encoding, model: Model, part: ModelPart) -> Floats:
    """As that part of the old model reads them. A column that `auto_cluster` has since dropped is all gaps."""
    by_name = {column.name.lower(): column for column in encoding.spans}
    names = enumerate(part.column_names(model.signature))
    wanted = part.encoding(
        by_name.get(name.lower()) or SourceColumn(name, "", "other", ~at) for at, name in names
    )
    recoded = np.zeros((len(values), wanted.width))
    for column, span in wanted.spans.items():
        own = values[:, encoding.spans.get(column, slice(0))]
        if column not in encoding.spans or (column in wanted.forms) != (column in encoding.forms):
            recoded[:, span] = np.nan
        elif column in wanted.forms:
            texts = wanted.categories[column]
            places = {text: place for place, text in enumerate(texts)}
            other = places.get(None, -1)
            codes = np.array([*(places.get(text, other) for text in encoding.categories[column]), other])
            write_codes(
                codes[_codes(own, encoding.forms[column])], len(texts), wanted.forms[column], recoded[:, span]
            )
        elif own.shape[1] == wanted.width_of(column):
            recoded[:, span] = own[:, ::-1] if part.turns_points(model.signature) else own
        else:
            raise other_length(column, own.shape[1], wanted.width_of(column))
    return recoded


def _codes(features: Floats, form: Form) -> Ints:
    """The way back from `write_codes`."""
    if form is Form.CODES:
        return np.nan_to_num(features[:, 0], nan=-1).astype(np.int64)
    if form is Form.ONE_HOT:
        return np.asarray(features.argmax(axis=1))
    base = features.shape[1] // 2
    low, high = features[:, :base].argmax(axis=1), features[:, base:].argmax(axis=1)
    return np.asarray(low + (high - low) % base * base)
