"""The examples in the docs run, a page at a time, and the pages hang together."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import dbclust
from dbclust.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_APART = ("recipes", "spark")
BLOCK = re.compile(r"^```(sql|python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_page(page, con):
    names = {"con": con, "dbclust": dbclust}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sql":
            for statement in names["con"].extract_statements(code):
                names["con"].execute(statement).fetchall()
        else:
            for arguments in re.findall(r"^dbclust (.*)", code.replace("\\\n", ""), re.MULTILINE):
                if not arguments.startswith("warmup"):  # the test command has just run it
                    result = CliRunner().invoke(main, shlex.split(arguments, comments=True))
                    assert result.exit_code == 0, f"dbclust {arguments}\n{result.output}"
    return names


@pytest.fixture
def example_folder(con, tmp_path, monkeypatch):
    """A scratch folder with the example table, as a file and on `con`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").mkdir()
    for folder in (tmp_path, tmp_path / "examples"):
        shutil.copy(ROOT / "examples" / "points.csv", folder)
    con.execute("CREATE TABLE points AS FROM 'points.csv'")


@pytest.mark.usefixtures("example_folder")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in TESTED_APART], ids=lambda page: page.name
)
def test_examples_run(page, con):
    run_page(page, con)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_is_that_of_the_declarations():
    from scripts.reference import PAGE, reference

    assert PAGE.read_text(encoding="utf-8") == reference(), "run python scripts/reference.py"
