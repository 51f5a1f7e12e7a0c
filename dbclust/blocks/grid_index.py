"""What `grid_index` asks of Python, for a table over the memory budget: the refusals, and each group's scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbclust.blocks import groups, overview
from dbclust.blocks.passes import Group, Passes, Records
from dbclust.features.space import Space
from dbclust.indexing.building import scaling_columns
from dbclust.models.passes import SmallGroups
from dbclust.request import Request


@dataclass(frozen=True)
class _Scalings(SmallGroups):
    """A batch's summary is its groups' codes, which are their first rows, and their scalings."""

    def work(self, key: int, records: Records) -> tuple[Records, Any, list[tuple[int, Records]]]:
        dataset = self.dataset(records)
        summary = (records["group"][dataset.group_rows()], dataset.space.offset, dataset.space.divisor)
        return np.empty(0, [("row", np.int64)]), summary, []

    def report(self, summaries: Mapping[int, Any]) -> dict[str, Any]:
        large = {code: outcome.group.space for code, outcome in self.outcomes.items() if outcome.group}
        codes, spaces = list(large), list(large.values())
        for own_codes, *scaling in summaries.values():
            codes += own_codes.tolist()
            spaces.append(Space(self.reading.call.metric, *scaling))
        return scaling_columns(codes, spaces)


def fit_scalings(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[_Scalings | dict[str, Any]]:
    reading = yield from overview.read_table(request, count, text_samples)
    if request.call.scale == "none":
        return scaling_columns([], [])
    layout = yield from groups.lay_out(reading, count)
    ending = _Scalings(
        reading, layout, (yield from groups.for_each_group(reading, layout.large, _nothing_more))
    )
    return ending if ending.has_tiles else ending.report({})


def _nothing_more(group: Group) -> Passes[None]:
    yield from ()
