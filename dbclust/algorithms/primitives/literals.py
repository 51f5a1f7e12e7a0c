"""Numba compiles a kernel once more for each literal integer passed to it. These are plain integers to it."""

from typing import cast

import numpy as np

ZERO = cast(int, np.int64(0))
