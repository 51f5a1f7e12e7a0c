"""What a refit takes from the model in `init`: centres to start from, and the groups that have no new rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of, per_row
from dbclust.execution.request import Request
from dbclust.features.encoding import Form
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.models.inheriting import inherited_options
from dbclust.models.keys import UNSEEN, GroupFinder
from dbclust.models.loading import Model, ModelPart, check_rows, load_model, protocol_of
from dbclust.models.signature import FORMAT_VERSION, TEXT
from dbclust.models.starts import Starts, request_with
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show

_Features = dict[str, int | list[str | None]]


def add_starts(request: Request, table: Any, keys: Sequence[Any], codes: Ints) -> str:
    """The text of the request to run. `keys` are Arrow arrays with the key of each of the source's group `codes`.

    A model with no rows, as a first run on an empty table leaves, starts no group.
    """
    model, method = load_model(table), request.call.method
    assert isinstance(method, Method) and method.model
    without = [part.method for part in model.parts if part.state and not protocol_of(part.method).centers]
    if without and isinstance(request.call.function, Method):
        raise ArgumentError(
            f"the model in init is one of {without[0]}, which has no centres to start from. Give one of k-means, or "
            "keep its numbers with cluster_model(..., 'kmeans', init := ...)."
        )
    takes_centers = bool(method.model.refit) and not without
    features = _features(model) if takes_centers else {}
    width = sum(own if isinstance(own, int) else len(own) for own in features.values())
    found = [(np.empty((0, width)), np.empty(0, np.int32), np.empty(0, np.int64))]
    for place, part in enumerate(model.parts):
        if part.state and takes_centers:
            (values, bounds), numbers, _ = part.centers()
            own = per_row(np.arange(len(bounds) - 1), bounds)
            centers = _in_features(features, part, part.pipeline.restore(values, own))
            found.append((centers, numbers, np.flatnonzero(model.part_of == place)[own]))
    centers, numbers, groups = (np.concatenate(column) for column in zip(*found, strict=True))

    known, matches = np.empty((2, 0), np.int64)
    if keys:
        order = np.argsort(codes)
        known, matches = codes[order], GroupFinder(model.groups).find(keys, len(codes))[order]
    order, bounds = (
        np.argsort(groups, kind="stable"),
        bounds_of(np.bincount(groups, minlength=len(model.groups))),
    )
    inherited, ks = inherited_options(request.call, model)
    arrays = centers[order], numbers[order], bounds, model.first_free(), ks, known, matches
    return request_with(
        request, Starts(features, bool(keys), *arrays), inherited, None if takes_centers else table
    )


def _features(model: Model) -> _Features:
    """Each column's width, or the categories that any part has one-hot."""
    features: _Features = {}
    for place, (name, form) in enumerate(model.signature.features.items()):
        settings = [part.settings for part in model.parts]
        texts = (own.categories[place] or () for own in settings if own.forms[place] == Form.ONE_HOT.value)
        categories = list(dict.fromkeys(text for own in texts for text in own))
        features[name.lower()] = (
            categories if form == TEXT else max((own.widths[place] for own in settings), default=0)
        )
    return features


def _in_features(features: _Features, part: ModelPart, centers: Floats) -> Floats:
    """A category that the part lacks has the share 0."""
    settings = part.settings
    picked: list[int] = []
    for own, first, texts, form in zip(
        features.values(), bounds_of(settings.widths), settings.categories, settings.forms, strict=False
    ):
        if isinstance(own, int):
            picked += range(first, first + own)
        else:
            places = {
                text: first + place for place, text in enumerate(texts or ()) if form == Form.ONE_HOT.value
            }
            picked += [places.get(text, -1) for text in own]
    return np.pad(centers, ((0, 0), (0, 1))).take(np.array(picked, np.int64), axis=1)


def noting_replaced(call: Call, rows: dict[str, Any]) -> dict[str, Any]:
    """A refit's rows, with the old group that each replaces in `source_row`. One that has no weight replaces none."""
    starts = call.options.get("refit")
    if starts is None or "group_row" not in rows:
        return rows
    codes = rows["group_row"].to_numpy()
    replaced, is_weightless = starts.groups_of(codes), ~np.isin(codes, codes[rows["size"].to_numpy() > 0])
    stays_out = is_weightless & (replaced != UNSEEN) & (starts.is_grouped or not call["partition_by"])
    return {
        name: column.filter(~stays_out)
        for name, column in (rows | {"source_row": pa.array(replaced)}).items()
    }


class OldRows(NamedTuple):
    """For each row of the old model, its group, and whether the refit left that alone. `kept` is a table of those
    rows, in today's format."""

    groups: Ints
    is_kept: Flags
    kept: Any


def old_rows(request: Request, table: Any, replaced: Ints) -> OldRows:
    signature, columns, groups = check_rows(table)
    rows = np.flatnonzero(is_kept := ~np.isin(groups.of_row, replaced))
    if len(rows) and request.call["partition_by"] and not signature.partition_by:
        raise DataError(
            f"no row is usable, so there is no group to fit, and the model in init has none to keep by "
            f"{show(request.call['partition_by'])}. Give rows, or leave partition_by out."
        )
    columns["format_version"] = pa.repeat(pa.scalar(FORMAT_VERSION, pa.int32()), len(table))
    kept = {name: own.take(rows) for name, own in columns.items() if name not in ("checksum", "signature")}
    return OldRows(groups.of_row, is_kept, pa.table(kept))
