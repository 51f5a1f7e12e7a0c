"""Format 1's `state` as format 2's. Nothing else in the two formats differs, and no other code knows format 1."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.model_protocol import ByGroup
from dbclust.algorithms.primitives.segments import sizes_of
from dbclust.features.encoding import Form
from dbclust.features.transforms.pipeline import Pipeline
from dbclust.features.transforms.steps import FAR_OUT, Scale
from dbclust.functions.registry import all_metrics
from dbclust.models.signature import Signature
from dbclust.models.state import Settings, flat_numbers, list_bounds, pack_states


def from_format_1(signature: Signature, states: Any) -> Any:
    """`states` has one for each group."""
    old, metric = json.loads(states.field("settings")[0].as_py()), all_metrics()[signature.metric]
    forms = [texts and Form.ONE_HOT.value for texts in old["categories"]]
    settings = Settings(
        old["options"], metric.name, old["widths"], old["categories"], forms, old["times"], [], []
    )
    has_radius = states.field("eps").is_valid().to_numpy(zero_copy_only=False)
    has_weight = has_radius | (sizes_of(list_bounds(states.field("clusters"))) > 0)
    fitted, features = states.filter(has_weight), sum(settings.widths)

    pipeline = Pipeline(metric)
    weightless = pack_states(settings, pipeline, {}, len(states) - len(fitted))
    if signature.scale != "none":
        offsets, divisors = (
            flat_numbers(fitted.field(name)).reshape(-1, features) for name in ("offsets", "divisors")
        )
        departures = np.full((len(fitted), 1), FAR_OUT)
        pipeline = pipeline.then(Scale(offsets, np.where(divisors > 0, divisors, np.inf), departures))

    bounds, width = (
        list_bounds(fitted.field("clusters")),
        (metric.projected_width or features) + len(signature.time),
    )
    state = {
        "points": ByGroup(flat_numbers(fitted.field("points")).reshape(bounds[-1], width), bounds),
        "clusters": ByGroup(flat_numbers(fitted.field("clusters")), bounds),
    }
    if len(children := flat_numbers(fitted.field("children"))):
        state["children"] = ByGroup(children.reshape(bounds[-1]), bounds)
    if has_radius.any():
        state["eps"] = ByGroup.one_each(fitted.field("eps").to_numpy())
    both = pa.concat_arrays([weightless, pack_states(settings, pipeline, state, len(fitted))])
    return both.take(np.argsort(np.argsort(has_weight, kind="stable")))
