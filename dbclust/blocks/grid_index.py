"""What `grid_index` asks of Python, for a table over the memory budget: the refusals, and each group's scaling."""

from collections.abc import Mapping, Sequence

from dbclust.algorithms.points import Floats, Ints
from dbclust.blocks import groups, overview
from dbclust.blocks.passes import Group, Passes
from dbclust.blocks.reports import Columns, ReportEnding
from dbclust.features.dataset import Dataset
from dbclust.features.space import Space
from dbclust.indexing.building import scaling_columns
from dbclust.request import Request

# Some groups' codes, which are their first rows; their offsets; their divisors.
_Scalings = tuple[Ints, Floats | None, Floats | None]


def fit_scalings(
    request: Request, count: int, text_samples: Sequence[Sequence[str | None]]
) -> Passes[ReportEnding | Columns]:
    reading = yield from overview.read_table(request, count, text_samples)
    if request.call.scale == "none":
        return scaling_columns([], [])
    layout = yield from groups.lay_out(reading, count)
    outcomes = yield from groups.for_each_group(reading, layout.large, _nothing_but_scaling)
    return ReportEnding(reading, layout, outcomes, _of_batch, _combine).or_report()


def _nothing_but_scaling(group: Group) -> Passes[None]:
    yield from ()


def _of_batch(dataset: Dataset) -> _Scalings:
    return dataset.group_codes(), dataset.space.offset, dataset.space.divisor


def _combine(
    reading: overview.Reading, batches: list[_Scalings], large: Mapping[int, groups.Outcome]
) -> Columns:
    fitted = [outcome.group for outcome in large.values() if outcome.group]
    codes, spaces = [group.code for group in fitted], [group.space for group in fitted]
    for own_codes, offset, divisor in batches:
        codes += own_codes.tolist()
        spaces.append(Space(reading.call.metric, offset, divisor))
    return scaling_columns(codes, spaces)
