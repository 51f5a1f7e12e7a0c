"""The examples in the docs run and give what they show, a page at a time, and the pages hang together."""

import re
from contextlib import chdir

import pytest

from scripts.examples import ROOT, set_up, with_outputs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_APART = ("postgres", "recipes", "spark")


def check_page(page, names):
    """Only the spaces between an output's values may differ."""
    shown = page.read_text(encoding="utf-8")
    real = with_outputs(shown, names)
    advice = f"run python -m scripts.examples {page.relative_to(ROOT)}"
    assert real.split() == shown.split(), advice


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in TESTED_APART], ids=lambda page: page.name
)
def test_examples_give_what_they_show(page, con, tmp_path):
    with chdir(tmp_path):
        check_page(page, set_up(con))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_is_that_of_the_declarations():
    from scripts.reference import PAGE, reference

    assert PAGE.read_text(encoding="utf-8") == reference(), "run python scripts/reference.py"
