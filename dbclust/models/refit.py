"""What a refit takes from the model in `init`: centres to start from, and the groups that have no new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import NOISE, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of, per_row
from dbclust.execution.request import Request
from dbclust.features.encoding import Form
from dbclust.functions.calls import Call
from dbclust.models.keys import UNSEEN, GroupFinder
from dbclust.models.loading import Model, ModelPart, check_rows, protocol_of
from dbclust.models.signature import FORMAT_VERSION, TEXT
from dbclust.models.starts import Starts, request_with
from dbclust.runtime.errors import ArgumentError, DataError
from dbclust.runtime.messages import show

_Features = dict[str, int | list[str | None]]


def add_starts(request: Request, model: Model, keys: Sequence[Any], codes: Ints) -> str:
    """The text of the request to run. `keys` are Arrow arrays with the key of each of the source's group `codes`.

    A model with no rows, as a first run on an empty table leaves, starts no group.
    """
    features = _features(model)
    width = sum(own if isinstance(own, int) else len(own) for own in features.values())
    found = [(np.empty((0, width)), np.empty(0, np.int32), np.empty(0, np.int64))]
    for place, part in enumerate(model.parts):
        if (centers_of := protocol_of(part.method).centers) is None:
            raise ArgumentError(
                f"the model in init is one of {part.method}, which has no centres to start from. Give one of k-means."
            )
        if part.state:
            (values, bounds), numbers = centers_of(part.state)
            own = per_row(np.arange(len(bounds) - 1), bounds)
            centers = _in_features(features, part, part.pipeline.restore(values, own))
            found.append((centers, numbers, np.flatnonzero(model.part_of == place)[own]))
    centers, numbers, groups = (np.concatenate(column) for column in zip(*found, strict=True))

    k, count = request.call["k"], int(numbers.max(initial=-1)) + 1
    if count and k != count and not any(count < k == part.settings.options.get("k") for part in model.parts):
        raise ArgumentError(f"the model in init has {count} clusters, but k is {k}. Give k := {count}.")

    known, matches = np.empty((2, 0), np.int64)
    if keys:
        order = np.argsort(codes)
        known, matches = codes[order], GroupFinder(model.groups).find(keys, len(codes))[order]
    order, bounds = (
        np.argsort(groups, kind="stable"),
        bounds_of(np.bincount(groups, minlength=len(model.groups))),
    )
    starts = Starts(features, bool(keys), centers[order], numbers[order], bounds, known, matches)
    # Groups that were kept through a refit may have other options. Those of most groups count.
    usual = model.parts[np.bincount(model.part_of).argmax()].settings.options if model.parts else {}
    weights = {name: weight for name, weight in usual.get("column_weights", {}).items() if weight}
    inherited = {"missing": usual.get("missing"), "column_weights": weights or None}
    return request_with(request, starts, inherited)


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
    starts = call.options.get("init")
    if not isinstance(starts, Starts) or "group_row" not in rows:
        return rows
    replaced = starts.groups_of(rows["group_row"].to_numpy())
    is_same_grouping = starts.is_grouped or not call["partition_by"]
    stays_out = (rows["cluster"].to_numpy() == NOISE) & (replaced != UNSEEN) & is_same_grouping
    return {
        name: column.filter(~stays_out)
        for name, column in (rows | {"source_row": pa.array(replaced)}).items()
    }


def rows_to_keep(request: Request, table: Any, replaced: Ints) -> tuple[Ints, Any]:
    """Those of the old model's rows whose groups the refit did not replace, and a table of them in today's format."""
    signature, columns, groups = check_rows(table)
    rows = np.flatnonzero(~np.isin(groups.of_row, replaced))
    if len(rows) and request.call["partition_by"] and not signature.partition_by:
        raise DataError(
            f"no row is usable, so there is no group to fit, and the model in init has none to keep by "
            f"{show(request.call['partition_by'])}. Give rows, or leave partition_by out."
        )
    columns["format_version"] = pa.repeat(pa.scalar(FORMAT_VERSION, pa.int32()), len(table))
    return rows, pa.table(
        {name: own.take(rows) for name, own in columns.items() if name not in ("checksum", "signature")}
    )
