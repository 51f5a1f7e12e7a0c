"""A fit as the rows of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.model_protocol import FittedModel, ModelClusters
from dbclust.algorithms.primitives.points import NOISE, Floats, Ints
from dbclust.algorithms.primitives.segments import per_row
from dbclust.execution.answers import answer_types, arrow_type
from dbclust.features.choice import Selection
from dbclust.features.dataset import FeatureSpace
from dbclust.features.encoding import Encoding
from dbclust.features.schema import CATEGORIES
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.functions.calls import Call
from dbclust.functions.declarations import COLUMN_WEIGHTS, MISSING, WEIGHT
from dbclust.functions.stored import cluster_model
from dbclust.models.checksum import checksum
from dbclust.models.signature import FORMAT_VERSION, LIST, NUMBER, Signature
from dbclust.models.state import Settings, as_lists, pack_states

_TYPES = {name: arrow_type(type_) for name, type_ in answer_types(cluster_model.FUNCTION).items()}


def model_rows(
    call: Call, selection: Selection, space: FeatureSpace, fitted: FittedModel, chosen_by: Call | None = None
) -> Any:
    """A record batch in the form that an engine's UDF returns. Those of different groups can be put together.

    `call` is that of the method. `group_row` has each group's code, by which the engine finds its key.
    `chosen_by` is the call that decided on that method, if any did.
    """
    (encoding, pipeline, codes), (bounds, numbers, sizes, centers, are_rows) = space, fitted.clusters
    groups = per_row(np.arange(len(codes)), bounds)
    order = np.lexsort((numbers, groups))
    centers = (centers if are_rows else pipeline.restore(centers, groups))[order]
    states = pack_states(_settings(call, selection, encoding, chosen_by), pipeline, fitted.state, len(codes))
    columns = {
        "group_row": pa.array(codes[groups]),
        "cluster": pa.array(numbers[order], pa.int32()),
        "size": pa.array(sizes[order], pa.float64()),
        "center": _centers(selection, encoding, centers, numbers[order] == NOISE),
        "method": pa.repeat(call.function.name, len(groups)),
        "format_version": pa.repeat(pa.scalar(FORMAT_VERSION, pa.int32()), len(groups)),
        "state": states.take(pa.array(groups, mask=np.diff(groups, prepend=-1) == 0)),
    }
    return pa.record_batch({name: column.cast(_TYPES[name]) for name, column in columns.items()})


def weightless_rows(call: Call, selection: Selection, encoding: Encoding, codes: Ints) -> Any:
    """A group whose rows all weigh 0 has nothing but noise."""
    count = len(codes)
    numbers, centers = np.full(count, NOISE, np.int32), np.zeros((count, encoding.width))
    noise = ModelClusters(np.arange(count + 1), numbers, np.zeros(count), centers, are_rows=True)
    return model_rows(
        call, selection, FeatureSpace(encoding, Pipeline(call.metric), codes), FittedModel({}, noise)
    )


def stored_options(call: Call) -> dict[str, Any]:
    options = {o.name: call[o.name] for o in (*call.function.options, WEIGHT, MISSING, COLUMN_WEIGHTS)}
    if not isinstance(options.get("init", ""), str):
        options["init"] = "given"
    return {name: value for name, value in options.items() if value is not None}


def _settings(call: Call, selection: Selection, encoding: Encoding, chosen_by: Call | None) -> Settings:
    options = stored_options(call) | ({"time_scale": encoding.time_scale} if encoding.time_scale else {})
    if encoding.decisions:
        options["columns"] = [column.name for column in encoding.spans]
        options["number_formats"] = {c.name: own for c, own in encoding.decisions.number_formats.items()}
        options["chosen_with"] = stored_options(chosen_by or call)
    columns = [
        *selection.features,
        *(own.column for own in selection.auxiliaries.values() if own.reading == "time"),
    ]
    times = [column.name for column in columns if column.kind == "time"]
    return Settings.of(options, call.metric, encoding, times)


def joined(parts: Sequence[Any]) -> dict[str, Any]:
    """The columns of some `model_rows`."""
    if not parts:
        return {"cluster": np.empty(0, np.int32)}
    whole = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    return dict(zip(whole.schema.names, whole.columns, strict=True))


def _centers(selection: Selection, encoding: Encoding, centers: Floats, is_noise: Any) -> Any:
    """For each feature column, its numbers and, if it is text, the category with the largest share.

    One that the method left unused has neither.
    """
    (count, width), spans = centers.shape, encoding.spans
    starts = np.arange(count)[:, None] * width + [span.start for span in spans.values()]
    by_cluster = np.arange(count + 1) * len(selection.features)
    values = pa.array(centers.ravel(), mask=np.isnan(centers.ravel()))
    lists = as_lists(values, np.append(starts, count * width))
    words, taken = (
        np.full((count, len(selection.features)), None, object),
        np.full(len(selection.features), -1),
    )
    places = {column.position: place for place, column in enumerate(selection.features)}
    for own, (column, span) in enumerate(spans.items()):
        taken[place := places[column.position]] = own
        if column in encoding.categories:
            words[:, place] = encoding.leading_categories(column, centers)
        elif selection.features[place].kind in CATEGORIES:  # text that was read as numbers
            words[:, place] = [f"{number:.6g}" for number in centers[:, span.start]]
    picks = (np.arange(count)[:, None] * len(spans) + taken).ravel()
    numbers = as_lists(lists.take(pa.array(picks, mask=np.tile(taken < 0, count))), by_cluster)
    fields = [numbers, as_lists(pa.array(words.ravel(), pa.string()), by_cluster)]
    return pa.StructArray.from_arrays(fields, ["numbers", "words"], mask=pa.array(is_noise))


def model_table(signature: Signature, rows: dict[str, Any], keys: Sequence[Any], kept: Any = None) -> Any:
    """The finished model, for an engine that collects `rows`; `sql/model.sql` does this in DuckDB.

    `keys` has an Arrow array for each `partition_by` column: its value at each `group_row`. `kept` is a table of an
    earlier model's rows that stay.
    """
    import pyarrow.compute as pc

    if "center" not in rows:
        rows = {name: pa.array([], type_) for name, type_ in _TYPES.items()}
    numbers, words = rows["center"].flatten()
    fields = []
    for place, form in enumerate(signature.features.values()):
        field = pc.list_element(numbers if form in (NUMBER, LIST) else words, place)
        fields.append(pc.list_element(field, 0) if form == NUMBER else field)
    columns = dict(zip(signature.key_columns, keys, strict=True)) | rows
    columns["center"] = pa.StructArray.from_arrays(
        fields, list(signature.features), mask=rows["center"].is_null()
    )
    if kept is not None and len(kept):
        columns = _beside(columns, kept)
    count = len(columns["cluster"])
    columns["signature"] = pa.repeat(pa.scalar(signature.as_struct()), count)
    columns["checksum"] = pa.repeat(checksum(signature, columns), count)
    return pa.table({name: columns[name] for name in signature.columns})


def _beside(columns: dict[str, Any], kept: Any) -> dict[str, Any]:
    """Both tables' rows. A key that was stored as text stays text, and a number takes the wider type."""
    is_text = {field.name: "string" in str(field.type) for field in kept.schema}
    fresh = {
        name: columns[name].cast(kept[name].type) if is_text[name] else columns[name] for name in is_text
    }
    kept = kept.set_column(
        kept.schema.get_field_index("center"), "center", kept["center"].cast(fresh["center"].type)
    )
    both = pa.concat_tables([pa.table(fresh), kept], promote_options="permissive")
    return {name: both[name].combine_chunks() for name in is_text}
