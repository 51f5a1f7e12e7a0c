"""Runs the manual's examples, and writes what each gives into the `text` block directly under it.

python -m scripts.examples docs/dbscan.md
"""

import io
import re
import shlex
import shutil
import sys
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from click.testing import CliRunner

import dbclust
from dbclust.cli import main

ROOT = Path(__file__).resolve().parents[1]
TABLES = ("points", "customers")
_BODY = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```(?P<language>sql|python|sh)\n(?P<code>{_BODY})```(?:\n\n```text\n(?P<shown>{_BODY})```)?",
    re.MULTILINE,
)


def set_up(con: duckdb.DuckDBPyConnection) -> dict[str, Any]:
    """Puts the example tables on `con` and in the current folder. Returns the names that Python examples start with."""
    Path("examples").mkdir()
    for table in TABLES:
        for folder in (".", "examples"):
            shutil.copy(ROOT / "examples" / f"{table}.csv", folder)
        con.execute(f"CREATE TABLE {table} AS FROM '{table}.csv'")
    return {"con": con, "dbclust": dbclust}


def with_outputs(page: str, names: dict[str, Any]) -> str:
    """Runs the page's examples in order, and returns it with their real outputs."""

    def run(example: re.Match[str]) -> str:
        language, code, shown = example.group("language", "code", "shown")
        try:
            output = {"sql": _run_sql, "python": _run_python, "sh": _run_commands}[language](code, names)
        except duckdb.InvalidInputException as refusal:
            if shown is None:
                raise
            output = "\n".join(
                textwrap.fill(line, 110, subsequent_indent="  ") for line in str(refusal).split("\n")
            )
        return example[0] if shown is None else f"```{language}\n{code}```\n\n```text\n{output.rstrip()}\n```"

    return EXAMPLE.sub(run, page)


def _run_sql(code: str, names: dict[str, Any]) -> str:
    """The last query's rows, in columns."""
    lines: list[list[str]] = []
    for statement in names["con"].extract_statements(code):
        if (result := names["con"].sql(statement)) is not None:
            lines = [result.columns, *result.select("coalesce(COLUMNS(*)::VARCHAR, 'NULL')").fetchall()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _run_python(code: str, names: dict[str, Any]) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def _run_commands(code: str, names: dict[str, Any]) -> str:
    """What the last `dbclust` command prints. `warmup` is passed over, as it takes minutes."""
    output = ""
    for arguments in re.findall(r"^dbclust (?!warmup)(.*)", code.replace("\\\n", ""), re.MULTILINE):
        result = CliRunner().invoke(main, shlex.split(arguments, comments=True))
        if result.exit_code:
            raise RuntimeError(f"dbclust {arguments}\n{result.output}")
        output = result.output
    return output


if __name__ == "__main__":
    for path in [Path(argument).resolve() for argument in sys.argv[1:]]:
        with TemporaryDirectory() as folder, chdir(folder), dbclust.connect() as connection:
            path.write_text(with_outputs(path.read_text("utf-8"), set_up(connection)), "utf-8")
