from contextlib import chdir

from scripts.examples import ROOT, set_up_postgres
from tests.test_docs import check_page


def test_the_examples_give_what_they_show(con, folder, tmp_path):
    with chdir(tmp_path), set_up_postgres(con, folder) as names:
        check_page(ROOT / "docs" / "postgres.md", names)
