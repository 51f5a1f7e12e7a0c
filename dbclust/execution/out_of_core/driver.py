"""A method on a table over the memory budget, from the first pass to the labels."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dbclust.algorithms.primitives.blocks import Block, ByBlock, ByTile, Group
from dbclust.algorithms.primitives.cluster_lists import in_number_order
from dbclust.algorithms.primitives.cluster_sizes import count_clusters
from dbclust.algorithms.primitives.points import NOISE, Clustering, Labels
from dbclust.execution import in_memory
from dbclust.execution.out_of_core import groups, renumbering
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.execution.out_of_core.reading import read_table
from dbclust.execution.out_of_core.sizes import too_large
from dbclust.execution.request import Request
from dbclust.features.dataset import FeatureSpace
from dbclust.functions.calls import Call
from dbclust.functions.declarations import load
from dbclust.runtime.passes import Passes


def label(request: Request, count: int, text_samples: Sequence[Sequence[str | None]]) -> Passes[FinalStage]:
    """Passes over `SourceBlock`s. Small groups are clustered whole, in batches, and large ones by more passes."""
    call = request.call
    reader = yield from read_table(request, count, text_samples)
    layout = yield from groups.lay_out(reader, count)
    if layout.large and not call.function.blocks:
        raise too_large(call, max(layout.large.values()), reader.encoding.width)
    steps: groups.GroupSteps = partial(label_group, call)
    highest, old_count = None, 0
    if "previous" in request.selection.auxiliaries:
        highest, highest_of_all = yield from renumbering.find_highest(reader, list(layout.large))
        old_count = max(highest_of_all + 1, call["next_number"] or 0)
        steps = partial(renumbering.keeping_numbers, call, highest, steps)
    outcomes = yield from groups.for_each_group(reader, layout.large, steps)
    return FinalStage(reader, layout, outcomes, highest=highest, old_count=old_count)


def label_group(call: Call, group: Group, space: FeatureSpace) -> Passes[ByBlock | ByTile]:
    if call.leaves_k_to_choose:
        call = yield from load("dbclust.choosing.best_k:with_sampled_k")(call, group, space)
    options = in_memory.own_options(call, space)
    result: ByBlock | ByTile = yield from load(call.function.blocks)(group, **options)
    if isinstance(result, ByTile) or result.numbered:
        return result
    counted = yield from count_clusters(result.label)
    numbers = np.full(counted.labels.max(initial=0) + 2, NOISE, np.int32)
    numbers[counted.labels] = counted.numbers()
    return ByBlock(partial(_renumbered, result.label, counted.labels, numbers), numbered=True)


def _renumbered(
    label: Callable[[Block], Clustering], used: Labels, numbers: Labels, block: Block
) -> Clustering:
    found = label(block)
    columns = in_number_order(
        found.columns, used, numbers[used], np.array([0, len(used)]), block.points.bounds
    )
    return Clustering(numbers.take(found.labels), columns, numbered=True)
