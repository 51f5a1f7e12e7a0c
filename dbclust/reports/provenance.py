"""The columns by which a summary or a score says what it was measured on."""

from typing import Any

import numpy as np
import pyarrow as pa

from dbclust.features.dataset import Dataset
from dbclust.functions.calls import Call


def provenance(call: Call, dataset: Dataset, row_count: int) -> dict[str, Any]:
    said = {"features": dataset.encoding.feature_names(), "scale": call.scale, "metric": call.metric.name}
    return {name: pa.array([value]).take(np.zeros(row_count, np.int64)) for name, value in said.items()}
