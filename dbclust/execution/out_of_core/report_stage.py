"""A table of a function's own, such as a model, for a source over the memory budget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbclust.algorithms.primitives.blocks import Records
from dbclust.execution.out_of_core.final_stage import FinalStage
from dbclust.execution.out_of_core.groups import GroupFit
from dbclust.execution.out_of_core.reading import TableReader
from dbclust.features.dataset import Dataset
from dbclust.features.rows import SourceBlock

Columns = dict[str, Any]

_NO_ANSWERS = np.empty(0, [("row", np.int64)])


@dataclass(frozen=True)
class ReportStage(FinalStage):
    """No row gets an answer. An engine calls `route` and `work` as for a method, and then `report`.

    summarize: what the report needs of a batch of small groups.
    combine: the report, from those summaries and the large groups' outcomes.
    """

    summarize: Callable[[Dataset], Any]
    combine: Callable[[TableReader, list[Any], Mapping[int, GroupFit]], Columns]

    def or_report(self) -> "ReportStage | Columns":
        """The report itself, where there are no small groups to wait for."""
        return self if self.has_tiles else self.report({})

    def route(self, block: SourceBlock) -> tuple[Records, list[tuple[int, Records]]]:
        tiles = [tile for encoded in self.reader.encoded(block) for tile in self.batches(encoded)]
        return _NO_ANSWERS, tiles

    def work(self, key: int, records: Records) -> tuple[Records, Any, list[tuple[int, Records]]]:
        return _NO_ANSWERS, self.summarize(self.dataset(records)), []

    def report(self, summaries: Mapping[int, Any]) -> Columns:
        return self.combine(self.reader, list(summaries.values()), self.outcomes)
