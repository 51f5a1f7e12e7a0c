from pathlib import Path

import pytest

import dbclust
from dbclust.udfs import inboxes

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def _no_inboxes_from_other_tests():
    inboxes._entries.clear()


@pytest.fixture
def con():
    """A new in-memory database with the functions registered."""
    with dbclust.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public benchmark sets, which are for research use and so not in the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA
