"""Source rows as one matrix in the user's units, and what each of its columns is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbclust.algorithms.primitives.points import Floats
from dbclust.features.choice import Selection
from dbclust.features.rows import SourceRows, require_room
from dbclust.features.schema import CATEGORIES, SEQUENCES, SourceColumn
from dbclust.runtime.errors import DataError
from dbclust.runtime.messages import show

MOST_CATEGORIES = 10_000


class Encoding(NamedTuple):
    """spans: the matrix columns of each source column. categories: a text column's values, one a matrix column."""

    spans: Mapping[SourceColumn, slice]
    categories: Mapping[SourceColumn, Sequence[str]]

    def feature_names(self) -> list[str]:
        """`age`, `embedding[1]`, `colour=red`."""
        names = []
        for column, span in self.spans.items():
            if column in self.categories:
                names += [f"{column.name}={category}" for category in self.categories[column]]
            elif column.kind in SEQUENCES:
                names += [f"{column.name}[{element + 1}]" for element in range(span.stop - span.start)]
            else:
                names.append(column.name)
        return names


def encode(
    selection: Selection, rows: SourceRows, known: Mapping[SourceColumn, Sequence[str]] | None = None
) -> tuple[Floats, Encoding]:
    """With `known` categories, any other is a missing value."""
    blocks, spans, categories, width = [], {}, {}, 0
    for part, block in zip(selection.parts, rows.parts, strict=True):
        if part[0].kind in CATEGORIES:
            categories[part[0]] = known[part[0]] if known else _find_categories(part[0], block)
            block = _one_hot(block, categories[part[0]])
        each = block.shape[1] // len(part)
        for column in part:
            spans[column] = slice(width, width + each)
            width += each
        blocks.append(block)
    if len(blocks) == 1:
        return blocks[0], Encoding(spans, categories)
    require_room(rows.count, width)
    return np.hstack([np.empty((rows.count, 0)), *blocks]), Encoding(spans, categories)


def _find_categories(column: SourceColumn, text: Any) -> list[str]:
    distinct = text.unique().drop_null()
    check_category_count(column, len(distinct))
    return sorted(distinct.to_pylist()) or [""]


def check_category_count(column: SourceColumn, count: int) -> None:
    if count > MOST_CATEGORIES:
        raise DataError(
            f"{show(column.name)} has {count:,} different values, and one-hot encoding takes at most "
            f"{MOST_CATEGORIES:,}. Leave it out of columns, or cast it if it holds numbers."
        )


def _one_hot(text: Any, categories: Sequence[str]) -> Floats:
    import pyarrow.compute as pc

    require_room(len(text), len(categories))
    codes = pc.index_in(text, pa.array(categories, text.type)).fill_null(-1).to_numpy()
    block = np.zeros((len(text), len(categories)))
    block[np.arange(len(text)), codes] = 1
    block[codes < 0] = np.nan
    return block
