"""From rows as they were read to rows as some other fit takes them: a choice of `auto_cluster`, or an older model.

A point that is read for the plane has its longitude first. `turns_points` puts it second, as the globe needs.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dbclust.algorithms.primitives.points import Floats, Ints
from dbclust.features.choice import Selection
from dbclust.features.diagnostics.text_numbers import NumberFormat
from dbclust.features.encoding import Encoding, Form, read_numbers, write_codes
from dbclust.features.rows import SourceRows
from dbclust.features.schema import CATEGORIES, SEQUENCES


def only_chosen(
    rows: SourceRows,
    offered: Selection,
    chosen: Selection,
    formats: Mapping[str, NumberFormat],
    turns_points: bool,
) -> SourceRows:
    """`formats` are those of the text columns that were chosen as numbers, by their names in lower case."""
    if chosen.features == offered.features and not turns_points:
        return rows
    found = {}
    for part, block in zip(offered.parts, rows.parts, strict=True):
        first = part[0]
        if (format_ := formats.get(first.name.lower())) is not None:
            found[first.position] = read_numbers(block, format_)[:, None]
        elif first.kind in CATEGORIES + SEQUENCES:
            found[first.position] = block[:, ::-1].copy() if turns_points and first.kind == "point" else block
        else:
            found |= {column.position: block[:, [place]] for place, column in enumerate(part)}
    blocks = ([found[column.position] for column in part] for part in chosen.parts)
    return replace(rows, parts=[np.hstack(own) if own[1:] else own[0] for own in blocks])


def recoded(values: Floats, source: Encoding, wanted: Encoding, turns_points: bool) -> Floats:
    """A column that `source` lacks, or has in another kind, is all gaps."""
    result = np.zeros((len(values), wanted.width))
    for column, span in wanted.spans.items():
        own = values[:, source.spans.get(column, slice(0))]
        if column not in source.spans or (column in wanted.forms) != (column in source.forms):
            result[:, span] = np.nan
        elif column in wanted.forms:
            places = {text: place for place, text in enumerate(wanted.categories[column])}
            other = places.get(None, -1)
            codes = np.array([*(places.get(text, other) for text in source.categories[column]), other])
            write_codes(
                codes[_codes(own, source.forms[column])], len(places), wanted.forms[column], result[:, span]
            )
        else:
            result[:, span] = own[:, ::-1] if turns_points else own
    return result


def _codes(features: Floats, form: Form) -> Ints:
    """The way back from `write_codes`."""
    if form is Form.CODES:
        return np.nan_to_num(features[:, 0], nan=-1).astype(np.int64)
    if form is Form.ONE_HOT:
        return np.asarray(features.argmax(axis=1))
    base = features.shape[1] // 2
    low, high = features[:, :base].argmax(axis=1), features[:, base:].argmax(axis=1)
    return np.asarray(low + (high - low) % base * base)
