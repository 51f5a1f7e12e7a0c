"""Runs the manual's examples, and writes what each gives into the `text` block directly under it.

python -m scripts.examples docs/dbscan.md
"""

import io
import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import duckdb
from click.testing import CliRunner

import dbclust
from dbclust.cli import main
from scripts.scratch_postgres import find_programs, scratch_server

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


class _OnPostgres:
    """Stands for `con` where a page's SQL is PostgreSQL's."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = con

    def extract_statements(self, code: str) -> list[str]:
        return [code]

    def sql(self, code: str) -> duckdb.DuckDBPyRelation | None:
        rows = dbclust.postgres.sql("postgresql:///shop", code)
        return self._con.from_arrow(rows) if rows.num_columns else None


@contextmanager
def set_up_postgres(con: duckdb.DuckDBPyConnection, socket_folder: str) -> Iterator[dict[str, Any]]:
    """As `set_up`, with the tables in the database `shop` of a scratch server too."""
    from adbc_driver_postgresql import dbapi

    names = set_up(con)
    with patch.dict(os.environ, PGHOST=socket_folder, PGPORT="5432", PGUSER="postgres"):
        with dbapi.connect("postgresql:///postgres", autocommit=True) as server, server.cursor() as cursor:
            cursor.execute("CREATE DATABASE shop")
        with dbapi.connect("postgresql:///shop", autocommit=True) as server, server.cursor() as cursor:
            for table in TABLES:
                cursor.adbc_ingest(table, con.table(table).to_arrow_table())
        yield names | {"con": _OnPostgres(con)}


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
        with (
            TemporaryDirectory() as folder,
            chdir(folder),
            dbclust.connect() as connection,
            ExitStack() as stack,
        ):
            if path.stem == "postgres":
                server = stack.enter_context(scratch_server(find_programs()))
                names = stack.enter_context(set_up_postgres(connection, server))
            else:
                names = set_up(connection)
            path.write_text(with_outputs(path.read_text("utf-8"), names), "utf-8")
