"""`python examples/gallery.py [FOLDER]`: draws the manual's pictures, by default into docs/."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import dbclust

EXAMPLES = Path(__file__).resolve().parent
CALLS = (
    "dbscan('shapes', 0.3, 8)",
    "hdbscan('uneven', 25)",
    "optics('uneven', 2, 20, cut := 0.5)",
    "density_peaks('blobs')",
    "kmeans('blobs', 6)",
    "kmedoids('blobs', 6, metric := 'manhattan')",
    "birch('rings', threshold := 0.7)",
    "agnes('rings', 3, 'single')",
    "dendrogram('blobs', 'ward')",
    "ordered_clusters('series', 5, 'day')",
    "choose_k('blobs')",
    "choose_eps('shapes', 8)",
)


def make_tables() -> dict[str, pa.Table]:
    random = np.random.default_rng(1)

    def blob(x: float, y: float, spread: float, rows: int) -> np.ndarray:
        return random.normal((x, y), spread, (rows, 2))

    def arc(x: float, y: float, radius: float, turns: tuple[float, float], rows: int) -> np.ndarray:
        angles = 2 * np.pi * np.linspace(*turns, rows)
        return blob(x, y, 0.12, rows) + radius * np.column_stack((np.cos(angles), np.sin(angles)))

    def scattered(rows: int) -> np.ndarray:
        return random.uniform((0, 0), (11, 8), (rows, 2))

    centers = ((1.5, 1.5), (2, 6), (5, 3.8), (6, 7), (8.5, 1.5), (9.3, 5.3))
    parts = {
        "shapes": [
            arc(3, 3.5, 2.2, (0, 0.5), 400),
            arc(5.2, 4.2, 2.2, (0.5, 1), 400),
            blob(9.2, 6, 0.45, 250),
            scattered(120),
        ],
        "uneven": [
            blob(2, 2, 0.25, 250),
            blob(4, 1.5, 0.25, 200),
            blob(7.5, 5, 0.9, 400),
            blob(2.5, 6, 0.5, 200),
            scattered(70),
        ],
        "blobs": [blob(x, y, 0.55, 200) for x, y in centers],
        "rings": [arc(0, 0, radius, (0, 1), int(200 * radius)) for radius in (0.6, 2, 3.4)],
    }
    tables = {name: pa.table(dict(zip("xy", np.vstack(rows).T, strict=True))) for name, rows in parts.items()}
    load = random.normal(np.repeat([18, 25, 21, 28, 19], [80, 60, 100, 45, 80]), 1.2)
    return tables | {"series": pa.table({"day": np.datetime64("2026-01-01") + np.arange(365), "load": load})}


def draw_gallery() -> Figure:
    figure = Figure((14, 8.4), dpi=90, layout="constrained")
    with dbclust.connect() as con:
        for name, table in make_tables().items():
            con.register(name, table)
        for axes, call in zip(figure.subplots(3, 4).flat, CALLS, strict=True):
            dbclust.plot(con.sql(f"FROM {call}"), ax=axes)
            axes.set_title("", loc="right")
            axes.set_title(call, family="monospace", size=9)
            axes.set(xlabel="", ylabel="", aspect="auto")
            axes.tick_params(left=False, bottom=False, labelleft=False, labelbottom=False)
            axes.xaxis.get_offset_text().set_visible(False)
            if not call.startswith("choose") and axes.get_legend():
                axes.get_legend().remove()
    return figure


def draw_profile() -> Figure:
    with dbclust.connect() as con:
        con.execute("CREATE TABLE customers AS FROM read_csv(?)", [str(EXAMPLES / "customers.csv")])
        return dbclust.plot(con.sql("FROM auto_cluster('customers')"), "profile")


def save(figure: Figure, path: Path) -> None:
    # A palette keeps the file small.
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(
        255, Image.Quantize.FASTOCTREE
    ).save(path, optimize=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else EXAMPLES.parent / "docs"
    save(draw_gallery(), folder / "gallery.png")
    save(draw_profile(), folder / "profile.png")
