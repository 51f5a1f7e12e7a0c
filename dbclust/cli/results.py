"""Where a command's result goes. A file is replaced only by a finished one."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import duckdb

from dbclust import plotting
from dbclust.engines.duckdb.templates import literal
from dbclust.features.coordinates import is_projected
from dbclust.features.schema import Schema
from dbclust.runtime.errors import ArgumentError
from dbclust.runtime.messages import show

_COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "parquet": "FORMAT parquet",
    "json": "FORMAT json, ARRAY true",
    "jsonl": "FORMAT json",
    "geojson": "FORMAT geojson",
}
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

RESULT_FLAGS: list[click.Parameter] = [
    click.Option(["-o", "--out"], type=_FILE, help="Write the result here, not to standard output."),
    click.Option(
        ["--format", "layout"],
        type=click.Choice([*_COPY_OPTIONS, "table"]),
        help="By default, by the file's ending; a table in a terminal; CSV in a pipe.",
    ),
    click.Option(["--plot"], type=_FILE, help="Draw the result into this picture, such as out.png."),
]


@dataclass(frozen=True)
class Destination:
    out: Path | None
    layout: str
    plot: Path | None

    @classmethod
    def of(cls, out: Path | None, layout: str | None, plot: Path | None, db: object) -> "Destination":
        """Refuses, before any work is done, what could not be written."""
        out = None if out == Path("-") else out
        for path in filter(None, (out, plot)):
            if not path.resolve().parent.is_dir():
                raise ArgumentError(
                    f"cannot write {path}: there is no folder {path.parent}. Create it first."
                )
            if not _is_stream(path) and not os.access(path.resolve().parent, os.W_OK):
                raise PermissionError(f"cannot write {path}: its folder is read-only. Choose another folder.")
            if isinstance(db, Path) and path.resolve() == db.resolve():
                raise ArgumentError(f"{path} is the database. Write the result to another file.")
        if plot is not None and plot.suffix.lower() not in _PICTURES:
            raise ArgumentError(f"--plot takes a file that ends in {', '.join(_PICTURES)}, not {plot}.")
        if plot is not None and out is not None and plot.resolve() == out.resolve():
            raise ArgumentError(f"--out and --plot both name {out}. Give each a file of its own.")
        if plot is not None:
            plotting.require_matplotlib()
        if out is None and layout == "parquet" and sys.stdout.isatty():
            raise ArgumentError("Parquet cannot be shown in a terminal. Add -o out.parquet.")
        by_default = "table" if sys.stdout.isatty() else "csv"
        return cls(out, layout or (by_default if out is None else _layout_of(out)), plot)

    def write(self, connection: duckdb.DuckDBPyConnection, query: str, drawn_as: str | None = None) -> None:
        """`drawn_as` is the SQL behind the query, if other. Only GeoJSON binds it twice, which may sniff a file."""
        with ExitStack() as files:
            draft = files.enter_context(_replacing(self.out))
            if self.layout == "geojson":
                _check_in_degrees(connection.sql(query))
            if self.plot is not None:
                connection.execute(f"CREATE TEMP TABLE __dbclust_kept AS {query}").fetchall()
                figure = plotting.plot(connection.table("__dbclust_kept"), query=drawn_as or query)
                figure.savefig(files.enter_context(_replacing(self.plot)))
                query = "FROM __dbclust_kept"
            if self.layout == "table":
                draft.write_text(str(connection.sql(query)), encoding="utf-8")
            else:
                options = _COPY_OPTIONS[self.layout]
                connection.execute(f"COPY ({query}) TO {literal(str(draft))} ({options})").fetchall()


def check_not_a_file(output: str | None) -> None:
    """Most programs' `--output` is a file, and ours is a column."""
    if output and Path(output).suffix[1:].lower() in (*_COPY_OPTIONS, "gz", "zst"):
        raise ArgumentError(
            f"--output names the label column. To write a file, use -o {shlex.quote(output)}."
        )


def _check_in_degrees(rows: duckdb.DuckDBPyRelation) -> None:
    """GeoJSON names no coordinate system, so a reader would put projected shapes in the wrong place."""
    for column in filter(
        is_projected, Schema.of(zip(rows.columns, map(str, rows.types), strict=True)).columns
    ):
        raise ArgumentError(
            f"GeoJSON holds longitude and latitude, but {show(column.name)} is in a projected coordinate system. "
            "Write GeoParquet, which keeps that system: -o out.parquet."
        )


def _layout_of(path: Path) -> str:
    name = path.name.lower()
    ending = Path(name.rpartition(".")[0] if name.endswith((".gz", ".zst")) else name).suffix[1:]
    layout = {"ndjson": "jsonl", "geoparquet": "parquet"}.get(ending, ending)
    if layout not in _COPY_OPTIONS:
        endings = ", ".join(f".{known}" for known in _COPY_OPTIONS)
        raise ArgumentError(
            f"the name {path} does not say what to write. End it in {endings}, or add --format."
        )
    return layout


def _is_stream(path: Path) -> bool:
    """Such as a named pipe, or /dev/stdout."""
    return path.exists() and not path.is_file()


@contextmanager
def _replacing(path: Path | None) -> Iterator[Path]:
    """A draft that takes the file's place if the block succeeds. None stands for standard output."""
    is_stream = path is None or _is_stream(path)
    target = Path("result") if path is None else path.resolve()
    # Beside the target, since only a rename within one file system is atomic.
    with tempfile.TemporaryDirectory(prefix=".dbclust-", dir=None if is_stream else target.parent) as folder:
        draft = Path(folder, target.name if path is None else path.name.lower())
        yield draft
        if is_stream:
            with draft.open("rb") as finished, click.open_file(path or "-", "wb") as stream:
                shutil.copyfileobj(finished, stream)
                stream.flush()
        else:
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
