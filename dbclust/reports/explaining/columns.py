"""The columns that an explanation describes, and the blocks in which an engine sends them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Floats
from dbclust.execution.request import Request
from dbclust.features import names
from dbclust.features.rows import as_numpy
from dbclust.features.schema import CATEGORIES, NUMBERS, SourceColumn, alias
from dbclust.functions.reports._labelled import Explanation

# A block is an Arrow table of labelled rows: these columns, and then one for each that is described.
# Clusters, noise among them, are numbered from 0 through all groups in the order of their keys and labels.
# Groups are numbered from 0 too, and `is_noise` is 0 or 1.
LEADING = ("cluster", "group", "is_noise", "weight")


class ColumnRole(Enum):
    """What a column is to an explanation, and how it is sent."""

    NUMBER = auto()  # a DOUBLE, unless it `is_sent_exactly`
    BOOLEAN = auto()  # 0 or 1
    TIME = auto()  # microseconds, as a DOUBLE
    CATEGORY = auto()  # text
    OPAQUE = auto()  # 0, or NULL: only its gaps are told


class Described(NamedTuple):
    column: SourceColumn
    role: ColumnRole

    @property
    def is_sent_exactly(self) -> bool:
        """A DOUBLE could not tell on which side of a bound some of its values lie."""
        return self.role is ColumnRole.NUMBER and self.column.type.startswith(
            ("DECIMAL", "BIGINT", "UBIGINT")
        )


def described_columns(request: Request) -> list[Described]:
    """Those that `columns` names. By default, all but the labels, groups and weights, and what a method added."""
    call, selection, source = request.call, request.selection, request.schemas["source"]
    if compared := _compared(request):
        return [Described(column, ColumnRole.NUMBER) for column in compared]
    if call["columns"]:
        return [Described(column, _role(column)) for column in selection.features]
    left_out = {*selection.partition, *(auxiliary.column for auxiliary in selection.auxiliaries.values())}
    left_out |= {source.find(name, "exclude") for name in call["exclude"] or ()}
    return [
        Described(column, ColumnRole.CATEGORY if _is_numbered_category(column) else _role(column))
        for column in source.columns
        if column not in left_out and not names.is_added(column.name, call["output"])
    ]


def cluster_keys(request: Request) -> list[SourceColumn]:
    """The columns that tell one cluster from another: the group's, and then the labels."""
    return [*request.selection.partition, request.selection.auxiliaries["output"].column]


def counted_rows(request: Request) -> str:
    """The condition on the source's rows, in any dialect."""
    return "true" if _compared(request) else f"{alias(cluster_keys(request)[-1])} IS NOT NULL"


def _compared(request: Request) -> list[SourceColumn]:
    function = request.call.function
    options = function.compares if isinstance(function, Explanation) else ()
    return [request.selection.auxiliaries[option].column for option in options]


def _is_numbered_category(column: SourceColumn) -> bool:
    """The mean of `store_id` or `zip` says nothing."""
    return column.kind == "integer" and (names.is_key(column.name) or names.is_code(column.name))


def _role(column: SourceColumn) -> ColumnRole:
    if column.kind == "time" and column.type not in ("TIME WITH TIME ZONE", "TIME_NS"):
        return ColumnRole.TIME
    roles = dict.fromkeys(NUMBERS, ColumnRole.NUMBER) | dict.fromkeys(CATEGORIES, ColumnRole.CATEGORY)
    return (roles | {"boolean": ColumnRole.BOOLEAN}).get(column.kind, ColumnRole.OPAQUE)


def as_block(batches: Sequence[Any]) -> Any:
    table = pa.Table.from_batches(batches).combine_chunks()
    return table.rename_columns([*LEADING, *table.column_names[len(LEADING) :]])


def column_of(block: Any, place: int) -> Any:
    """The described column at that place, as one array."""
    column = block.column(len(LEADING) + place)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_floats(numbers: Any) -> Floats:
    """NaN for NULL. A stored NaN becomes infinity, since SQL sorts it above every number."""
    values: Floats = as_numpy(numbers.cast(pa.float64(), safe=False))
    if pa.types.is_decimal(numbers.type) and numbers.type.scale <= 15:
        return values.round(numbers.type.scale)  # Arrow's cast may miss the nearest float
    if np.count_nonzero(np.isnan(values)) > numbers.null_count:
        is_null = numbers.is_null().to_numpy(zero_copy_only=False)
        return np.where(is_null, np.nan, np.where(np.isnan(values), np.inf, values))
    return values
