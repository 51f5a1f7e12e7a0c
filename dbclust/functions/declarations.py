"""How a function is declared. Macros, checks, flags and the reference page all come from a declaration."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import combinations
from typing import Any, Self

from dbclust.algorithms.distances.table import ALL_METRICS, Metric
from dbclust.functions.options import (
    Boolean,
    Choice,
    Column,
    ColumnWeights,
    Kind,
    MetricChoice,
    Names,
    Relation,
    Text,
    Whole,
)
from dbclust.runtime.memory import COPIES, ROW_BYTES


class FunctionKind(Enum):
    LABELS = auto()  # every source row, with its cluster
    REPORT = auto()  # a table of its own, computed from the features
    FEATURE_REPORT = auto()  # a row for each source column
    EXPLANATION = auto()  # a table about each cluster, from passes over all columns of labelled rows
    TERMS = auto()  # a table about each cluster, which SQL computes from a column of text
    MODEL = auto()
    PREDICTION = auto()  # every source row, labelled by a model a batch at a time
    DRIFT = auto()  # a table from the totals of a prediction
    GRID_INDEX = auto()
    GRID_SEARCH = auto()


@dataclass(frozen=True)
class Option:
    """Left out or NULL, an option has its default. A required one has none.

    same_as: the option that this is only a second name for. A checked call has the value under that name.
    goes_last: it follows the shared options in the signature, since a released function keeps its order.
    needless_with: the options of which any one lets a call leave out this required one.
    """

    name: str
    kind: Kind
    help: str
    default: Any = None
    required: bool = False
    same_as: str = ""
    goes_last: bool = False
    needless_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class Output:
    """A column of the result. With `choices` it is an enum of them, and the algorithm gives positions among them.

    sent_as: the type that `run` gives it, where the plan makes another of that.
    longest: of a method's list with a value for each cluster: from the call's options to its greatest length.
    asked_by: of one that comes on request: whether a call's options ask for it. By default, that of its name does.
    """

    name: str
    type: str
    help: str
    choices: tuple[str, ...] = ()
    sent_as: str = ""
    longest: Callable[[Mapping[str, Any]], int] | None = None
    asked_by: Callable[[Mapping[str, Any]], bool] | None = None

    def is_asked(self, options: Mapping[str, Any]) -> bool:
        return self.asked_by(options) if self.asked_by else bool(options[self.name])

    def option(self) -> Option:
        """The one that asks for a column that comes on request."""
        return Option(self.name, Boolean(), f"Whether to add `cluster_{self.name}`.", False, goes_last=True)


CLUSTER = Output("cluster", "INTEGER", "The label.")
OUTLIER_SCORE = Output("outlier_score", "DOUBLE", "Higher for stranger rows.")
NOISE_ROLE = Output(
    "role",
    "VARCHAR",
    "Under `noise := 'nearest'`: noise for a row that the method left out, and core for any other.",
    choices=("core", "noise"),
    asked_by=lambda options: options["noise"] == "nearest",
)
MODEL_DISTANCE = Output(
    "distance", "DOUBLE", "The distance to the cluster's centre, or to its nearest core row."
)
DRIFT_MEASURES = (
    Output("model_group", "BIGINT", "Which of the model's groups the row is in, or -1."),
    Output("weight", "DOUBLE", "The row's weight."),
    MODEL_DISTANCE,
    Output("level", "TINYINT", "How many of its cluster's baseline distances it lies beyond."),
)


@dataclass(frozen=True)
class StoredAs:
    """protocol: "module:name" of the method's `ModelProtocol`.
    outputs: what a prediction adds after `cluster`. It also has the method's columns `on_request`.
    refit: if its `init` may be a model, the `run` (which takes a `Block`) and the `blocks` of such a call.
    """

    protocol: str
    outputs: tuple[Output, ...] = (MODEL_DISTANCE,)
    refit: tuple[str, ...] = ()


@dataclass(frozen=True)
class OverPairs:
    """How a method runs on the distances that `pairs` give.

    run: "module:function" from `Points` in any number of groups, their `PairGraph` and `options` to a `Clustering`.
    options: those of the method's own that it takes. A call that gives another is refused.
    has_strengths: a pair's value is greater the closer its rows are. `run` gets it negated, so that less is nearer.
    as_graph: if not, `run` gets the `Pairs` as they were listed.
    """

    run: str
    options: tuple[str, ...] = ()
    has_strengths: bool = False
    as_graph: bool = True

    @property
    def meaning(self) -> str:
        return "strength" if self.has_strengths else "distance"


# The model that suits any method: its distinct rows, with their labels.
LABELLED_ROWS = StoredAs("dbclust.algorithms.labelled_rows.model:MODEL")

SOURCE = Option("source", Relation(), "The rows to read.", required=True)
SEED = Option("seed", Whole(0), "The seed for the random draws.", 0)
COLUMNS = Option("columns", Names(may_be_empty=False), "The features. By default, the numeric columns.")
EXCLUDE = Option("exclude", Names(), "Columns to leave out of the default features.")
INCLUDE = Option("include", Names(), "Columns to use beside the default features, such as categories.")
PARTITION_BY = Option("partition_by", Names(), "Columns to group by. Each group is treated on its own.")
WEIGHT = Option("weight", Column(), "A column that says how many copies each row stands for.")
SCALE = Option(
    "scale",
    Choice(("none", "standard", "minmax", "robust", "auto")),
    "How to scale the features. By default, not at all. 'auto' tames long tails, and weighs all columns alike.",
)
MISSING = Option(
    "missing",
    Choice(("skip", "impute")),
    "By default, a row with a missing value gets NULL. 'impute' labels it too.",
)
COLUMN_WEIGHTS = Option(
    "column_weights", ColumnWeights(), "A factor for some columns' differences, applied after scaling."
)
INDEX = Option(
    "index", Relation(), "A stored `grid_index` of the source. The call fails unless it still matches."
)
# A method that makes noise lists this among its options, and has a role or lists `NOISE_ROLE` on request.
NOISE_RULE = Option(
    "noise",
    Choice(("keep", "nearest")),
    "By default noise is -1. Under 'nearest' it joins the cluster of its nearest clustered row.",
    goes_last=True,
)
PAIRS = Option(
    "pairs",
    Relation(),
    "Pairs of rows to use instead of features: two keys, and optionally a distance (for `leiden`, a strength).",
    goes_last=True,
)
KEY = Option(
    "key", Column(reading="category"), "The source column that the keys in `pairs` refer to.", goes_last=True
)
PREVIOUS = Option(
    "previous",
    Column(),
    "A column of the last run's labels. Clusters take those numbers, so that the most rows keep theirs.",
    goes_last=True,
)
NEXT_NUMBER = Option(
    "next_number",
    Whole(0, 2**31),
    "With `previous`, the least number for a new cluster, so that vanished clusters' numbers stay unused.",
    goes_last=True,
)
OUTPUT = Option(
    "output", Text(), "The name of the label column, and the prefix of the other added columns.", "cluster"
)


@dataclass(frozen=True, kw_only=True)
class Function:
    """A SQL table function.

    summary: one sentence.
    kind: the shape of its work. Each engine has a plan for each kind that it serves.
    options: its own, in the order of the SQL signature. `source` comes before and the shared ones after.
    outputs: the columns that it makes.
    on_request: those that follow where the options ask for them. A checked call has them in `outputs`.
    run: "module:function", imported on first use.
    blocks: "module:generator" that does the work in passes, for a table over the memory budget. See
        `primitives.blocks` for a method's, and `out_of_core.driver.label` for any other function's.
    row_bytes: about what it holds for each row, besides three copies of the features.
    complete: "module:function" from a `Request` that names a model to one with what that model settles.
    metrics: those that it takes. The first is the default.
    takes_categories: a text feature comes as one unscaled column of codes, and the method gets the extra option
        `categories`: for each feature, how many codes it has, or 0 for a number.
    takes_gaps: under `missing := 'impute'`, its points keep NaN for the gaps.
    prepares: "module:generator", if it decides its own preparation: the passes that stand in for `fit_encoding`. It is
        sent every column that could be a feature, gets its points unscaled and with their gaps, and takes `call` and
        `encoding` in place of its options.
    chooses_k: it has its own way with `k := 'auto'`. Any other method gets `choose_k`'s suggestion.
    runs: from its options to the method whose way of taking the rows it shares.
    refuses_guesses: whether it refuses a table whose features would be a guess. See `features.diagnostics`.
    check: raises ArgumentError where options, each valid alone, do not go together.
    imports: the module that it needs from an extra, if any. Without that, `warmup` passes it over.
    example: options for a quick call on a few hundred 2-D rows of spread about 1, as in the shared tests.
    """

    name: str
    summary: str
    options: tuple[Option, ...] = ()
    outputs: tuple[Output, ...] = ()
    on_request: tuple[Output, ...] = ()
    run: str = ""
    kind: FunctionKind
    blocks: str = ""
    row_bytes: int = ROW_BYTES
    complete: str = ""
    metrics: tuple[Metric, ...] = ALL_METRICS
    takes_categories: bool = False
    takes_gaps: bool = False
    prepares: str = ""
    chooses_k: bool = False
    runs: Callable[[Mapping[str, Any]], "Method"] | None = None
    refuses_guesses: bool = True
    check: Callable[[Mapping[str, Any]], None] | None = None
    imports: str = ""
    example: Mapping[str, Any]

    @property
    def shared_options(self) -> tuple[Option, ...]:
        metric = Option(
            "metric", MetricChoice.of(self.metrics), "How to measure distance. By default, euclidean."
        )
        return (
            COLUMNS,
            EXCLUDE,
            PARTITION_BY,
            WEIGHT,
            SCALE,
            metric,
            OUTPUT,
            INCLUDE,
            MISSING,
            COLUMN_WEIGHTS,
        )

    @cached_property
    def all_options(self) -> tuple[Option, ...]:
        return tuple(sorted((SOURCE, *self.options, *self.shared_options), key=lambda o: o.goes_last))

    def asked(self, options: Mapping[str, Any]) -> Self:
        """With the columns that a call's options ask for, and the memory that they take."""
        wanted = tuple(o for o in self.on_request if o.is_asked(options) and o not in self.outputs)
        row_bytes = self.row_bytes + sum(8 * COPIES * o.longest(options) for o in wanted if o.longest)
        return replace(self, outputs=self.outputs + wanted, row_bytes=row_bytes) if wanted else self

    def requests(self) -> list[tuple[Output, ...]]:
        """Each set of columns that a call may ask for."""
        counts = range(len(self.on_request) + 1)
        return [wanted for count in counts for wanted in combinations(self.on_request, count)]


@dataclass(frozen=True, kw_only=True)
class Method(Function):
    """A function that labels every row: `run(points, **own_options)` returns a `Clustering`.

    outputs: the columns after `cluster`, named without that prefix: numbers, booleans, choices or lists.
    distinct: `run` gets the distinct rows in value order, with added weights, so that settling a tie by
        position settles it by value. Otherwise it gets the rows as they come, and must see to that itself.
    grouped: `run` takes all groups in one call. Otherwise it is called for each.
    takes_block: `run` gets all groups as one `Block`, and so the rows in the user's units too.
    over_pairs: how it runs on given distances, if it can. It then has the options `pairs` and `key`.
    model: how it is stored and predicts, if it can be.
    makes_clusters: if not, the result has no `cluster`, and `output` names the first of `outputs`.
    tiled: `blocks` may end with a `ByTile`, so the plan needs the step that gathers tiles. Its records have
        the field `row`, a vector that starts with the row's number.
    numbers_along_order: its numbers tell a sequence, so `label` keeps old ones only on request.
    wide_copies: how many copies of the features it holds, where its points overwrite wide rows.
    """

    kind: FunctionKind = FunctionKind.LABELS
    distinct: bool = True
    grouped: bool = False
    takes_block: bool = False
    over_pairs: OverPairs | None = None
    model: StoredAs | None = None
    makes_clusters: bool = True
    tiled: bool = False
    numbers_along_order: bool = False
    wide_copies: int = COPIES

    @property
    def added(self) -> tuple[Output, ...]:
        """The columns that follow the source's."""
        return (CLUSTER, *self.outputs) if self.makes_clusters else self.outputs

    @property
    def shared_options(self) -> tuple[Option, ...]:
        shared = super().shared_options + ((PAIRS, KEY) if self.over_pairs else ())
        shared += (PREVIOUS, NEXT_NUMBER) if self.makes_clusters else ()
        return tuple(replace(o, default=self.added[0].name) if o is OUTPUT else o for o in shared)

    def added_names(self, output: str) -> list[str]:
        return [output, *(f"{output}_{column.name}" for column in self.added[1:])]


@dataclass(frozen=True, kw_only=True)
class Report(Function):
    """A function that answers with a table of its own: `run(request, source_rows)` returns its columns by name.

    The result starts with the `partition_by` columns. They come from the source row whose position, from 0,
    is in the extra column `group_row`.

    by_label: the column that `output` names follows those, from the same row.
    with_source_rows: the result ends with the other source columns, from the position in the extra column
        `source_row`; -1 there gives NULLs.
    in_parts: `run` yields the result a part at a time, none of them empty, since it may be far larger than the rows.
    """

    kind: FunctionKind = FunctionKind.REPORT
    by_label: bool = False
    with_source_rows: bool = False
    in_parts: bool = False


def load(reference: str) -> Any:
    """What "module:name" names."""
    return pkgutil.resolve_name(reference)
