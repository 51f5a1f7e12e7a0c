"""The tests of test_promises.py as plain functions, for running on another engine or processor."""

import inspect

from tests import test_promises


def promise_variants():
    """For each promise, the arguments that it takes after its subject, one dict for each variant."""
    found = {}
    for name, promise in vars(test_promises).items():
        if name.startswith("test_"):
            marks = [mark.args for mark in getattr(promise, "pytestmark", ()) if mark.name == "parametrize"]
            found[promise] = [{option: value} for option, values in marks for value in values] or [{}]
            assert list(inspect.signature(promise).parameters) == ["subject", *found[promise][0]]
    return found
