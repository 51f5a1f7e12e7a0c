"""The columns by which a summary or a score says what it was measured on."""

from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.features.dataset import Dataset
from dbclust.features.encoding import Form
from dbclust.functions.calls import Call


def provenance(call: Call, dataset: Dataset, row_count: int) -> dict[str, Any]:
    encoding = dataset.encoding
    names: list[str | None] = [*encoding.feature_names()]
    for column, form in encoding.forms.items():
        if form is Form.FOLDED:  # its digits mean nothing
            names[encoding.spans[column]] = [column.name, *[None] * (encoding.width_of(column) - 1)]
    said = {"features": list(filter(None, names)), "scale": call.scale, "metric": call.metric.name}
    return {name: pa.array([value]).take(np.zeros(row_count, np.int64)) for name, value in said.items()}
