"""Rows of many features on their first two principal components, and the features behind each."""

from typing import NamedTuple

import numpy as np

from dbclust.algorithms.primitives.points import Floats
from dbclust.features.choice import Selection
from dbclust.features.dataset import prepare
from dbclust.features.encoding import Encoding, Form
from dbclust.features.rows import SourceRows
from dbclust.features.schema import SEQUENCES
from dbclust.functions.calls import Call
from dbclust.plotting.style import shorten

_ROWS_FOR_AXES = 10_000
_MOST_NAMED = 3
_LEAST_LOADING = 0.5  # of the largest


class Component(NamedTuple):
    """name: which one it is. meaning: the columns that it mostly follows. values: NaN for a row with no place."""

    name: str
    meaning: str
    values: Floats


def project(call: Call, selection: Selection, rows: SourceRows) -> list[Component]:
    """In the space in which a method would measure the rows. A gap is filled, since its row may have a label."""
    has_gaps = any(
        not np.isfinite(p).all() if isinstance(p, np.ndarray) else p.null_count for p in rows.parts
    )
    # Without the call to go by, columns are taken to have units of their own, and a list's elements not.
    is_plain = all(column.kind not in SEQUENCES for column in selection.features)
    scale = call["scale"] or ("standard" if is_plain else "none")
    missing = "impute" if has_gaps and is_plain else "skip"
    dataset = prepare(call.with_options(scale=scale, missing=missing), selection, rows)
    points, width = dataset.points.values, dataset.encoding.width
    places, shares, leading = np.full((2, rows.count), np.nan), np.zeros(2), np.zeros((2, width))
    if len(points):
        sample = points[:: 1 + len(points) // _ROWS_FOR_AXES]
        middle = points.mean(axis=0)
        sample = sample - middle
        sample /= max(sample.max(), -sample.min()) or 1
        variances, directions = np.linalg.eigh(sample.T @ sample)
        leading = directions.T[:-3:-1]
        leading = leading * np.sign(leading[[0, 1], np.abs(leading).argmax(axis=1)])[:, None]
        places[:, dataset.source_rows(np.arange(len(points)))] = (
            leading @ points.T - (leading @ middle)[:, None]
        )
        shares = variances[:-3:-1].clip(0) / (variances.sum() or 1)
    return [
        Component(
            f"component {axis + 1} of {width} ({shares[axis]:.0%} of the variance)",
            _meaning(dataset.encoding, leading[axis]),
            places[axis],
        )
        for axis in (0, 1)
    ]


def _meaning(encoding: Encoding, direction: Floats) -> str:
    """As in "higher income, assets; lower age". The elements of a list have no names, and so no direction."""
    names = encoding.feature_names()
    loadings = {column: float(np.linalg.norm(direction[span])) for column, span in encoding.spans.items()}
    said: dict[str, list[str]] = {}
    for column in sorted(loadings, key=loadings.__getitem__, reverse=True)[:_MOST_NAMED]:
        span, form = encoding.spans[column], encoding.forms.get(column)
        if not loadings[column] or loadings[column] < _LEAST_LOADING * max(loadings.values()):
            break
        if form is Form.ONE_HOT:
            word, name = "more", names[span.start + int(direction[span].argmax())]
        elif span.stop - span.start > 1:
            word, name = "along", column.name
        else:
            word, name = "higher" if direction[span.start] > 0 else "lower", column.name
        said.setdefault(word, []).append(shorten(name, 18))
    return "; ".join(f"{word} {', '.join(own)}" for word, own in said.items())
