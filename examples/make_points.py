"""Writes points.csv: three blobs, a ring around one of them, and some noise."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(0)
angles = random.uniform(0, 2 * np.pi, 350)
shapes = [
    np.c_[np.cos(angles), np.sin(angles)] * random.normal(2.5, 0.12, (350, 1)) + [3, 3],
    random.normal([3, 3], 0.35, (150, 2)),
    random.normal([9, 2], 0.5, (260, 2)),
    random.normal([8, 7.5], [0.8, 0.3], (200, 2)),
    random.uniform(-1, 12, (40, 2)),
]
points = random.permutation(np.vstack(shapes))
rows = [f"{number},{x:.3f},{y:.3f}\n" for number, (x, y) in enumerate(points, 1)]
Path(__file__).with_name("points.csv").write_text("id,x,y\n" + "".join(rows))
