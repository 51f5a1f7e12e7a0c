"""Which columns are the features, as far as names and types can tell. `diagnostics` says where that is a guess."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dbclust.features import coordinates, names
from dbclust.features.schema import CATEGORIES, NUMBERS, SEQUENCES, Schema, SourceColumn
from dbclust.functions.calls import Call
from dbclust.functions.options import Column, Duration, Microseconds
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show, speaking_for

_KINDS_READ_AS = {"number": (*NUMBERS, "boolean"), "time": (*NUMBERS, "time")}


class AuxiliaryColumn(NamedTuple):
    """A column that an option names; see `options.Column`."""

    column: SourceColumn
    reading: str


@dataclass(frozen=True)
class Selection:
    """features: in order; under haversine, latitude comes first.
    included: those that `include` names. They are never in doubt.
    auxiliaries: by option, `weight` among them.
    left_out: why, for each column that is no feature.
    unread: by option, text where a number or a time is needed. It is refused, once a sample shows how to cast it.
    sampled_text: text columns that might hold numbers or times.
    """

    features: tuple[SourceColumn, ...]
    by_default: bool
    included: tuple[SourceColumn, ...]
    partition: tuple[SourceColumn, ...]
    auxiliaries: Mapping[str, AuxiliaryColumn]
    left_out: Mapping[SourceColumn, str]
    sampled_text: tuple[SourceColumn, ...]
    unread: Mapping[str, AuxiliaryColumn]
    schema: Schema

    @property
    def is_ordered_by_itself(self) -> bool:
        """Whether the one feature is also the order, so that its runs are its natural breaks."""
        return "order_by" in self.auxiliaries and self.features == (self.auxiliaries["order_by"].column,)

    @cached_property
    def parts(self) -> list[tuple[SourceColumn, ...]]:
        """The features as an engine sends them: neighbouring plain values in one list, others each alone."""
        parts: list[tuple[SourceColumn, ...]] = []
        for column in self.features:
            if parts and all(c.kind not in SEQUENCES + CATEGORIES for c in (column, parts[-1][0])):
                parts[-1] += (column,)
            else:
                parts.append((column,))
        return parts


def choose_features(call: Call, schema: Schema) -> Selection:
    with speaking_for(call.function.name):
        partition, excluded, named, included = (
            _find_all(call, schema, o) for o in ("partition_by", "exclude", "columns", "include")
        )
        _check_included(included, excluded)
        weights = column_weights(call, schema)
        unweighted = tuple(column for column, weight in weights.items() if weight == 0)
        excluded, included = excluded + unweighted, tuple(c for c in included if c not in unweighted)
        auxiliaries = _find_auxiliaries(call, schema)
        spoken_for = {auxiliary.column: f"named by {option}" for option, auxiliary in auxiliaries.items()}
        if call.function.prepares and "truth" in auxiliaries:  # The fit that is scored may have used it.
            del spoken_for[auxiliaries["truth"].column]
        spoken_for |= dict.fromkeys(partition, "named by partition_by")
        spoken_for |= dict.fromkeys(excluded, "named by exclude") | dict.fromkeys(unweighted, "has weight 0")

        unread = {option: auxiliary for option, auxiliary in auxiliaries.items() if _needs_a_cast(auxiliary)}
        auxiliaries = {option: auxiliary for option, auxiliary in auxiliaries.items() if option not in unread}
        sampled_text = [auxiliary.column for auxiliary in unread.values()]
        if named:
            features = _check_named([column for column in named if column not in excluded])
            features += [column for column in included if column not in named]
            left_out = dict.fromkeys(schema.columns, "not named by columns") | spoken_for
        else:
            output = call.options.get("output") or "cluster"
            why_not = _why_not_offered if call.function.prepares else _why_not
            left_out = {c: why for c in schema.columns if (why := spoken_for.get(c) or why_not(c, output))}
            features = [column for column in schema.columns if column not in left_out or column in included]
            features = features or _ordering_column(auxiliaries, excluded)
            if not (call.metric.on_globe or call.function.prepares):
                unused = [c for c in schema.columns if c not in spoken_for and c not in included]
                sampled_text += filter(_might_be_numbers, unused)
        if call.metric.on_globe and features:
            left_out |= dict.fromkeys(features, "not the latitude or longitude")
            features = coordinates.for_haversine(features, bool(named))
            if others := [column.name for column in included if column not in features]:
                raise ArgumentError(
                    f"haversine measures between places alone, so it cannot use {show(others)}. Leave include "
                    "out, or name them in partition_by to keep their values apart."
                )
        _check_weighted(weights, features, included)
        if "previous" in auxiliaries and auxiliaries["previous"].column in features:
            raise ArgumentError(
                f"previous names {show(call['previous'])}, so it cannot be a feature too. Leave it out of columns "
                "and include."
            )

    left_out = {column: why for column, why in left_out.items() if column not in features}
    return Selection(
        tuple(features),
        not named,
        included,
        partition,
        auxiliaries,
        left_out,
        tuple(sampled_text),
        unread,
        schema,
    )


def column_weights(call: Call, schema: Schema) -> dict[SourceColumn, float]:
    """The weights that the call gives. A column of weight 0 is no feature."""
    given = call.options.get("column_weights") or {}
    return {schema.find(name, "column_weights"): weight for name, weight in given.items()}


def _check_weighted(
    weights: Mapping[SourceColumn, float], features: Sequence[SourceColumn], included: Sequence[SourceColumn]
) -> None:
    if unused := [column.name for column, weight in weights.items() if weight and column not in features]:
        raise ArgumentError(
            f"column_weights names {show(unused)}, which the features do not include. Leave that weight out, or add "
            f"include := {show([*(column.name for column in included), *unused])}."
        )


def _find_all(call: Call, schema: Schema, option: str) -> tuple[SourceColumn, ...]:
    found = [schema.find(name, option) for name in call.options.get(option) or ()]
    if option == "columns" and len(set(found)) < len(found):
        twice = next(column for column in found if found.count(column) > 1)
        raise ArgumentError(f"columns names {show(twice.name)} twice. Name each feature once.")
    return tuple(dict.fromkeys(found))


def _find_auxiliaries(call: Call, schema: Schema) -> dict[str, AuxiliaryColumn]:
    auxiliaries = {}
    for option in call.function.all_options:
        if isinstance(option.kind, Column) and call[option.name] is not None:
            if call[option.name] == option.default and schema.get(option.default) is None:
                raise ArgumentError(
                    f"the source has no column {show(call[option.name])}. Give it labelled rows, as in "
                    f"'FROM kmeans(''points'', 3)', or name the column of labels with {option.name} := 'name'."
                )
            column, reading = schema.find(call[option.name], option.name), option.kind.reading
            if column.kind not in (*_KINDS_READ_AS.get(reading, (column.kind,)), "text"):
                wanted = "a date, a timestamp or a number" if reading == "time" else "a number"
                raise ArgumentError(
                    f"{option.name} names {show(column.name)}, of type {column.type}, but it must be {wanted}. "
                    "Cast it in a query as the source."
                )
            if reading == "time" and column.kind != "text":
                _check_durations(call, column)
            auxiliaries[option.name] = AuxiliaryColumn(column, reading)
    return auxiliaries


def _needs_a_cast(auxiliary: AuxiliaryColumn) -> bool:
    return auxiliary.column.kind == "text" and auxiliary.reading in _KINDS_READ_AS


def _check_durations(call: Call, time: SourceColumn) -> None:
    for option, length in call.given_as(Duration).items():
        if isinstance(length, Microseconds) != (time.kind == "time"):
            wanted = (
                "an interval, such as INTERVAL 10 MINUTE" if time.kind == "time" else "a number in its units"
            )
            raise ArgumentError(f"{show(time.name)} is of type {time.type}, so {option} must be {wanted}.")


def _check_named(features: list[SourceColumn]) -> list[SourceColumn]:
    if not features:
        raise ArgumentError("exclude removes all that columns names. Leave exclude out.")
    _check_types("columns", features)
    return features


def _check_included(included: Sequence[SourceColumn], excluded: Sequence[SourceColumn]) -> None:
    if both := [column.name for column in included if column in excluded]:
        raise ArgumentError(
            f"include and exclude both name {show(both)}. Name each column in only one of them."
        )
    _check_types("include", included)


def _check_types(option: str, features: Sequence[SourceColumn]) -> None:
    for column in features:
        if column.kind == "other":
            raise ArgumentError(
                f"{option} names {show(column.name)}, of type {column.type}, which cannot be a feature. A feature "
                "is a number, boolean, date, time, text, enum, list of numbers or point: cast it in a query as "
                "the source."
            )


def _why_not(column: SourceColumn, output: str) -> str | None:
    if column.kind not in NUMBERS + SEQUENCES:
        return "not numeric"
    if column.kind == "integer" and names.is_key(column.name):
        return "named like a key"
    if names.is_added(column.name, output):
        return "added by an earlier run"
    return None


def _why_not_offered(column: SourceColumn, output: str) -> str | None:
    """To a function that decides from the rows which columns it will use."""
    if column.kind == "other":
        return "of a type that cannot be a feature"
    if column.kind in CATEGORIES and names.is_key(column.name):
        return "named like a key"
    return _why_not(column if column.kind in NUMBERS else column.as_type("DOUBLE"), output)


def _ordering_column(
    auxiliaries: Mapping[str, AuxiliaryColumn], excluded: Sequence[SourceColumn]
) -> list[SourceColumn]:
    """With no other feature, a number that orders the rows is cut into its natural breaks."""
    ordering = [auxiliary.column for auxiliary in auxiliaries.values() if auxiliary.reading == "order"]
    return [column for column in ordering if column.kind in NUMBERS and column not in excluded]


def _might_be_numbers(column: SourceColumn) -> bool:
    return column.kind == "text" and not names.is_key(column.name) and not names.is_code(column.name)
