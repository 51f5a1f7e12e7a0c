"""A fit as the rows of a model. docs/models.md describes the format, which every later release must open."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import NOISE, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import Centers, bounds_of, per_row
from dbclust.execution.answers import answer_types, arrow_type
from dbclust.features.choice import Selection
from dbclust.features.encoding import Encoding
from dbclust.features.space import Space
from dbclust.functions.calls import Call
from dbclust.functions.declarations import WEIGHT
from dbclust.functions.stored import cluster_model
from dbclust.models.checksum import checksum
from dbclust.models.signature import FORMAT_VERSION, LIST, NUMBER, Signature

_TYPES = {name: arrow_type(type_) for name, type_ in answer_types(cluster_model.FUNCTION).items()}


class Rule(NamedTuple):
    """How some groups label a row. A group without points answers noise.

    points: centres, the nodes of a tree of splits, or core rows, in the space where distances are measured.
        With DBSCAN's `time`, that is their last column.
    clusters: each point's cluster; NOISE for a node that is no leaf.
    children: see `bisecting.SplitTree`. Without them, the nearest point decides.
    eps: for each group, how far away that point may be.
    """

    space: Space
    points: Centers
    clusters: Labels
    children: Ints | None = None
    eps: Floats | None = None


class Clusters(NamedTuple):
    """Group g's are `bounds[g]:bounds[g + 1]`, at least one, in rising order. `centers` are in the user's units."""

    bounds: Ints
    numbers: Labels
    sizes: Floats
    centers: Floats


def settings_of(call: Call, selection: Selection, encoding: Encoding) -> str:
    """`call` is that of the method."""
    options = {option.name: call[option.name] for option in (*call.function.options, WEIGHT)}
    if not isinstance(options.get("init", ""), str):
        options["init"] = "given"
    settings = {
        "options": {name: value for name, value in options.items() if value is not None},
        "widths": [span.stop - span.start for span in encoding.spans.values()],
        "categories": [encoding.categories.get(column) for column in encoding.spans],
        "times": [c.name for c in (*selection.features, *_time_columns(selection)) if c.kind == "time"],
    }
    return json.dumps(settings, ensure_ascii=False)


def _time_columns(selection: Selection) -> list[Any]:
    return [auxiliary.column for auxiliary in selection.auxiliaries.values() if auxiliary.reading == "time"]


def model_rows(
    call: Call, selection: Selection, encoding: Encoding, rule: Rule, clusters: Clusters, group_rows: Ints
) -> Any:
    """A record batch in the form that an engine's UDF returns. Those of different groups can be put together.

    `group_rows` has each group's code, by which the engine finds its key.
    """
    count = len(clusters.numbers)
    columns = {
        "group_row": pa.array(per_row(group_rows, clusters.bounds)),
        "cluster": pa.array(clusters.numbers, pa.int32()),
        "size": pa.array(clusters.sizes, pa.float64()),
        "center": _centers(encoding, clusters),
        "method": pa.repeat(call.function.name, count),
        "format_version": pa.repeat(pa.scalar(FORMAT_VERSION, pa.int32()), count),
        "state": _states(settings_of(call, selection, encoding), rule, clusters.bounds),
    }
    return pa.record_batch({name: column.cast(_TYPES[name]) for name, column in columns.items()})


def weightless_rows(call: Call, selection: Selection, encoding: Encoding, group_rows: Ints) -> Any:
    """A group whose rows all weigh 0 has nothing but noise."""
    groups, width = len(group_rows), len(encoding.feature_names())
    nothing = Centers(np.empty((0, width)), np.zeros(groups + 1, np.int64))
    rule = Rule(Space(call.metric), nothing, np.empty(0, np.int32))
    noise = Clusters(
        np.arange(groups + 1), np.full(groups, NOISE, np.int32), np.zeros(groups), np.zeros((groups, width))
    )
    return model_rows(call, selection, encoding, rule, noise, group_rows)


def joined(parts: Sequence[Any]) -> dict[str, Any]:
    """The columns of some `model_rows`."""
    if not parts:
        return {"cluster": np.empty(0, np.int32)}
    whole = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    return dict(zip(whole.schema.names, whole.columns, strict=True))


def _lists(values: Any, bounds: Any) -> Any:
    return pa.LargeListArray.from_arrays(pa.array(bounds, pa.int64()), values)


def _centers(encoding: Encoding, clusters: Clusters) -> Any:
    """For each feature column, its numbers and, if it is text, the category with the largest share."""
    (count, width), spans = clusters.centers.shape, encoding.spans
    starts = np.arange(count)[:, None] * width + [span.start for span in spans.values()]
    by_cluster = np.arange(count + 1) * len(spans)
    numbers = _lists(_lists(clusters.centers.ravel(), np.append(starts, count * width)), by_cluster)
    words = np.full((count, len(spans)), None, object)
    for place, (column, span) in enumerate(spans.items()):
        if column in encoding.categories:
            largest = clusters.centers[:, span].argmax(axis=1)
            words[:, place] = np.array(encoding.categories[column], object)[largest]
    fields = [numbers, _lists(pa.array(words.ravel(), pa.string()), by_cluster)]
    return pa.StructArray.from_arrays(fields, ["numbers", "words"], mask=pa.array(clusters.numbers == NOISE))


def _states(settings: str, rule: Rule, bounds: Ints) -> Any:
    """Each group's, in its first row."""
    is_first = np.zeros(bounds[-1], np.bool_)
    is_first[bounds[:-1]] = True
    before = bounds_of(is_first)
    own_points, own_group = rule.points.bounds[before], pa.array(before[:-1], mask=~is_first)

    def lists(values: Any, starts: Ints, each: int = 1) -> Any:
        return _lists(np.empty(0), starts * 0) if values is None else _lists(values.ravel(), starts * each)

    offset, divisor = rule.space.offset, rule.space.divisor
    features = 0 if offset is None else offset.shape[1]
    fields = {
        "settings": pa.array([settings]).take(pa.array(before[:-1] * 0, mask=~is_first)),
        "offsets": lists(offset, before, features),
        "divisors": lists(None if divisor is None else np.nan_to_num(divisor, posinf=0.0), before, features),
        "eps": pa.nulls(bounds[-1], pa.float64()) if rule.eps is None else pa.array(rule.eps).take(own_group),
        "points": lists(rule.points.values, own_points, rule.points.values.shape[1]),
        "clusters": lists(rule.clusters, own_points),
        "children": lists(rule.children, own_points),
    }
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=pa.array(~is_first))


def model_table(signature: Signature, rows: dict[str, Any], keys: Sequence[Any]) -> Any:
    """The finished model, for an engine that collects `rows`; `sql/model.sql` does this in DuckDB.

    `keys` has an Arrow array for each `partition_by` column: its value at each `group_row`.
    """
    import pyarrow.compute as pc

    if "center" not in rows:
        rows = {name: pa.array([], type_) for name, type_ in _TYPES.items()}
    count, (numbers, words) = len(rows["cluster"]), rows["center"].flatten()
    fields = []
    for place, form in enumerate(signature.features.values()):
        field = pc.list_element(numbers if form in (NUMBER, LIST) else words, place)
        fields.append(pc.list_element(field, 0) if form == NUMBER else field)
    columns = dict(zip(signature.key_columns, keys, strict=True)) | rows
    columns["center"] = pa.StructArray.from_arrays(
        fields, list(signature.features), mask=rows["center"].is_null()
    )
    columns["signature"] = pa.repeat(pa.scalar(signature.as_struct()), count)
    columns["checksum"] = pa.repeat(checksum(signature, columns), count)
    return pa.table({name: columns[name] for name in signature.columns})
