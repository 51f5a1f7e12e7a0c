import pytest


@pytest.fixture
def con(new_con):
    """These tests make macros, UDFs and prepared statements, and count on what a connection has not yet done."""
    return new_con
