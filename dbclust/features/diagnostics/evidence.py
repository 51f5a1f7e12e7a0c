"""What a check may look at."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dbclust.features.choice import Selection, column_weights
from dbclust.features.diagnostics.findings import Remedy
from dbclust.features.diagnostics.statistics import ColumnStatistics, Spans
from dbclust.features.schema import SourceColumn
from dbclust.functions.calls import Call
from dbclust.runtime.messages import show

_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Evidence:
    """The call and its selection, as the remedies so far leave them. Before the scan there is nothing else.

    samples: cells of the sampled text columns.
    spans: where each column that was read lies in a block.
    statistics: of those and, from its sample, of each column that a remedy casts to numbers.
    """

    call: Call
    selection: Selection
    rows: int = 0
    samples: Mapping[SourceColumn, Sequence[str | None]] = field(default_factory=dict)
    spans: Spans = field(default_factory=dict)
    statistics: dict[SourceColumn, ColumnStatistics] = field(default_factory=dict)

    @property
    def defaults(self) -> list[SourceColumn]:
        """The features that the user has not named."""
        selection = self.selection
        return [c for c in selection.features if c not in selection.included] if selection.by_default else []

    @property
    def measured_defaults(self) -> dict[SourceColumn, ColumnStatistics]:
        """Empty where the rows are too few to tell anything."""
        known = self.statistics if self.rows >= _FEWEST_ROWS else {}
        return {column: known[column] for column in self.defaults if column in known}

    @cached_property
    def weights(self) -> dict[SourceColumn, float]:
        return column_weights(self.call, self.selection.schema)

    def offers(self, option: str, value: Any) -> bool:
        """Whether the function takes this value for the option."""
        declared = self.call.function.all_options
        return any(own.name == option and own.kind.read(value) is not None for own in declared)

    def excluding(self, columns: Iterable[SourceColumn]) -> str:
        """The option as text. It has what the call excludes already, so that it can be pasted over that."""
        return f"exclude := {show(Remedy(exclude=names_of(columns)).arguments(self.call)['exclude'])}"

    def including(self, columns: Iterable[SourceColumn]) -> str:
        return f"include := {show(Remedy(include=names_of(columns)).arguments(self.call)['include'])}"


def names_of(columns: Iterable[SourceColumn]) -> list[str]:
    return [column.name for column in columns]


def in_words(columns: Sequence[SourceColumn], most: int = 5) -> str:
    """`'a', 'b' and 'c'`, or the first few and a count."""
    words = [show(column.name) for column in columns]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
