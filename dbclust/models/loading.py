"""From a stored table back to a model, with every check that it is the one that was fitted."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.matching.numbers import Renumbering
from dbclust.algorithms.primitives.model_protocol import KeptCenters, ModelProtocol, NewRows, Predict, State
from dbclust.algorithms.primitives.points import Clustering, Floats, Ints, Labels
from dbclust.algorithms.primitives.segments import bounds_of
from dbclust.execution.answers import arrow_type
from dbclust.features.encoding import Encoding, Form
from dbclust.features.schema import SourceColumn
from dbclust.features.times import TimeScale
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.features.transforms.steps import Impute
from dbclust.functions.declarations import MODEL_DISTANCE, OUTLIER_SCORE, Output, load
from dbclust.functions.registry import all_metrics
from dbclust.functions.stored.cluster_model import METHODS, STATE_TYPE
from dbclust.models.checksum import RowGroups, checksum
from dbclust.models.keys import Key
from dbclust.models.migration import from_format_1
from dbclust.models.signature import FORMAT_VERSION, Signature, damaged, read_signature
from dbclust.models.state import Settings, unpack_states
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

# Arrays that a refit adds to any method's state: the final number of each of its clusters, and the first never used.
KEPT_NUMBERS, NEXT_NUMBER = "kept_numbers", "next_number"


def protocol_of(method: str) -> ModelProtocol:
    stored_as = METHODS.methods[method].model
    assert stored_as is not None
    protocol: ModelProtocol = load(stored_as.protocol)
    return protocol


class ModelPart(NamedTuple):
    """The groups that were fitted alike. Groups without weight have no `state`, and answer noise."""

    method: str
    settings: Settings
    pipeline: Pipeline
    state: State

    def encoding(self, features: Iterable[SourceColumn]) -> Encoding:
        """For the columns that stand for the model's, in its order."""
        described = list(
            zip(features, self.settings.widths, self.settings.categories, self.settings.forms, strict=True)
        )
        categories = {column: texts for column, _, texts, _ in described if texts}
        forms = {column: Form(form) for column, _, _, form in described if form}
        encoding = Encoding.of({column: width for column, width, _, _ in described}, categories, forms)
        time_scale = self.settings.options.get("time_scale")
        return encoding._replace(time_scale=TimeScale(*time_scale)) if time_scale else encoding

    def column_names(self, signature: Signature) -> list[str]:
        """Its features. A method that decides may have taken only some of those that it was offered."""
        return list(self.settings.options.get("columns") or signature.features)

    def turns_points(self, signature: Signature) -> bool:
        """Whether it measures on the globe a point that is read, as on a plane, with its longitude first."""
        return (
            self.pipeline.metric.on_globe
            and not all_metrics()[signature.metric].on_globe
            and len(self.settings.widths) == 1
        )

    def predictor(self, asked: Iterable[str] = ()) -> Predict:
        """`asked` names the columns that the call wants. The method finds each as an option that is true."""
        metric, settings = self.pipeline.metric, self.settings
        with _as_damage("its state is not that of a fit"):
            width = metric.projected_width or sum(settings.widths)
            options = {**settings.options, **dict.fromkeys(asked, True)}
            predict = protocol_of(self.method).predictor(self.state, metric.code, width, options)
        if KEPT_NUMBERS not in self.state:
            return predict
        return partial(_renumbered, predict, Renumbering(*self.state[KEPT_NUMBERS]))

    @property
    def measure(self) -> Output:
        """The column that tells how far out in its cluster a row lies."""
        stored_as = METHODS.methods[self.method].model
        return MODEL_DISTANCE if stored_as and MODEL_DISTANCE in stored_as.outputs else OUTLIER_SCORE

    def centers(self) -> KeptCenters:
        centers_of = protocol_of(self.method).centers
        assert centers_of is not None
        found = centers_of(self.state)
        if KEPT_NUMBERS not in self.state:
            return found
        kept = Renumbering(*self.state[KEPT_NUMBERS]).applied(Clustering(found.numbers), found.centers.bounds)
        return found._replace(numbers=kept.labels)


def _renumbered(predict: Predict, kept: Renumbering, new: NewRows) -> Clustering:
    found, (rows, _, _) = predict(new), new.by_group()
    bounds = bounds_of(np.bincount(new.groups[rows], minlength=len(kept.starts) - 1))
    lists = {name: column[rows] for name, column in found.columns.items() if column.ndim == 2}
    moved, columns = kept.applied(Clustering(found.labels[rows], lists), bounds), dict(found.columns)
    found.labels[rows] = moved.labels
    for name, column in moved.columns.items():
        columns[name] = np.full((len(new.groups), column.shape[1]), np.nan)
        columns[name][rows] = column
    return Clustering(found.labels, columns)


@dataclass(frozen=True)
class Model:
    """It pickles. A table with no rows is a model with no parts.

    groups: each key's number. `part_of` has each group's part, and `place_in_part` which of that part's it is.
    bounds: group g has the clusters `numbers[bounds[g]:bounds[g + 1]]`, in rising order, with their `sizes`.
    """

    signature: Signature
    checksum: str
    parts: list[ModelPart]
    groups: Mapping[Key, int]
    part_of: Ints
    place_in_part: Ints
    bounds: Ints
    numbers: Labels
    sizes: Floats

    def first_free(self) -> Ints:
        """For each group, the number above all that it has had, through every refit."""
        free = self.numbers[self.bounds[1:] - 1].astype(np.int64) + 1
        for place, part in enumerate(self.parts):
            if NEXT_NUMBER in part.state:
                free[self.part_of == place] = part.state[NEXT_NUMBER].values
        return free


class CheckedRows(NamedTuple):
    """A model's columns, with `state` in today's format."""

    signature: Signature
    columns: dict[str, Any]
    groups: RowGroups


def load_model(table: Any) -> Model:
    """From an Arrow table or record batch, whose rows and columns may be in any order. Others are ignored."""
    signature, columns, groups = check_rows(table)
    part_of, place_in_part = np.zeros((2, len(groups.keys)), np.int64)
    if not len(table):
        return Model(
            signature, "", [], {}, part_of, place_in_part, bounds_of([]), np.empty(0, np.int32), np.empty(0)
        )
    with _as_damage("a column holds what it should not"):
        rows = _rows_with_state(columns)
        rows = rows[np.argsort(groups.of_row[rows])].reshape(len(groups.keys))
        states, parts = columns["state"].take(rows), []
        alike = states.field("settings").dictionary_encode()
        part_of[:] = alike.indices.to_numpy()
        for part, text in enumerate(alike.dictionary.to_pylist()):
            own = np.flatnonzero(part_of == part)
            place_in_part[own] = np.arange(len(own))
            method = columns["method"][rows[own[0]]].as_py()
            parts.append(
                _read_part(
                    method,
                    Settings(**json.loads(text)),
                    states if len(own) == len(rows) else states.take(own),
                )
            )
        clusters, sizes = columns["cluster"].to_numpy().astype(np.int32), columns["size"].to_numpy()
    order, bounds = np.lexsort((clusters, groups.of_row)), bounds_of(np.bincount(groups.of_row))
    numbers = {key: group for group, key in enumerate(groups.keys)}
    return Model(
        signature,
        columns["checksum"][0].as_py(),
        parts,
        numbers,
        part_of,
        place_in_part,
        bounds,
        clusters[order],
        sizes[order],
    )


def check_rows(table: Any) -> CheckedRows:
    signature = read_signature({field.name: field.type for field in table.schema})
    columns = {name: _whole(table[name]) for name in signature.columns}
    _check_identity(columns)
    with _as_damage("a column holds what it should not"):
        columns["state"] = columns["state"].cast(arrow_type(STATE_TYPE))
        if not len(table):
            return CheckedRows(signature, columns, RowGroups([], [], np.empty(0, np.int64)))
        groups = RowGroups.of(signature, columns)
        if checksum(signature, columns, groups) != columns["checksum"][0].as_py():
            raise damaged("its rows do not match its checksum, so some were lost, repeated or edited")
        if columns["format_version"][0].as_py() == 1:
            rows, places = _rows_with_state(columns), np.full(len(table), -1)
            places[rows] = np.arange(len(rows))
            columns["state"] = from_format_1(signature, columns["state"].take(rows)).take(
                pa.array(places, mask=places < 0)
            )
    return CheckedRows(signature, columns, groups)


@contextmanager
def _as_damage(fault: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, TypeError, KeyError, IndexError) as error:
        raise damaged(fault) from error


def _rows_with_state(columns: Mapping[str, Any]) -> Ints:
    return np.flatnonzero(columns["state"].flatten()[0].is_valid().to_numpy(zero_copy_only=False))


def _whole(column: Any) -> Any:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _check_identity(columns: Mapping[str, Any]) -> None:
    versions, checksums = (columns[name].unique().to_pylist() for name in ("format_version", "checksum"))
    for version in versions:
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DataError(
                f"the model is in format {version}, and this release reads up to format {FORMAT_VERSION}. "
                "Upgrade dbclust, or fit the model again."
            )
    if len(checksums) > 1:
        raise DataError(
            f"the model holds the rows of {len(checksums):,} different models. Give those of one, in a query "
            f"with WHERE checksum = {show(min(filter(None, checksums), default=''))} for instance."
        )


def _read_part(method: str, settings: Settings, states: Any) -> ModelPart:
    known = {"method": (method, METHODS.methods), "metric": (settings.metric, all_metrics())}
    for what, (name, names) in known.items():
        if name not in names:
            raise DataError(
                f"the model has the {what} {show(name)}, which this release lacks. Upgrade dbclust."
            )
    pipeline, state = unpack_states(settings, Pipeline(all_metrics()[settings.metric]), states)
    keeps_gaps = METHODS.methods[method].takes_gaps and pipeline.step(Impute) is not None
    return ModelPart(method, settings, replace(pipeline, keeps_gaps=keeps_gaps), state)
