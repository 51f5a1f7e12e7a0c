"""How many rows go into memory at a time."""

from typing import NamedTuple

from dbclust import runtime
from dbclust.features.rows import held_width
from dbclust.functions.calls import Call
from dbclust.functions.declarations import Method
from dbclust.functions.registry import all_methods
from dbclust.runtime.errors import TooLargeError
from dbclust.runtime.memory import working_bytes

# Beyond this, more rows at a time cost memory and save no time.
_ENOUGH_ROWS = 1 << 19


class Sizes(NamedTuple):
    """most_rows: what fits the budget. A table or group of no more is clustered as a whole.
    batch_rows: about how many rows of small groups are clustered together.
    block_rows: the most that a pass works on at once. Several threads may each have a block.
    """

    most_rows: int
    batch_rows: int
    block_rows: int


def for_width(width: int) -> Sizes:
    job = runtime.current_job()
    most = max(1, job.memory_budget // working_bytes(1, width))
    batch = min(most // 4, _ENOUGH_ROWS, job.most_in_a_batch)
    return Sizes(most, max(1, batch), max(1, min(most // 8, _ENOUGH_ROWS)))


def too_large(call: Call, count: int, width: int) -> TooLargeError:
    """The refusal of rows that the function can only take all at once."""
    is_group = isinstance(call.function, Method) and call["partition_by"]
    work = f"holding {'a group of ' if is_group else ''}{count:,} rows of {width:,} features"
    way_out = "take a sample (USING SAMPLE) in a query as the source"
    if isinstance(call.function, Method):
        scalable = ", ".join(name for name, method in all_methods().items() if method.blocks)
        way_out += f", or cut the rows into smaller groups with partition_by. These take any size: {scalable}"
    return runtime.over_budget(working_bytes(count, held_width(call, width)), work, way_out)
