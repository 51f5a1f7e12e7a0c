"""From the totals of the measured rows to `cluster_drift`'s table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import NOISE, Flags, Floats, Ints
from dbclust.algorithms.primitives.segments import bounds_of, per_row, places_in_group, sizes_of
from dbclust.algorithms.scores.members import owners
from dbclust.execution.answers import to_arrow
from dbclust.models.baseline import BASELINE, FARTHEST, Baseline, ClusterFinder
from dbclust.models.drift import verdicts
from dbclust.models.drift.request import REPORT_TYPES, TALLIES
from dbclust.models.drift.verdicts import Rates
from dbclust.models.keys import UNSEEN
from dbclust.models.loading import Model

_REASONS = np.array([None, "share", "distance", "share and distance"], object)
_TESTS_A_CLUSTER = 4  # its share, up and down, and its rows past two cuts


class _Cells:
    """For each of the source's groups, a cell for the rows that fit no cluster, then one for each cluster."""

    def __init__(self, model: Model, groups: Ints) -> None:
        has_noise = model.numbers[model.bounds[:-1]] == NOISE
        counts = np.append(sizes_of(model.bounds) - has_noise, 0)[groups]
        self.bounds = bounds_of(counts + 1)
        self.group, is_first = owners(self.bounds), places_in_group(self.bounds) == 0
        self.in_model = ~is_first | np.append(has_noise, False)[groups][self.group]
        places = per_row(model.bounds[groups + 1] - counts - 1, self.bounds) + places_in_group(self.bounds)
        places[~self.in_model] = -1
        self.numbers = np.append(model.numbers, np.int32(NOISE))[places]
        self.sizes = np.append(model.sizes, 0)[places]
        both = zip(Baseline.of(model), Baseline.of_sizes(np.zeros(1)), strict=True)
        self.baseline = Baseline._make(np.concatenate(pair)[places] for pair in both)

    def totals(self, values: Any) -> Any:
        return np.add.reduceat(values, self.bounds[:-1])

    def shares(self, weights: Floats) -> Floats:
        return np.asarray(weights / self.totals(weights)[self.group])

    def rates(self, weights: Floats, squares: Floats) -> Rates:
        """Unequal weights say less than as many equal ones (Kish), and a cluster's may be the heavier."""
        units = np.fmax(squares / weights, (self.totals(squares) / self.totals(weights))[self.group])
        return Rates(self.shares(weights), self.totals(weights)[self.group] / units)


def drift_report(model: Model, tallies: Any) -> dict[str, Any]:
    """`tallies` is an Arrow table with TALLIED_BY, TALLIES and `part`, which counts the source's groups from 0.

    The report's columns come in order, after each row's `part`.
    """
    types = {"part": "BIGINT", **REPORT_TYPES}
    if not len(tallies):
        return to_arrow({"part": np.empty(0, np.int64)}, types)
    parts, is_labelled = np.asarray(tallies["part"]), np.asarray(tallies["cluster"].is_valid())
    groups = np.empty(parts.max() + 1, np.int64)
    groups[parts] = np.asarray(tallies["model_group"])
    cells = _Cells(model, groups)
    places = ClusterFinder(cells.numbers, cells.bounds)(
        parts, np.asarray(tallies["cluster"].fill_null(NOISE))
    )
    totals = {name: np.asarray(tallies[name].cast(pa.float64()).fill_null(0)) for name in TALLIES}
    now: dict[str, Any] = {
        name: np.bincount(places, np.where(is_labelled, own, 0), len(cells.group))
        for name, own in totals.items()
    }
    with np.errstate(all="ignore"):
        by_cell, whole = _compare(cells, now)

    whole["skipped_rows"] = np.bincount(parts, totals["row_count"] * ~is_labelled, len(groups))
    whole["drifted"][groups == UNSEEN] = True
    knows_distances = np.array([BASELINE in part.state for part in model.parts])[model.part_of[groups]]
    notes = {
        "the model has not seen this group": groups == UNSEEN,
        "no row can be labelled": whole["size"] == 0,
        "shares only: refit the model to compare distances too": ~knows_distances
        & ~whole["drifted"].astype(np.bool_),
    }
    for note, applies in reversed(notes.items()):
        whole["reason"][applies] = note

    by_cell |= {
        "part": cells.group,
        "cluster": cells.numbers,
        "skipped_rows": np.full(len(cells.group), np.nan),
    }
    whole |= {"part": np.arange(len(groups)), "cluster": np.full(len(groups), np.nan)}
    shown = np.flatnonzero(np.r_[cells.in_model | (now["weights"] > 0), np.ones(len(groups), np.bool_)])
    columns = {name: np.concatenate([by_cell[name], whole[name]])[shown] for name in types}
    order = np.argsort(columns["part"], kind="stable")
    return to_arrow(
        {
            name: own[order] if own.dtype.kind in "if" else own[order].tolist()
            for name, own in columns.items()
        },
        types,
    )


def _compare(cells: _Cells, now: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The columns for the cells, and for the groups."""
    baseline, needed = cells.baseline, verdicts.evidence_needed(_TESTS_A_CLUSTER * len(cells.group))
    held_out = cells.rates(baseline.weights, baseline.weights * baseline.units)
    before, current = (
        held_out._replace(shares=cells.shares(cells.sizes)),
        cells.rates(now["weights"], now["squares"]),
    )
    # New rows fall as the training rows did when held out, and those rows themselves as they were fitted.
    ends = np.sort([before.shares, held_out.shares], axis=0)
    expected = held_out._replace(shares=np.clip(current.shares, *ends))
    moved = verdicts.has_changed(expected, current, verdicts.SHARE_ODDS, needed)
    # Many clusters may each change by too little to show.
    are_unlike = verdicts.are_unlike(
        cells.totals(verdicts.log_ratios(expected, current)), cells.totals(cells.in_model * 1.0), needed
    )
    all_moved = are_unlike & (cells.totals(verdicts.stability(expected, current)) >= verdicts.WHOLE_PSI)
    farther, all_farther = _lie_farther(cells, now, needed)

    has_distance, psi = baseline.distances < FARTHEST, verdicts.stability(before, current)
    has_rows = cells.totals(now["weights"]) > 0
    by_cell = {
        "size": now["weights"],
        "share_before": before.shares,
        "share_now": current.shares,
        "distance_before": np.where(has_distance, baseline.distances, np.nan),
        "distance_now": now["distances"] / now["measured"],
        "psi": psi,
        **_verdicts(moved, farther, has_rows[cells.group]),
    }
    measured = baseline.weights * has_distance
    whole = {
        "size": cells.totals(now["weights"]),
        "share_before": np.where(cells.totals(cells.sizes) > 0, 1.0, np.nan),
        "share_now": np.where(has_rows, 1.0, np.nan),
        "distance_before": cells.totals(measured * np.where(has_distance, baseline.distances, 0))
        / cells.totals(measured),
        "distance_now": cells.totals(now["distances"]) / cells.totals(now["measured"]),
        "psi": cells.totals(psi),
        **_verdicts(
            all_moved | (cells.totals(moved) > 0), all_farther | (cells.totals(farther) > 0), has_rows
        ),
    }
    return by_cell, whole


def _lie_farther(cells: _Cells, now: Mapping[str, Floats], needed: float) -> tuple[Flags, Flags]:
    """Whether more rows lie past a cut of their cluster than should: in each cell, and in each group's together."""
    baseline = cells.baseline
    by_cell, whole = np.zeros(len(cells.group), np.bool_), np.zeros(len(cells.bounds) - 1, np.bool_)
    old_rows = baseline.weights / baseline.units
    for cuts, beyond, past in zip(
        baseline.cuts.T, baseline.beyond.T, (now["past_middle"], now["past_edge"]), strict=True
    ):
        weights, squares, past = (own * (cuts < FARTHEST) for own in (now["weights"], now["squares"], past))
        # A new row is as likely to take any rank among the old, so it may pass even the farthest.
        expected = (beyond * old_rows + 1) / (old_rows + 1)
        current = Rates(past / weights, weights**2 / squares)
        by_cell |= verdicts.has_risen(Rates(expected, old_rows), current, verdicts.DISTANCE_ODDS, needed)
        mix, total = cells.shares(weights), cells.totals(weights)
        before = Rates(
            cells.totals(mix * expected), 1 / cells.totals(np.where(mix > 0, mix**2 / old_rows, 0))
        )
        current = Rates(cells.totals(past) / total, total**2 / cells.totals(squares))
        whole |= verdicts.has_risen(before, current, verdicts.DISTANCE_ODDS, needed)
    return by_cell, whole


def _verdicts(moved: Flags, farther: Flags, has_rows: Flags) -> dict[str, Any]:
    return {
        "drifted": np.where(has_rows, moved | farther, np.array(None)),
        "reason": _REASONS[moved + 2 * farther],
    }
