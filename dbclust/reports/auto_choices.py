"""Measuring `auto_cluster`'s labels as it did. It settles columns, scale and metric as it runs, so that is redone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dbclust import runtime
from dbclust.algorithms.primitives.points import NOISE, Points
from dbclust.choosing.preparations import Preparation, RawTable, preparations
from dbclust.choosing.samples import sample_of
from dbclust.choosing.trials import sample_size, weigh
from dbclust.execution.request import Request
from dbclust.features.dataset import prepare
from dbclust.features.recoding import only_chosen
from dbclust.features.rows import SourceRows
from dbclust.features.schema import Schema
from dbclust.functions.calls import check_call
from dbclust.functions.methods.auto_cluster import FUNCTION as AUTO_CLUSTER
from dbclust.functions.methods.auto_cluster import MOST_CLUSTERS
from dbclust.functions.registry import find_function


def as_chosen(request: Request, rows: SourceRows) -> Iterator[tuple[Request, SourceRows]]:
    """The report's request with each preparation that was chosen, and the rows as that request takes them.

    Only the groups that it was chosen for keep their labels.
    """
    report, labels = request.call, rows.auxiliaries["output"]
    shared = {option.name: report.options.get(option.name) for option in AUTO_CLUSTER.shared_options}
    call = check_call(AUTO_CLUSTER, {"source": report["source"], **shared, **report["chosen_with"]})
    weights = {option: values for option, values in rows.auxiliaries.items() if option == "weight"}
    dataset = prepare(call, request.selection, replace(rows, auxiliaries=weights))
    table, bounds = RawTable(call, dataset.encoding), dataset.points.bounds

    def members(group: int) -> Any:
        return dataset.source_rows(np.arange(bounds[group], bounds[group + 1]))

    def choose(group: int) -> Preparation:
        return _chosen(table, dataset.points.group(group), labels[members(group)])

    alike: dict[object, tuple[Preparation, Any]] = {}
    for group, chosen in enumerate(runtime.run_each(choose, range(dataset.group_count))):
        if (key := (chosen.columns, chosen.scale, chosen.metric)) not in alike:
            alike[key] = chosen, np.full(rows.count, np.nan)
        alike[key][1][members(group)] = labels[members(group)]
    for chosen, own_labels in alike.values():
        yield _as_prepared(
            request, replace(rows, auxiliaries={**rows.auxiliaries, "output": own_labels}), chosen
        )


def _chosen(table: RawTable, points: Points, labels: Any) -> Preparation:
    sample = sample_of(points, sample_size(table), table.call["seed"])
    first, *others = preparations(table, sample.points)
    if not others:
        return first
    best, count = weigh(table, sample)[0], len(np.unique(labels[labels > NOISE]))
    if table.k is None and best.count != count and 0 < count <= MOST_CLUSTERS:  # a k that nothing tells of
        return _chosen(replace(table, call=table.call.with_options(k=count)), points, labels)
    return best.preparation


def _as_prepared(request: Request, rows: SourceRows, chosen: Preparation) -> tuple[Request, SourceRows]:
    report, encoding = request.call, chosen.table.encoding
    function = replace(find_function(report.function.name), refuses_guesses=False)
    own_options = {option.name: report[option.name] for option in function.options}
    named = chosen.for_method(function, own_options)
    # Text that holds numbers has become DOUBLE.
    retyped = {column.position: column for column in encoding.spans}
    source = Schema(tuple(retyped.get(c.position, c) for c in request.schemas["source"].columns))
    prepared = replace(request, call=named.call, schemas={"source": source})
    formats = {column.name.lower(): own for column, own in chosen.table.decisions.number_formats.items()}
    return prepared, only_chosen(rows, request.selection, prepared.selection, formats, named.turns_points)
