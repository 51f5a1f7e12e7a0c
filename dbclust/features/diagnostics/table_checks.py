"""Features that do not go together: embeddings or places beside numbers, gaps, and units far apart."""

from collections.abc import Iterator, Sequence

import numpy as np

from dbclust.features import coordinates
from dbclust.features.diagnostics import statistics
from dbclust.features.diagnostics.evidence import Evidence, in_words, names_of
from dbclust.features.diagnostics.findings import Finding, Remedy
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.functions.calls import Call
from dbclust.functions.options import Distance, Length
from dbclust.runtime.messages import show
from dbclust.runtime.passes import Passes

_MOST_ROWS_LOST = 0.2
# Of the variance: the most for one feature of two, or of more; and the least for any majority of the features.
_MOST_OF_TWO, _MOST_OF_MANY, _LEAST_FOR_MOST = 0.999, 0.95, 0.01
# As degrees this is over 1,000 km, so a radius from here up was meant as metres.
_LEAST_METRES = 10


def sequence_beside_others(evidence: Evidence) -> Iterator[Finding]:
    call, defaults = evidence.call, evidence.defaults
    column = next((column for column in defaults if column.kind in SEQUENCES), None)
    if column is None or len(defaults) == 1 or call.scale == "auto" or call.metric.scales_by_range:
        return
    others = names_of(other for other in defaults if other != column)
    message = (
        f"{show(column.name)} is {'an embedding' if column.kind == 'vector' else 'a geometry'} beside other "
        f"numeric columns. Use columns := {show([column.name])} for it alone, or columns := {show(others)} for "
        "the others."
    )
    if evidence.offers("scale", "auto"):
        message += " scale := 'auto' uses all, and gives it the say of one column."
    uses_others = any(weight and other != column for other, weight in evidence.weights.items())
    remedy = Remedy({"scale": "auto"} if uses_others else {"columns": [column.name]})
    yield Finding([column], message, remedy, from_rows=False)


def places(evidence: Evidence) -> Iterator[Finding]:
    call, selection = evidence.call, evidence.selection
    if call.metric.on_globe:
        for column in filter(coordinates.is_projected, selection.features):
            message = (
                f"{show(column.name)} is in a projected coordinate system, so it holds lengths and not degrees. "
                "Use metric := 'euclidean', which measures in that system's unit."
            )
            yield Finding([column], message, Remedy({"metric": "euclidean", "columns": [column.name]}), False)
        return
    if not may_hold_places(call):
        return
    points = [column for column in selection.features if _is_on_the_globe(evidence, column)]
    place = coordinates.named_pair(selection.features) or points[:1]
    others = [column for column in selection.features if column not in place]
    is_one_of_many = others and not selection.by_default and call.scale != "none"
    if place and not is_one_of_many:
        yield _choice_of_metric(evidence, place, others)


def may_hold_places(call: Call) -> bool:
    """Whether the call leaves open how to measure them. `scale := 'auto'` takes a place as one column."""
    return call.options.get("metric") is None and call.scale != "auto"


def _is_on_the_globe(evidence: Evidence, column: SourceColumn) -> bool:
    """Where only a register of codes could tell a geometry's system, its coordinates do."""
    if coordinates.has_unknown_system(column) and column in evidence.statistics:
        own = evidence.statistics[column]
        return own.missing < own.rows and bool((np.maximum(-own.low, own.high)[:2] <= (180, 90)).all())
    return coordinates.is_geographic(column)


def _choice_of_metric(evidence: Evidence, place: list[SourceColumn], others: list[SourceColumn]) -> Finding:
    call, selection = evidence.call, evidence.selection
    start = f"latitude and longitude are in {in_words(place)}."
    as_numbers = "metric := 'euclidean' to use the degrees as plain numbers"
    as_numbers += f", with the other {len(others)} features" if others[1:] else ""
    latitude = evidence.statistics.get(place[0]) if place[1:] else None
    can_measure_metres = (
        evidence.offers("metric", "haversine")
        and call.scale == "none"
        and not evidence.weights
        and set(selection.included) <= set(place)
        and (latitude is None or max(-latitude.low[0], latitude.high[0]) <= 90)
    )
    if not can_measure_metres:
        return Finding(place, f"{start} Add {as_numbers}.", Remedy({"metric": "euclidean"}), from_rows=False)

    on_the_earth: dict[str, object] = {"metric": "haversine"}
    if others and not (selection.by_default and coordinates.has_one_place(selection.features)):
        on_the_earth["columns"] = names_of(place)
    spelt = ", ".join(f"{option} := {show(value)}" for option, value in on_the_earth.items())
    dropping = f" between the places alone, which leaves out {in_words(others)}" if others else ""
    message = f"{start} Add {spelt} to measure metres on the Earth{dropping}; or {as_numbers}."
    means_metres = any(radius >= _LEAST_METRES for radius in call.given_as(Length).values())
    is_about_places = not others or (means_metres and len(others) <= 2)
    remedy = Remedy(on_the_earth if is_about_places else {"metric": "euclidean"})
    return Finding(place, message, remedy, from_rows=False)


def gaps(evidence: Evidence) -> Passes[list[Finding]]:
    """It is the share of rows that counts: a few gaps in each of many columns lose nearly all."""
    shares = {c: own.missing_share for c, own in evidence.measured_defaults.items() if own.missing}
    share = sum(shares.values())
    if evidence.call.options.get("missing") is not None or not _is_too_many(share):
        return []
    if len(read := [column for column in shares if column in evidence.spans]) > 1:
        count = yield from statistics.count_rows_with_gaps([evidence.spans[column] for column in read])
        share = min(1.0, share - sum(shares[column] for column in read) + count / evidence.rows)
    if not _is_too_many(share):
        return []

    columns = sorted(shares, key=lambda column: -shares[column])
    found = f"{show(columns[0].name)} has no value in {shares[columns[0]]:.0%} of the rows"
    if columns[1:]:
        # Of a column that a remedy casts, only a sample is known, and its gaps may be in the same rows as others'.
        lost = f"{share:.0%} of the" if len(read) == len(columns) else "some"
        found = f"{lost} rows would get no cluster: {found}, and there are gaps in {in_words(columns[1:])}."
    else:
        found += ", which would get no cluster."
    if not evidence.offers("missing", "skip"):
        advice = f"Add {evidence.including(columns)} to accept that."
        return [Finding(columns, f"{found} {advice}", Remedy(include=names_of(columns)))]
    # A median is no place for a row to be.
    if not evidence.call.metric.on_globe:
        advice = (
            "Add missing := 'impute' to fill each gap with the median, or missing := 'skip' to accept that."
        )
        return [Finding(columns, f"{found} {advice}", Remedy({"missing": "impute"}))]
    return [Finding(columns, f"{found} Add missing := 'skip' to accept that.", Remedy({"missing": "skip"}))]


def _is_too_many(share: float) -> bool:
    return share > _MOST_ROWS_LOST + 1e-12


def may_drown(call: Call) -> bool:
    """Whether the call leaves the features in units that the user has not vouched for."""
    return call.options.get("scale") is None and not (call.metric.on_globe or call.metric.scales_by_range)


def drowned_features(evidence: Evidence) -> Iterator[Finding]:
    """Whether one feature has nearly all of the say, or most have nearly none."""
    call, defaults = evidence.call, evidence.measured_defaults
    if not defaults or not may_drown(call):
        return
    sizes = {column: _deviation_and_range(evidence, column) for column in evidence.selection.features}
    # A column that `include` names may be drowned, but is not held to drown the others.
    largest = max(sizes[column][0] for column in defaults)
    columns = sorted((c for c in sizes if 0 < sizes[c][0] <= largest), key=lambda column: -sizes[column][0])
    if len(columns) < 2:
        return
    deviations, ranges = np.array([sizes[column] for column in columns]).T
    shares = np.square(deviations / largest)
    shares /= shares.sum()
    # A pixel that is seldom lit varies little, but has its full say in the rows where it is.
    narrow = np.flatnonzero(ranges < ranges[0] / 2)[::-1]
    drowned = narrow[np.cumsum(shares[narrow]) < _LEAST_FOR_MOST]

    if shares[0] > (_MOST_OF_TWO if len(columns) == 2 else _MOST_OF_MANY):
        leading = columns[:1]
        found = f"holds {np.floor(shares[0] * 1e4) / 1e4:.2%} of the variance, so the other features"
    elif len(drowned) > len(columns) / 2:
        leading = columns[: 1 + np.searchsorted(np.cumsum(shares), 0.7)]
        found = (
            f"{'hold' if leading[1:] else 'holds'} {shares[: len(leading)].sum():.0%} of the variance, and "
            f"{len(drowned)} of the {len(columns)} features share under {_LEAST_FOR_MOST:.0%}, so they"
        )
    else:
        return
    yield _choice_of_scale(evidence, leading, f"{in_words(leading)} {found} would hardly count.")


def _deviation_and_range(evidence: Evidence, column: SourceColumn) -> tuple[float, float]:
    """Halves of both, which cannot overflow. Categories are about as far apart as 0 and 1."""
    own, weight = evidence.statistics.get(column), evidence.weights.get(column, 1.0)
    if own is None or own.spread is None:
        return (weight * 0.35, weight * 0.7) if column.kind in CATEGORIES else (0.0, 0.0)
    return weight * np.hypot.reduce(own.spread.deviations / 2), weight * (own.high / 2 - own.low / 2).max()


def _choice_of_scale(evidence: Evidence, leading: Sequence[SourceColumn], found: str) -> Finding:
    scale = "auto" if evidence.offers("scale", "auto") else "standard"
    radii = "".join(f" ({name} is then in scaled units)" for name in evidence.call.given_as(Distance))
    advice = f"Add scale := {show(scale)} to weigh them alike{radii}, or scale := 'none' to keep their units."
    return Finding(leading, f"{found} {advice}", Remedy({"scale": scale}))
